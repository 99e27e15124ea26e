"""Beta distributions, a column of them at a time."""

import numpy as np
import polars as pl
from scipy.special import betainc

from calibrant.metrics.formulas import Floats

LEAST_MEAN = 0.005  # a Beta's mean can be neither 0 nor 1
CONCENTRATIONS = (1.0, 200.0)  # ratings at both ends would give 0, and equal ones infinity
USUAL_CONCENTRATION = 10.0  # about the median of the surveyed phrases
GRID = (np.arange(128) + 0.5) / 128
ALPHA, BETA = pl.col("alpha"), pl.col("beta")
CONCENTRATION = ALPHA + BETA
MEAN = ALPHA / CONCENTRATION


def with_mean(mean: pl.Expr, concentration: pl.Expr | float = USUAL_CONCENTRATION) -> dict[str, pl.Expr]:
    mean = mean.clip(LEAST_MEAN, 1 - LEAST_MEAN)
    return {"alpha": mean * concentration, "beta": (1 - mean) * concentration}


def with_moments(mean: pl.Expr, variance: pl.Expr) -> dict[str, pl.Expr]:
    """One value has no variance to go by, and gets the usual concentration."""
    mean = mean.clip(LEAST_MEAN, 1 - LEAST_MEAN)
    return with_mean(mean, (mean * (1 - mean) / variance - 1).clip(*CONCENTRATIONS).fill_null(USUAL_CONCENTRATION))


def fit_to(values: pl.Expr) -> dict[str, pl.Expr]:
    """An aggregation. It is null where there are no values."""
    return with_moments(values.mean(), values.var())


def curves(betas: pl.DataFrame) -> Floats:
    """Each one's distribution function on the grid."""
    return np.asarray(betainc(betas["alpha"].to_numpy()[:, None], betas["beta"].to_numpy()[:, None], GRID))


def wasserstein(one: Floats, other: Floats) -> Floats:
    """The area between two `curves`."""
    return np.asarray(np.abs(one - other).mean(-1))
