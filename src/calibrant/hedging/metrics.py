"""The rows of `metrics` that are about hedging."""

import polars as pl

from calibrant import tables
from calibrant.hedging.distributions import measure_betas
from calibrant.hedging.tables import BETAS, REWRITES
from calibrant.metrics.intervals import MetricResult
from calibrant.metrics.summary import Measured, measure_methods
from calibrant.tables import ANSWER_KEY

INPUTS = [BETAS, REWRITES]


def measure(measured: Measured) -> pl.DataFrame:
    """Measure each answer's Beta at three stages of hedging: raw, after Platt scaling, and as its text is rated."""
    betas, key = measured.read(BETAS), (*ANSWER_KEY, "answer")
    raw = betas.select(*key, "alpha", "beta", method="beta_" + pl.col("signal"))
    scaled = betas.drop_nulls("slope").select(
        *key, alpha="scaled_alpha", beta="scaled_beta", method="scaled_" + pl.col("signal")
    )
    rated = measured.read(REWRITES).select(
        *ANSWER_KEY, answer="original", alpha="read_alpha", beta="read_beta", method="text_" + pl.col("strategy")
    )
    # An answer may have changed since `calibrant hedge` last ran.
    rows = pl.concat([raw, scaled, rated]).join(measured.read(tables.ANSWERS), on=key, maintain_order="left")

    def measure_distributions(subset: pl.DataFrame) -> dict[str, MetricResult]:
        alpha, beta, correct, groups, weights = (
            subset[name].to_numpy() for name in ("alpha", "beta", "correct", "group", "weight")
        )
        return measure_betas(alpha, beta, correct, groups, weights, measured.seed)

    mean = pl.col("alpha") / (pl.col("alpha") + pl.col("beta"))
    return measure_methods(measured, rows.with_columns(score=mean, is_probability=True), measure_distributions)
