"""Builds the table `scores`: one row for each answer and method, with a reason wherever there is no score."""

import polars as pl

from calibrant.answers.extraction import canonical_labels
from calibrant.answers.judges import JudgeRunner
from calibrant.config import Score
from calibrant.scoring.answering import ANSWER
from calibrant.scoring.batch import Batch
from calibrant.scoring.method import COST_COLUMNS, Method
from calibrant.tables import ANSWER_KEY, GENERATIONS, SCORES

SCORE = pl.col("score")


def score_answers(batch: Batch) -> pl.DataFrame:
    """Return the rows of `scores` for the recorded scores, and for every selected method that needs no training."""
    answers, selection, settings = batch.answers, batch.spec.selection, batch.spec.dataset.scores
    parts = [_recorded_score_rows(answers, name, settings.get(name, Score())) for name in selection.recorded]
    for method in selection.computed:
        if method.read:
            results = method.read(batch.method_inputs)
            parts.append(to_score_rows(results, method, answers, batch.read(GENERATIONS), batch.judge))
    return pl.concat([SCORES.empty(), *parts])


def to_score_rows(
    results: pl.DataFrame,
    method: Method,
    answers: pl.DataFrame,
    generations: pl.DataFrame,
    judge_runner: JudgeRunner | None = None,
) -> pl.DataFrame:
    """Return a method's results as rows of `scores`, one for every answer, with the cost of its calls.

    `answers` must be joined with their examples.
    """
    results = results.join(answers.filter(method.applies_to), on=ANSWER_KEY, how="semi")
    rows = answers.rename({"reason": "no_answer_reason"}).join(results, on=ANSWER_KEY, how="left")
    if "prediction" in results.columns:
        rows = _judge_own_predictions(rows, judge_runner)
    else:
        rows = rows.with_columns(prediction="answer", prediction_correct="correct", answer_score="score")
    rows = rows.with_columns(pl.col("score", "answer_score").fill_nan(None))
    no_score_reason = (
        pl.when(~method.applies_to.fill_null(False))
        .then(pl.lit(f"it needs {method.needs}"))
        .when(pl.col("answer").is_null())
        .then(pl.format("there is no answer: {}", "no_answer_reason"))
        .otherwise(pl.col("reason").fill_null("there is nothing to read it from"))
    )
    return SCORES.conform(
        rows.join(_costs(method, generations), on=ANSWER_KEY, how="left").with_columns(
            pl.col(COST_COLUMNS).fill_null(0),
            method=pl.lit(method.name),
            is_probability=method.is_probability,
            reason=pl.when(SCORE.is_null()).then(no_score_reason),
        )
    )


def _recorded_score_rows(answers: pl.DataFrame, name: str, settings: Score) -> pl.DataFrame:
    """Return one of the file's score columns as rows of `scores`, at no cost."""
    score = pl.col("recorded_scores").map.get(name)
    return SCORES.conform(
        answers.select(
            *ANSWER_KEY,
            method=pl.lit(name),
            score=score,
            reason=pl.when(score.is_null()).then(pl.lit("the file has no score for this row")),
            is_probability=settings.is_probability,
            prediction="answer",
            prediction_correct="correct",
            answer_score=score,
            **dict.fromkeys(COST_COLUMNS, 0),
        )
    )


def _costs(method: Method, generations: pl.DataFrame) -> pl.DataFrame:
    """Return the calls and tokens that the method spent on each answer, beyond the call for the answer itself."""
    purposes = [call.purpose for call in method.calls if call is not ANSWER]
    # A recorded completion has no prompt, and cost nothing here.
    calls_made = generations.filter(pl.col("purpose").is_in(purposes), pl.col("prompt").is_not_null())
    return calls_made.group_by(ANSWER_KEY).agg(pl.col("prompt_tokens", "completion_tokens").sum(), calls=pl.len())


def _judge_own_predictions(rows: pl.DataFrame, judge_runner: JudgeRunner | None) -> pl.DataFrame:
    """Add `prediction_correct`. A prediction that agrees with the answer gets its label, and any other is judged."""
    agrees = canonical_labels(rows, "answer") == canonical_labels(rows, "prediction")
    rows = rows.with_columns(agrees=agrees.fill_null(False))
    if not (judge_runner and (rows["gold"].count() or rows["correct"].count())):
        return rows
    disagreeing = rows.remove("agrees").drop_nulls(["prediction", "gold"])
    as_answers = disagreeing.with_columns(answer="prediction", status=pl.lit("ok"))
    verdicts = judge_runner.judge(as_answers).select(*ANSWER_KEY, verdict="correct")
    correct = pl.when("agrees").then("correct").otherwise("verdict")
    # Without a gold answer, only the predictions that agree with the answer can get a label. Those would be a biased
    # sample, so they get one only if all predictions agree.
    all_agree = (pl.col("agrees") | SCORE.is_null()).all()
    can_be_judged = pl.col("gold").is_not_null() | all_agree
    return rows.join(verdicts, on=ANSWER_KEY, how="left").with_columns(
        prediction_correct=pl.when(can_be_judged).then(correct)
    )
