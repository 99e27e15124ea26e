"""Chooses a judge for each answer and runs it. A label from the user's file overrides any judge."""

from dataclasses import dataclass

import polars as pl

from calibrant.answers.custom import by_custom_judge
from calibrant.answers.kinds import KINDS
from calibrant.config import Judge
from calibrant.engines.nli import NliModel
from calibrant.engines.protocol import Ask
from calibrant.errors import CalibrantError
from calibrant.judging import rules
from calibrant.judging.by_model import by_entailment, by_language_model
from calibrant.judging.refusals import is_refusal
from calibrant.judging.rules import RULE_JUDGES
from calibrant.tables import ANSWER_KEY, ANSWERS, FLAG, TEXT
from calibrant.values.code import REWRITTEN

CORRECT = pl.col("correct")
KIND = pl.col("kind")
# Of a row of `answers`: it was put to a judge, which could not tell.
IS_UNCLEAR = CORRECT.is_null() & pl.col("reason").is_not_null() & (pl.col("status") == "ok")
# The judge that a row's task implies. It is null for an open question.
JUDGE_FOR_TASK = pl.coalesce(
    KIND.replace_strict({name: kind.judge for name, kind in KINDS.items()}, return_dtype=TEXT),
    pl.when(pl.col("labels").is_not_null()).then(pl.lit("option")),
)


@dataclass(frozen=True)
class JudgeRunner:
    """Runs a dataset's judge, with the models that it may call."""

    settings: Judge
    nli_model: NliModel
    ask: Ask | None = None

    def judge(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the verdicts on these answers. The second judge, if any, gets those that the first left open.

        The result has the answers' key, `judge`, `correct`, and `unclear`: the reason wherever `correct` is null.
        """
        chosen = pl.coalesce(pl.lit(self.settings.kind, TEXT), JUDGE_FOR_TASK, pl.lit(self.settings.for_open_questions))
        verdicts = self._run_judges(rows.with_columns(judge=chosen))
        if not self.settings.second:
            return verdicts
        unclear = rows.join(verdicts.filter(CORRECT.is_null()), on=ANSWER_KEY, how="semi", maintain_order="left")
        unclear = unclear.remove(status="refused")
        second = self._run_judges(unclear.with_columns(judge=pl.lit(self.settings.second)))
        return pl.concat([verdicts.drop_nulls("correct"), second])

    def _run_judges(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the verdict on each row by the judge that its `judge` column names."""
        verdicts = [
            part.select(*ANSWER_KEY, "judge").hstack(self._run_judge(name, part))
            for (name, _kind), part in rows.partition_by("judge", "kind", as_dict=True).items()
        ]
        empty = rows.clear().select(*ANSWER_KEY, "judge", correct=pl.lit(None, FLAG), unclear=pl.lit(None, TEXT))
        return pl.concat([empty, *verdicts])

    def _run_judge(self, name: str, rows: pl.DataFrame) -> pl.DataFrame:
        """Return one judge's `correct` and `unclear` for rows of one kind."""
        if name in ("option", "ordinal") and rows["labels"].has_nulls():
            raise CalibrantError(f"The {name} judge needs options, task.labels or task.rubric. Choose another judge.")
        if name == "llm" and self.ask:
            return by_language_model(rows, self.ask)
        if name == "nli":
            # A sentence says more than the gold does, so a second judge asks for entailment one way only.
            both_ways = self.settings.kind == "nli"
            return rules.verdicts(by_entailment(rows, self.nli_model, self.settings.threshold, both_ways), REWRITTEN)
        if self.settings.is_custom and name == self.settings.kind:
            return by_custom_judge(name, rows)
        kind = KINDS[rows["kind"][0]]
        return (kind.verdicts if name == kind.judge else RULE_JUDGES[name])(rows, self.settings)


def judge_answers(answers: pl.DataFrame, examples: pl.DataFrame, judge_runner: JudgeRunner) -> pl.DataFrame:
    """Return the answers with `correct` and `judge` filled in. The file's own label always wins."""
    rows = answers.drop("correct", "judge").join(examples, on="example_id", maintain_order="left")
    to_judge = rows.filter(pl.col("recorded_correct").is_null()).drop_nulls("answer")
    if not judge_runner.settings.is_custom:  # the user's own judge may need no gold
        to_judge = to_judge.drop_nulls("gold")
    # Declining is neither right nor wrong, unless the question may have no answer, or the gold declines too.
    declined = to_judge.clear() if judge_runner.settings.kind == "unanswerable" else to_judge.filter(status="refused")
    rightly = declined.filter(
        pl.Series([any(map(is_refusal, gold or ())) for gold in declined["gold"].to_list()], dtype=FLAG)
    )
    verdicts = pl.concat(
        [
            judge_runner.judge(to_judge.join(declined, on=ANSWER_KEY, how="anti", maintain_order="left")),
            rightly.select(*ANSWER_KEY, judge=pl.lit("unanswerable"), correct=True, unclear=pl.lit(None, TEXT)),
        ]
    )
    rows = rows.join(verdicts, on=ANSWER_KEY, how="left", maintain_order="left")
    by_user = pl.col("recorded_correct").is_not_null()
    return ANSWERS.conform(
        rows.with_columns(
            correct=pl.coalesce("recorded_correct", CORRECT),
            judge=pl.when(by_user).then(pl.lit("user")).when(CORRECT.is_not_null()).then("judge"),
            reason=pl.coalesce("reason", pl.when(CORRECT.is_null()).then("unclear")),
        )
    )


def changed_labels(before: pl.DataFrame, now: pl.DataFrame) -> str | None:
    """Return a sentence on how the verdicts changed between two states of `answers`, or None if none did.

    The user's own labels are left out.
    """
    both = now.join(before, on=ANSWER_KEY, suffix="_before").filter(pl.col("judge").ne_missing("user"))
    changed = both.filter(CORRECT.ne_missing(pl.col("correct_before")))["correct"]
    if changed.is_empty():
        return None
    return (
        f"The answers were judged again, and {len(changed):,} of {both.height:,} labels changed: "
        f"{changed.sum():,} are now right, {(~changed).sum():,} wrong and {changed.null_count():,} unjudged."
    )
