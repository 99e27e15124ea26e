"""Fits and compares Beta distributions, held in the columns `alpha` and `beta`.

A Beta's concentration is alpha + beta. The higher it is, the narrower the distribution.
"""

import numpy as np
import polars as pl
from scipy.special import betainc

from calibrant.metrics.formulas import Floats

MIN_MEAN = 0.005  # a Beta's mean can be neither 0 nor 1
# Without limits, ratings at both extremes would give a concentration of 0, and equal ratings an infinite one.
MIN_CONCENTRATION = 1.0
MAX_CONCENTRATION = 200.0
DEFAULT_CONCENTRATION = 10.0  # about the median of the surveyed phrases
GRID_POINTS = 128
GRID = (np.arange(GRID_POINTS) + 0.5) / GRID_POINTS  # the midpoints of equal steps from 0 to 1
CONCENTRATION = pl.col("alpha") + pl.col("beta")
MEAN = pl.col("alpha") / CONCENTRATION


def beta_from_mean(mean: pl.Expr, concentration: pl.Expr | float = DEFAULT_CONCENTRATION) -> dict[str, pl.Expr]:
    """Return the `alpha` and `beta` of the Beta with this mean and concentration."""
    mean = mean.clip(MIN_MEAN, 1 - MIN_MEAN)
    return {"alpha": mean * concentration, "beta": (1 - mean) * concentration}


def with_moments(mean: pl.Expr, variance: pl.Expr) -> dict[str, pl.Expr]:
    """Return the `alpha` and `beta` of the Beta with this mean and variance.

    A null variance, which is that of a single value, gives the default concentration.
    """
    mean = mean.clip(MIN_MEAN, 1 - MIN_MEAN)
    concentration = (mean * (1 - mean) / variance - 1).clip(MIN_CONCENTRATION, MAX_CONCENTRATION)
    return beta_from_mean(mean, concentration.fill_null(DEFAULT_CONCENTRATION))


def fit_beta(values: pl.Expr) -> dict[str, pl.Expr]:
    """Return aggregations that fit `alpha` and `beta` by the method of moments. Without values, both are null."""
    return with_moments(values.mean(), values.var())


def cdfs(betas: pl.DataFrame) -> Floats:
    """Return each Beta's cumulative distribution function on `GRID`, in the shape (rows, grid points)."""
    alpha = betas["alpha"].to_numpy()[:, None]
    beta = betas["beta"].to_numpy()[:, None]
    return np.asarray(betainc(alpha, beta, GRID))


def wasserstein(one: Floats, other: Floats) -> Floats:
    """Return the 1-Wasserstein distance between two results of `cdfs`, which is the area between the curves."""
    return np.asarray(np.abs(one - other).mean(axis=-1))
