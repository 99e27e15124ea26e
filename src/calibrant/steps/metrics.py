"""The steps that measure the model's accuracy, and every score, the calibrator and any hedged texts."""

import polars as pl

from calibrant import tables
from calibrant.calibration.rows import HELD, LABELLED
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.accuracy import build_accuracy_table
from calibrant.metrics.audit import complete_audit
from calibrant.metrics.summary import build_metrics_table
from calibrant.steps.checks import metrics as checks
from calibrant.steps.step import StepContext, step
from calibrant.tables import ANSWER_KEY


@step(
    tables.METRICS,
    settings=lambda experiment: {"seed": experiment.project.settings.seed},
    code_version=2,
    checks=[checks.calibration_helps, checks.slices_calibrated],
)
def build_metrics(
    context: StepContext,
    examples: pl.DataFrame,
    answers: pl.DataFrame,
    scores: pl.DataFrame,
    trained_scores: pl.DataFrame,
    doubt_scores: pl.DataFrame,
    confidences: pl.DataFrame,
    betas: pl.DataFrame,
    rewrites: pl.DataFrame,
    accuracy: pl.DataFrame,
) -> pl.DataFrame:
    """`accuracy` is an input because this table's asset shows the verdict, which starts with it."""
    return build_metrics_table(
        examples=examples,
        answers=answers,
        confidences=confidences,
        scores=pl.concat([scores, trained_scores, doubt_scores]),
        betas=_betas_to_measure(betas, rewrites, answers),
        seed=context.settings.seed,
    )


@step(tables.ACCURACY, checks=[checks.labels_are_random])
def build_accuracy(
    _context: StepContext,
    examples: pl.DataFrame,
    answers: pl.DataFrame,
    scores: pl.DataFrame,
    arrivals: pl.DataFrame,
    confidences: pl.DataFrame,
) -> pl.DataFrame:
    by_method = scores.select(*ANSWER_KEY, "answer_score", method=SCORE_PREFIX + pl.col("method"))
    score_columns = by_method["method"].unique().sort().to_list()
    example_columns = ("example_id", "group_id", "task", "category", "kept", "timestamp", "weight", "audited")
    rows = (
        answers.filter(pl.col("answer").is_not_null(), (pl.col("status") == "ok") | LABELLED)
        .join(examples.select(example_columns), on="example_id")
        .join(confidences.select(*ANSWER_KEY, "probability"), on=ANSWER_KEY, how="left")
        .join(by_method.pivot("method", index=ANSWER_KEY, values="answer_score"), on=ANSWER_KEY, how="left")
        .join(arrivals.select(*ANSWER_KEY, "held_since"), on=ANSWER_KEY, how="left")
    )
    trusted = rows.sort(ANSWER_KEY).with_columns(correct=pl.when(~HELD).then("correct"))
    return build_accuracy_table(complete_audit(trusted), score_columns)


def _betas_to_measure(betas: pl.DataFrame, rewrites: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Return each answer's Beta at three stages of hedging: raw, after Platt scaling, and as its text is rated."""
    key = (*ANSWER_KEY, "answer")
    raw = betas.select(*key, "alpha", "beta", method="beta_" + pl.col("signal"))
    scaled = betas.drop_nulls("slope").select(
        *key, alpha="scaled_alpha", beta="scaled_beta", method="scaled_" + pl.col("signal")
    )
    rated = rewrites.select(
        *ANSWER_KEY, answer="original", alpha="read_alpha", beta="read_beta", method="text_" + pl.col("strategy")
    )
    # An answer may have changed since `calibrant hedge` last ran.
    return pl.concat([raw, scaled, rated]).join(answers, on=key, how="semi").drop("answer")
