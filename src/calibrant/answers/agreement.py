"""Measure whether two answers to a question mean the same, as the judge would see it. No label or gold is read."""

import polars as pl

from calibrant.answers.extraction import canonical_labels
from calibrant.answers.judges import JudgeRunner
from calibrant.answers.kind import UNCLEAR
from calibrant.answers.kinds import KINDS
from calibrant.config import Judge
from calibrant.engines.nli import NliModel
from calibrant.judging.rules import word_f1
from calibrant.tables import NUMBER, TEXT

AGREEMENT_SCHEMA = {"agreement": NUMBER, "overlap": NUMBER}
QUESTION_COLUMNS = ("question", "kind", "labels", "options", "recorded_claims", "tools", "result")


def measure_agreement(pairs: pl.DataFrame, judge: Judge, nli_model: NliModel) -> pl.DataFrame:
    """Return `agreement` and `overlap`, from 0 to 1, for each `answer` and its `other` answer.

    `pairs` must have the `QUESTION_COLUMNS` too, and may have `other_result`: what running the other answer gave.
    """
    other_result = pl.col("other_result") if "other_result" in pairs else pl.lit(None, TEXT)
    pairs = pairs.select(*QUESTION_COLUMNS, "answer", "other", other_result=other_result).with_row_index()
    parts = [pairs.select("index").clear().hstack(pl.DataFrame(schema=AGREEMENT_SCHEMA))]
    for (kind,), rows in pairs.partition_by("kind", as_dict=True).items():
        own = [KINDS[kind].agreement(row, judge) for row in rows.iter_rows(named=True)]
        if None in own:
            found = _as_wholes(rows, judge, nli_model)
        else:
            found = pl.DataFrame([tuple(map(float, each or ())) for each in own], AGREEMENT_SCHEMA, orient="row")
        parts.append(rows.select("index").hstack(found))
    return pl.concat(parts).sort("index").drop("index")


def _as_wholes(rows: pl.DataFrame, judge: Judge, nli_model: NliModel) -> pl.DataFrame:
    """Judge each answer with the other as its gold, and take the mean of the two verdicts."""
    # A service calls no language model, and must measure agreement as training did.
    without_llm = {name: None for name in ("kind", "second") if getattr(judge, name) == "llm"}
    runner = JudgeRunner(judge.running_nothing().model_copy(update=without_llm), nli_model)
    canonical = {column: canonical_labels(rows, column).fill_null("") for column in ("answer", "other")}
    rows = rows.with_columns(example_id=pl.col("index").cast(pl.String), answer_index=0, status=pl.lit("ok"))
    is_same = (canonical["answer"] == canonical["other"]) & (canonical["answer"] != "")
    can_differ_in_words = ~is_same & (canonical["answer"] != "") & (canonical["other"] != "")
    agreement = is_same.cast(NUMBER)
    for answer, gold in (("answer", "other"), ("other", "answer")):
        as_gold = pl.when(pl.col("labels").is_null()).then(gold).otherwise(canonical[gold])
        asked = rows.with_columns(answer=answer, gold=pl.concat_list(as_gold)).filter(can_differ_in_words)
        verdicts = runner.judge(asked).select("example_id", half=pl.col("correct").cast(NUMBER).fill_null(UNCLEAR) / 2)
        agreement += rows.join(verdicts, on="example_id", how="left", maintain_order="left")["half"].fill_null(0)
    overlap = pl.Series(map(word_f1, canonical["answer"], canonical["other"]), dtype=NUMBER)
    return pl.DataFrame({"agreement": agreement, "overlap": overlap}, AGREEMENT_SCHEMA)
