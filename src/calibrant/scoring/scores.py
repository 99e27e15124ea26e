"""The rows of `scores`: one for each answer and method, with a reason wherever there is no score."""

from dataclasses import replace

import polars as pl

from calibrant.config import Dataset, Score
from calibrant.judging.extraction import canonical_labels
from calibrant.judging.judges import JudgeRunner
from calibrant.scoring.answering import ANSWER
from calibrant.scoring.method import COSTS, Method, MethodInputs
from calibrant.scoring.selection import Selection
from calibrant.tables import ANSWER_KEY, SCORES

SCORE = pl.col("score")


def score_answers(
    evidence: MethodInputs, selection: Selection, dataset: Dataset, judge_runner: JudgeRunner | None
) -> pl.DataFrame:
    """`bench` judges the predictions of methods that make their own."""
    answers = evidence.answers
    parts = [_recorded(answers, name, dataset.scores.get(name, Score())) for name in selection.recorded]
    answered = replace(evidence, answers=answers.drop_nulls("answer"))
    for method in (*selection.from_columns, *selection.from_model):
        if method.read:
            parts.append(to_score_rows(method.read(answered), method, answers, evidence.generations, judge_runner))
    return pl.concat([SCORES.empty(), *parts])


def to_score_rows(
    results: pl.DataFrame,
    method: Method,
    answers: pl.DataFrame,
    generations: pl.DataFrame,
    judge_runner: JudgeRunner | None = None,
) -> pl.DataFrame:
    """A method's results as rows of `scores`. `answers` are each beside their example's columns."""
    results = results.join(answers.filter(method.suits), on=ANSWER_KEY, how="semi")
    rows = answers.rename({"reason": "unanswered"}).join(results, on=ANSWER_KEY, how="left")
    reason = (
        pl.when(~method.suits.fill_null(False))
        .then(pl.lit(f"it needs {method.needs}"))
        .when(pl.col("answer").is_null())
        .then(pl.format("there is no answer: {}", "unanswered"))
        .otherwise(pl.col("reason").fill_null("there is nothing to read it from"))
    )
    rows = _of_its_prediction(rows, judge_runner) if "prediction" in results.columns else _of_the_answer(rows)
    rows = rows.with_columns(pl.col("score", "answer_score").fill_nan(None))
    return SCORES.conform(
        rows.join(_costs(method, generations), on=ANSWER_KEY, how="left").with_columns(
            pl.col(COSTS).fill_null(0),
            method=pl.lit(method.name),
            is_probability=method.is_probability,
            reason=pl.when(SCORE.is_null()).then(reason),
        )
    )


def _recorded(answers: pl.DataFrame, name: str, declared: Score) -> pl.DataFrame:
    score = pl.col("recorded_scores").map.get(name)
    return SCORES.conform(
        answers.select(
            *ANSWER_KEY,
            method=pl.lit(name),
            score=score,
            reason=pl.when(score.is_null()).then(pl.lit("the file has no score for this row")),
            is_probability=declared.is_probability,
            prediction="answer",
            prediction_correct="correct",
            answer_score=score,
            **dict.fromkeys(COSTS, 0),
        )
    )


def _costs(method: Method, generations: pl.DataFrame) -> pl.DataFrame:
    purposes = [call.purpose for call in method.calls if call is not ANSWER]
    made = generations.filter(pl.col("purpose").is_in(purposes), pl.col("prompt").is_not_null())
    return made.group_by(ANSWER_KEY).agg(pl.col("prompt_tokens", "completion_tokens").sum(), calls=pl.len())


def _of_the_answer(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(prediction="answer", prediction_correct="correct", answer_score="score")


def _of_its_prediction(rows: pl.DataFrame, judge_runner: JudgeRunner | None) -> pl.DataFrame:
    rows = rows.with_columns(
        agrees=(canonical_labels(rows, "answer") == canonical_labels(rows, "prediction")).fill_null(False)
    )
    if not judge_runner:
        return rows
    others = (
        rows.remove("agrees").drop_nulls(["prediction", "gold"]).with_columns(answer="prediction", status=pl.lit("ok"))
    )
    verdicts = judge_runner.judge(others).select(*ANSWER_KEY, verdict="correct")
    correct = pl.when("agrees").then("correct").otherwise("verdict")
    # Without gold, only the predictions that agree with the answer could be judged: a biased few, unless all do.
    judgeable = pl.col("gold").is_not_null() | (pl.col("agrees") | SCORE.is_null()).all()
    return rows.join(verdicts, on=ANSWER_KEY, how="left").with_columns(
        prediction_correct=pl.when(judgeable).then(correct)
    )
