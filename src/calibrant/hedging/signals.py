"""The rows of `betas`: each answer's confidence as a distribution, and that with its mean calibrated."""

from typing import NamedTuple

import numpy as np
import polars as pl

from calibrant.calibration.rows import MIN_LABELS
from calibrant.hedging.betas import CONCENTRATION, MEAN, fit_to, with_mean
from calibrant.scoring.meanings import Meanings
from calibrant.tables import ANSWER_KEY, NUMBERS

WEAK_PENALTY = 100.0  # enough to keep the fit finite where the means part right from wrong entirely


class Scaling(NamedTuple):
    slope: float
    intercept: float


def from_samples(meanings: Meanings, signal: str) -> pl.DataFrame:
    """`semantic` counts the samples of the commonest meaning, and `token` fits their probabilities."""
    inside, outside, chances = [], [], []
    for spread in meanings.spreads:
        clusters = meanings.clusters[spread][1:]  # the first is the answer itself
        largest = clusters == np.bincount(clusters).argmax()
        inside.append(float(largest.sum()))
        outside.append(float(max((~largest).sum(), 1)))
        likelihoods = spread.likelihoods[largest]
        chances.append(np.exp(likelihoods[~np.isnan(likelihoods)]).tolist())
    keys = meanings.rows.select(ANSWER_KEY)
    if signal == "semantic":
        return keys.with_columns(alpha=pl.Series(inside, dtype=pl.Float64), beta=pl.Series(outside, dtype=pl.Float64))
    values = keys.with_columns(chance=pl.Series(chances, dtype=NUMBERS)).explode("chance")
    return values.group_by(ANSWER_KEY).agg(**fit_to(pl.col("chance")))


def borrow_concentration(betas: pl.DataFrame, lender: pl.DataFrame) -> pl.DataFrame:
    """A lone probability has no spread of its own."""
    both = betas.join(lender.select(*ANSWER_KEY, lent=CONCENTRATION), on=ANSWER_KEY, how="left")
    return both.select(*ANSWER_KEY, **with_mean(MEAN, pl.coalesce("lent", CONCENTRATION)))


def fit_platt(labelled: pl.DataFrame) -> Scaling | None:
    """On the raw mean, and not its logit, as the authors have it. None with too few labels."""
    from sklearn.linear_model import LogisticRegression

    rows = labelled.drop_nulls("alpha")
    if rows.height < MIN_LABELS or rows["correct"].n_unique() == 1:
        return None
    weights = rows["weight"].fill_null(1)
    model = LogisticRegression(C=WEAK_PENALTY).fit(
        rows.select(MEAN).to_numpy(), rows["correct"], weights / weights.mean()
    )
    return Scaling(float(model.coef_[0, 0]), float(model.intercept_[0]))


def scale(betas: pl.DataFrame, scaling: Scaling | None) -> pl.DataFrame:
    """The mean moves, and the concentration stays."""
    mean = 1 / (1 + (-scaling.intercept - scaling.slope * MEAN).exp()) if scaling else MEAN
    scaled = {f"scaled_{name}": value for name, value in with_mean(mean, CONCENTRATION).items()}
    return betas.with_columns(**scaled, **(scaling._asdict() if scaling else {}))
