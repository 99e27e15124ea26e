"""Turns confidence signals into a Beta for each answer, and calibrates the Betas' means by Platt scaling."""

from typing import NamedTuple

import numpy as np
import polars as pl

from calibrant.calibration.rows import MIN_LABELS
from calibrant.hedging.betas import CONCENTRATION, MEAN, beta_from_mean, fit_beta
from calibrant.scoring.meanings import Meanings
from calibrant.tables import ANSWER_KEY, NUMBERS

# scikit-learn's C. The penalty is weak, but keeps the fit finite where the means separate right from wrong perfectly.
INVERSE_REGULARISATION = 100.0


class Scaling(NamedTuple):
    """A Platt scaling, which maps a mean m to sigmoid(slope * m + intercept)."""

    slope: float
    intercept: float


def betas_from_samples(meanings: Meanings, signal: str) -> pl.DataFrame:
    """Return each answer's `alpha` and `beta` for a signal that comes from the largest semantic cluster of its samples.

    For `semantic`, alpha counts the samples inside that cluster, and beta those outside it, but at least 1. For
    `token`, the Beta is fitted to the length-normalised probabilities of the samples inside it.
    """
    counts_inside, counts_outside, probabilities = [], [], []
    for sample_set in meanings.sample_sets:
        clusters = meanings.clusters[sample_set][1:]  # member 0 is the answer itself
        in_largest = clusters == np.bincount(clusters).argmax()
        counts_inside.append(float(in_largest.sum()))
        counts_outside.append(float(max((~in_largest).sum(), 1)))
        logprobs = sample_set.mean_logprobs[in_largest]
        probabilities.append(np.exp(logprobs[~np.isnan(logprobs)]).tolist())
    keys = meanings.rows.select(ANSWER_KEY)
    if signal == "semantic":
        return keys.with_columns(
            alpha=pl.Series(counts_inside, dtype=pl.Float64), beta=pl.Series(counts_outside, dtype=pl.Float64)
        )
    samples = keys.with_columns(probability=pl.Series(probabilities, dtype=NUMBERS)).explode("probability")
    return samples.group_by(ANSWER_KEY).agg(**fit_beta(pl.col("probability")))


def borrow_concentration(betas: pl.DataFrame, lender: pl.DataFrame) -> pl.DataFrame:
    """Return the Betas with their own means and, where `lender` has a Beta for the answer, its concentration.

    This serves a signal that is a single probability, and so says nothing about the spread.
    """
    rows = betas.join(lender.select(*ANSWER_KEY, borrowed=CONCENTRATION), on=ANSWER_KEY, how="left")
    return rows.select(*ANSWER_KEY, **beta_from_mean(MEAN, pl.coalesce("borrowed", CONCENTRATION)))


def fit_platt(labelled: pl.DataFrame) -> Scaling | None:
    """Return the Platt scaling of the Betas' means, or None if there are too few labels or all are the same.

    It is fitted on the raw mean and not on its logit, as RALC's authors do.
    """
    from sklearn.linear_model import LogisticRegression

    rows = labelled.drop_nulls("alpha")
    if rows.height < MIN_LABELS or rows["correct"].n_unique() == 1:
        return None
    weights = rows["weight"].fill_null(1)
    model = LogisticRegression(C=INVERSE_REGULARISATION)
    model.fit(rows.select(MEAN).to_numpy(), rows["correct"], sample_weight=weights / weights.mean())
    return Scaling(slope=float(model.coef_[0, 0]), intercept=float(model.intercept_[0]))


def scale(betas: pl.DataFrame, scaling: Scaling | None) -> pl.DataFrame:
    """Add `scaled_alpha` and `scaled_beta`: each Beta with its mean scaled and its concentration kept.

    The scaling's `slope` and `intercept` are added too. Without a scaling, the mean stays as it is.
    """
    mean = 1 / (1 + (-scaling.intercept - scaling.slope * MEAN).exp()) if scaling else MEAN
    scaled = beta_from_mean(mean, CONCENTRATION)
    parameters = scaling._asdict() if scaling else {}
    return betas.with_columns(scaled_alpha=scaled["alpha"], scaled_beta=scaled["beta"], **parameters)
