"""The prior: what each score is worth on public data, from which every fit starts.

`benchmarks/prior.py` learns it. How well a score ranks carries over between tasks, but the level does not.
"""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel, TypeAdapter
from scipy.optimize import nnls

from calibrant.calibration.classifiers import Floats
from calibrant.calibration.rows import Rows
from calibrant.calibration.signals import NormalScore
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.scoring.registry import BUILT_IN

RIDGE = 1.0  # shares the weight among scores that say nearly the same
MAX_DISAGREEMENT = -0.1  # an unknown score that correlates less with the known ones may be the wrong way up

Unit = Literal["answers", "claims"]


class Prior(BaseModel):
    """What is usual for answers, or for claims."""

    validities: dict[str, float]  # by method, the biserial correlation of its normal score with being right
    usual_validity: float  # for a score that is not among those
    spread_power: float = 0  # of several probabilities, one that varies more counts for more, by this power
    slope: float  # how far the logit rises with one standard deviation of the scores' weighted sum
    intercept: float
    agreement: float = 0  # how far it rises if all second opinions agree, and not none


class Ranking(NamedTuple):
    """The scores that vary in some traffic, each with the weight that it has in the logit before any label."""

    scores: list[NormalScore]
    weights: Floats
    intercept: float

    def logits(self, rows: Rows) -> Floats:
        return np.asarray(_columns(self.scores, rows) @ self.weights + self.intercept)


@cache
def shipped_prior(unit: Unit) -> Prior:
    text = (files(__package__) / "data" / "prior.json").read_bytes()
    return TypeAdapter(dict[Unit, Prior]).validate_json(text)[unit]


def rank_by_prior(traffic: Rows, methods: Sequence[str], prior: Prior) -> Ranking:
    """Weigh the methods' scores by what each is usually worth, and by how much they repeat each other in this traffic.

    That needs no labels. A score that the prior does not know counts as a middling one.
    """
    # One frequent question would otherwise take up most of the ranks.
    traffic = traffic.where(pl.int_range(pl.len()).over("group_id") < traffic.repeat_limit)
    fitted = {name: NormalScore.fit(traffic, SCORE_PREFIX + name) for name in methods if name in traffic.methods}
    fitted = {name: score for name, score in fitted.items() if len(score.quantiles) > 1}
    if not fitted:
        return Ranking([], np.empty(0), prior.intercept)
    columns = _columns(list(fitted.values()), traffic)
    correlations = np.atleast_2d(np.corrcoef(columns, rowvar=False))
    validities = np.array([prior.validities.get(name, prior.usual_validity) for name in fitted])
    validities *= _relative_spreads(traffic, list(fitted)) ** prior.spread_power
    is_known = np.array([name in prior.validities or name in BUILT_IN for name in fitted])
    if is_known.any():
        validities[~is_known & (correlations[:, is_known].mean(axis=1) < MAX_DISAGREEMENT)] = 0

    # This is a ridge regression with no negative weight, written as least squares on the Cholesky factor.
    factor = np.linalg.cholesky(correlations + RIDGE * np.eye(len(fitted)))
    weights, _ = nnls(factor.T, np.linalg.solve(factor, validities))
    weights[validities <= 0] = 0
    if weights.any():
        weights *= prior.slope / np.sqrt(weights @ correlations @ weights) / columns.std(axis=0)
    return Ranking(list(fitted.values()), weights, prior.intercept - columns.mean(axis=0) @ weights)


def _relative_spreads(traffic: Rows, methods: Sequence[str]) -> Floats:
    """Return each probability's standard deviation over their mean, and 1 for any other score."""
    scores = np.column_stack([traffic.number(SCORE_PREFIX + name) for name in methods])
    may_be_probability = [name not in BUILT_IN or BUILT_IN[name].is_probability for name in methods]
    is_probability = (np.nanmin(scores, axis=0) >= 0) & (np.nanmax(scores, axis=0) <= 1) & may_be_probability
    spreads = np.nanstd(scores, axis=0)
    return np.where(is_probability, spreads / spreads[is_probability].mean(), 1) if is_probability.any() else spreads**0


def _columns(scores: Sequence[NormalScore], rows: Rows) -> Floats:
    columns: Floats = np.hstack([np.empty((len(rows), 0)), *(score.of(rows) for score in scores)])
    return np.nan_to_num(columns)
