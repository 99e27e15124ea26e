"""Collect second opinions from a file's columns, from another experiment or from a model, and set them beside answers.

An opinion is a row of `OPINION_SCHEMA`. Another experiment's labels, and all that was fitted on them, are never read.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from calibrant._internal.column_hashes import digest_texts
from calibrant.answers.agreement import QUESTION_COLUMNS, measure_agreement
from calibrant.answers.extraction import read_reply
from calibrant.config import Judge, Model
from calibrant.datasets.identity import FIELD_SEPARATOR, OPTION_SEPARATOR, normalised_question
from calibrant.engines.nli import NliModel
from calibrant.opinions.tables import OPINIONS
from calibrant.scoring.batch import ANSWERER, Batch, LanguageModel, Spec
from calibrant.scoring.path import follow
from calibrant.scoring.selection import select_methods
from calibrant.tables import ANSWER_KEY, ANSWERS, EXAMPLES, GENERATIONS, NUMBER, SCORES, TEXT

OPINION_SCHEMA = {
    name: kind for name, kind in OPINIONS.schema.items() if name not in ("answer_index", "agreement", "overlap")
}
ASKED_COLUMNS = ("example_id", "question", "context", "options")  # what makes two questions the same
COST_COLUMNS = ("calls", "tokens", "cost")


def recorded_opinions(examples: pl.DataFrame) -> pl.DataFrame:
    """Return the opinions of the columns `opinion_<name>`. Each is read as an answer would be."""
    rows = examples.drop_nulls("recorded_opinions")
    rows = rows.select("example_id", "question", "kind", "labels", "options", "recorded_opinions", "second_results")
    rows = rows.explode("recorded_opinions").unnest("recorded_opinions").drop_nulls("answer")
    rows = rows.with_columns(pl.col("scores").list.to_map(), result=pl.col("second_results").map.get(pl.col("opinion")))
    parsed = [read_reply(row, row["answer"], is_recorded=True) for row in rows.iter_rows(named=True)]
    answers = ["\n".join(reply.answers) if reply.status == "ok" else None for reply in parsed]
    reasons = [reply.reason for reply in parsed]
    return _conform(rows.with_columns(answer=pl.Series(answers, dtype=TEXT), reason=pl.Series(reasons, dtype=TEXT)))


def opinions_in(answers: pl.DataFrame, scores: pl.DataFrame, costs: pl.DataFrame, name: str) -> pl.DataFrame:
    """Return a model's answers as opinions on its own examples. A list of answers is one opinion."""
    by_method = scores.filter(answer_index=0).sort("method").group_by("example_id")
    own_scores = by_method.agg(scores=pl.struct(key="method", value="answer_score")).with_columns(
        pl.col("scores").list.to_map()
    )
    whole = (
        answers.sort(ANSWER_KEY)
        .group_by("example_id")
        .agg(
            answer=pl.when((pl.col("status") == "ok").all()).then(pl.col("answer").str.join("\n")),
            reason=pl.col("reason")
            .filter(pl.col("status") != "ok")
            .first(),  # any other reason would be about the label
        )
    )
    rows = whole.join(own_scores, on="example_id", how="left").join(costs, on="example_id", how="left")
    return _conform(rows.with_columns(opinion=pl.lit(name)))


def ask_opinions(
    examples: pl.DataFrame, name: str, model: LanguageModel, methods: Sequence[str], own: Batch
) -> pl.DataFrame:
    """Put the examples' questions to an opinion's model, and return its answers with the scores of these methods."""
    questions = EXAMPLES.conform(examples.select(pl.exclude("^recorded_.*$", "cost", "result")))
    spec = Spec(own.spec.dataset, own.spec.sampling, select_methods(questions, methods, model.settings))
    read = follow(questions, spec, replace(own.models, by_role={ANSWERER: model})).read
    costs = costs_of(questions.lazy(), read(GENERATIONS).lazy(), model.settings)
    return opinions_in(read(ANSWERS), read(SCORES), costs, name)


def costs_of(examples: pl.LazyFrame, generations: pl.LazyFrame, model: Model | None) -> pl.DataFrame:
    """Return each example's `COST_COLUMNS`. Its cost is the file's, or else its tokens' at the model's prices."""
    read, written = pl.col("prompt_tokens"), pl.col("completion_tokens")
    prices = model.prices if model else None
    priced = (read.sum() * prices.prompt + written.sum() * prices.completion) / 1e6 if prices else pl.lit(None, NUMBER)
    spent = generations.group_by("example_id").agg(calls=pl.len(), tokens=read.sum() + written.sum(), priced=priced)
    rows = examples.select("example_id", "cost").join(spent, on="example_id", how="left")
    return rows.select("example_id", "calls", "tokens", cost=pl.coalesce("cost", "priced")).collect()


def match_questions(examples: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Return each `example_id` that has the same question among the others, with that one's id as `source_id`.

    Where a question is repeated, an example with the same id is preferred.
    """
    own, theirs = (frame.select("example_id", question=question_keys(frame)) for frame in (examples, others))
    firsts = theirs.group_by("question").agg(first_id=pl.col("example_id").min())
    namesakes = theirs.with_columns(same_id="example_id")
    matched = own.join(firsts, on="question").join(namesakes, on=["example_id", "question"], how="left")
    return matched.select("example_id", source_id=pl.coalesce("same_id", "first_id"))


def beside_answers(
    opinions: pl.DataFrame,
    answers: pl.DataFrame,
    judge: Judge,
    nli_model: NliModel,
    earlier: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Return the rows of `opinions`. `answers` must be joined with their examples.

    `earlier` has rows of that table whose agreement still holds if their `answer` and `result` are the same.
    """
    own = answers.drop_nulls("answer").select(*ANSWER_KEY, *QUESTION_COLUMNS, own_answer="answer")
    rows = opinions.rename({"result": "other_result"}).join(own, on="example_id")
    known = OPINIONS.empty() if earlier is None else earlier
    known = known.select(*OPINIONS.key, "answer", "agreement", "overlap", other_result="result")
    rows = rows.join(known, on=[*OPINIONS.key, "answer", "other_result"], how="left", nulls_equal=True)
    is_due = pl.col("answer").is_not_null() & pl.col("agreement").is_null()
    due = rows.filter(is_due)
    found = measure_agreement(due.with_columns(other="answer", answer="own_answer"), judge, nli_model)
    rows = pl.concat([rows.filter(~is_due), due.with_columns(found)])
    return OPINIONS.conform(rows.with_columns(result="other_result")).sort(OPINIONS.key)


def question_keys(examples: pl.DataFrame) -> pl.Series:
    """Return a hash that is the same for the same question, context and options."""
    texts = [normalised_question(pl.col(name)).fill_null("") for name in ("question", "context")]
    options = pl.col("options").list.join(OPTION_SEPARATOR).fill_null("")
    return digest_texts(examples.select(pl.concat_str(*texts, options, separator=FIELD_SEPARATOR)).to_series())


def _conform(opinions: pl.DataFrame) -> pl.DataFrame:
    return OPINIONS.conform(opinions).select(*OPINION_SCHEMA)
