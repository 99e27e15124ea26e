"""Estimate accuracy from every row's probability and a random sample of labels (PPI++, Angelopoulos et al., 2023).

The estimate is the sample's accuracy, corrected by how much the sample's probabilities differ from all the rows'.
It is unbiased however poor the probabilities are, and the better they are, the narrower is its interval.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from calibrant.metrics.formulas import Floats

QUANTILE = 0.975  # for a two-sided 95% interval


@dataclass(frozen=True)
class Sample:
    """All the rows of which the accuracy is wanted. Those of the random sample have a weight above 0."""

    probabilities: Floats  # none may come from a fit that has seen the row's own label
    correct: Floats  # 1 or 0. It is ignored where the weight is 0
    weights: Floats
    groups: NDArray[Any]  # integers from 0

    @property
    def labels(self) -> int:
        return int(np.count_nonzero(self.weights))


Z_95 = 1.96  # standard errors on each side of a 95% confidence interval


class AccuracyEstimate(NamedTuple):
    estimate: float
    low: float
    high: float
    label_worth: float  # how many plain labels each label is worth
    labels_to_halve: int  # about how many more random labels would halve the interval


def best_coefficient(sample: Sample) -> float:
    """Return how far to rely on the probabilities, from 0 to 1: the λ that gives the estimate its least variance."""
    if sample.labels < 2:
        return 0
    covariance = np.cov(sample.correct, sample.probabilities, aweights=sample.weights)
    return float(np.clip(covariance[0, 1] / covariance[1, 1], 0, 1)) if covariance[1, 1] > 1e-9 else 0


def estimate_accuracy(sample: Sample, coefficient: float) -> AccuracyEstimate:
    """Return the accuracy on traffic like these rows, with a 95% interval in which each group counts as one draw."""
    plain, plain_variance = _mean_and_variance(sample, 0)
    estimate, variance = _mean_and_variance(sample, coefficient)
    # A good predictor makes few errors, and a small sample may show none. So one more is assumed.
    unlabelled_share = 1 - sample.labels / len(sample.weights)
    variance += unlabelled_share * (coefficient / sample.labels) ** 2
    if variance >= plain_variance:
        estimate, variance = plain, plain_variance
    estimate = float(np.clip(estimate, 0, 1))

    group_weights = np.bincount(sample.groups, sample.weights)
    independent_labels = group_weights.sum() ** 2 / (group_weights**2).sum()
    spread = plain * (1 - plain)
    # The size of a plain sample with this variance. If the labels are all alike, they have no variance to go by.
    size = spread / variance if min(spread, variance) > 1e-12 else independent_labels
    critical_value = stdtrit(max(np.count_nonzero(group_weights) - 1, 1), QUANTILE)
    low, high = wilson_interval(estimate, size, critical_value)
    worth = plain_variance / variance if variance > 1e-12 else 1
    return AccuracyEstimate(estimate, low, high, worth, _labels_to_halve(sample, worth))


def wilson_interval(share: float, size: float, critical_value: float = Z_95) -> tuple[float, float]:
    """Return Wilson's interval for a share of `size` independent rows, which stays sound near 0 and 1."""
    pull = critical_value**2 / size
    middle = (share + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return float(max(middle - margin, 0)), float(min(middle + margin, 1))


def _mean_and_variance(sample: Sample, coefficient: float) -> tuple[float, float]:
    """Return the estimate and its cluster-robust variance, from each row's influence on it."""
    predictions = coefficient * sample.probabilities
    shares = sample.weights / sample.weights.sum()
    residuals = np.where(shares > 0, sample.correct - predictions, 0)
    correction = shares @ residuals
    influence = (predictions - predictions.mean()) / len(predictions) + shares * (residuals - correction)
    # A group pulls the mean towards itself, which hides some of its own deviation: the more, the heavier it is.
    leverage = np.bincount(sample.groups, shares).clip(max=0.9)
    variance = (np.bincount(sample.groups, influence) ** 2 / (1 - leverage)).sum()
    return float(predictions.mean() + correction), float(variance)


def _labels_to_halve(sample: Sample, worth: float) -> int:
    """Return about how many more labels would quarter the variance.

    Only the residuals' part of the variance falls with more labels of these rows. Once every row has one, it takes
    new rows too, and a label is then worth no more than a plain one.
    """
    labels, rows = sample.labels, len(sample.weights)
    wanted = 1 / (4 * worth * labels)  # variances are in units of one label's
    if labels == rows or wanted <= 1 / rows:
        return round(1 / wanted) - labels
    residual_variance = (1 / (worth * labels) - 1 / rows) / (1 / labels - 1 / rows)
    return round(1 / ((wanted - 1 / rows) / residual_variance + 1 / rows)) - labels
