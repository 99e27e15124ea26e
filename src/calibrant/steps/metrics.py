"""The step that measures every score, the calibrator and any hedged texts against the labels."""

import polars as pl

from calibrant import tables
from calibrant.metrics.summary import build_metrics_table
from calibrant.steps.checks import metrics as checks
from calibrant.steps.step import StepContext, step
from calibrant.tables import ANSWER_KEY


@step(
    tables.METRICS,
    settings=lambda experiment: {"seed": experiment.project.settings.seed},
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
) -> pl.DataFrame:
    return build_metrics_table(
        examples=examples,
        answers=answers,
        confidences=confidences,
        scores=pl.concat([scores, trained_scores, doubt_scores]),
        betas=_betas_to_measure(betas, rewrites, answers),
        seed=context.settings.seed,
    )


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
