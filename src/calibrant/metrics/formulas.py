"""The formulas of the metrics.

Each formula works on the counts of right and wrong answers at each distinct score, so that its result cannot depend on
the order of tied rows. It returns one value for each bootstrap resample.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
MIN_OF_EACH_CLASS = 3  # a metric of ranking that rests on an answer or two says where those are, and no more
BINS = 10  # for the expected calibration error (ECE)
MIN_PROBABILITY = 1e-6  # keeps the log loss finite when a wrong answer has a probability of 1


@dataclass
class ScoreCounts:
    """The weighted numbers of right and of wrong answers at each distinct score."""

    scores: Floats  # shape (scores,), in rising order
    right: Floats  # shape (resamples, scores)
    wrong: Floats  # shape (resamples, scores)

    @cached_property
    def total(self) -> Floats:
        return self.right + self.wrong

    def mean_per_answer(self, sums: Floats) -> Floats:
        """Return each resample's total of `sums`, divided by its number of answers."""
        return np.asarray(sums.sum(axis=1) / self.total.sum(axis=1))


def accuracy(counts: ScoreCounts) -> Floats:
    return counts.mean_per_answer(counts.right)


def auroc(counts: ScoreCounts) -> Floats:
    """Return the chance that a right answer scores higher than a wrong one. A tie counts as half."""
    wrong_below = counts.wrong.cumsum(axis=1) - counts.wrong / 2
    pairs = counts.right.sum(axis=1) * counts.wrong.sum(axis=1)
    return np.asarray((counts.right * wrong_below).sum(axis=1) / pairs)


def auprc(counts: ScoreCounts) -> Floats:
    """Return the average precision, with right answers as the positives."""
    precision = _at_or_above(counts.right) / np.maximum(_at_or_above(counts.total), 1)
    return np.asarray((counts.right * precision).sum(axis=1) / counts.right.sum(axis=1))


def aurc(counts: ScoreCounts) -> Floats:
    """Return the area under the risk-coverage curve. Answers with the same score are accepted together."""
    accepted = np.maximum(_at_or_above(counts.total), 1)
    return counts.mean_per_answer(counts.total * _at_or_above(counts.wrong) / accepted)


def ece(counts: ScoreCounts) -> Floats:
    """Return the ECE over bins of equal width. A score on an edge is in the bin above it, and 1.0 is in the last."""
    # Rounding keeps floating-point error from moving a score on an edge into the bin below.
    bins = np.floor(np.round(counts.scores * BINS, 9))
    return _calibration_error(counts, bins)


def ece_equal_mass(counts: ScoreCounts) -> Floats:
    """Return the ECE over bins that hold equally many answers, as far as that is possible without splitting ties."""
    mid_ranks = counts.total.cumsum(axis=1) - counts.total / 2
    bins = np.floor(BINS * mid_ranks / counts.total.sum(axis=1, keepdims=True))
    return _calibration_error(counts, bins)


def overconfidence(counts: ScoreCounts) -> Floats:
    """Return the mean confidence minus the accuracy."""
    return counts.mean_per_answer(counts.total * counts.scores - counts.right)


def brier(counts: ScoreCounts) -> Floats:
    return counts.mean_per_answer(counts.right * (1 - counts.scores) ** 2 + counts.wrong * counts.scores**2)


def log_loss(counts: ScoreCounts) -> Floats:
    probabilities = counts.scores.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return counts.mean_per_answer(-counts.right * np.log(probabilities) - counts.wrong * np.log1p(-probabilities))


def _at_or_above(counts: Floats) -> Floats:
    """Return, for each score, the sum of the counts at that score and at all higher ones."""
    return counts[:, ::-1].cumsum(axis=1)[:, ::-1]


def _calibration_error(counts: ScoreCounts, bins: Floats) -> Floats:
    """Return the weighted mean gap between each bin's accuracy and its confidence. `bins` has each score's bin."""
    resamples = len(counts.right)
    # Every resample gets its own range of bin numbers, so that one bincount serves them all.
    offsets = BINS * np.arange(resamples)[:, None]
    bin_numbers = np.minimum(bins, BINS - 1).astype(int) + offsets
    gaps_by_score = counts.right - counts.total * counts.scores
    gaps_by_bin = np.bincount(bin_numbers.ravel(), weights=gaps_by_score.ravel(), minlength=BINS * resamples)
    return counts.mean_per_answer(np.abs(gaps_by_bin).reshape(resamples, BINS))


@dataclass(frozen=True)
class Metric:
    """A metric's formula, its direction, and the conditions under which it is defined."""

    formula: Callable[[ScoreCounts], Floats]
    higher_is_better: bool
    needs_probability: bool = False
    needs_both_classes: bool = False
    grows_with_noise: bool = False  # resampling adds noise, so the resamples of such a metric overestimate it


METRICS = {
    "accuracy": Metric(accuracy, higher_is_better=True),
    "auroc": Metric(auroc, higher_is_better=True, needs_both_classes=True),
    "auprc": Metric(auprc, higher_is_better=True, needs_both_classes=True),
    "aurc": Metric(aurc, higher_is_better=False),
    "ece": Metric(ece, higher_is_better=False, needs_probability=True, grows_with_noise=True),
    "ece_equal_mass": Metric(ece_equal_mass, higher_is_better=False, needs_probability=True, grows_with_noise=True),
    "overconfidence": Metric(overconfidence, higher_is_better=False, needs_probability=True),
    "brier": Metric(brier, higher_is_better=False, needs_probability=True),
    "log_loss": Metric(log_loss, higher_is_better=False, needs_probability=True),
}


def values(probabilities: Floats, correct: NDArray[np.bool_]) -> dict[str, float]:
    """Return the value of every metric that is defined for these probabilities, without intervals."""
    distinct_scores, score_index = np.unique(probabilities, return_inverse=True)
    right = np.bincount(score_index, weights=correct).astype(float)
    wrong = np.bincount(score_index, weights=~correct).astype(float)
    counts = ScoreCounts(distinct_scores, right[None], wrong[None])
    has_both_classes = min(correct.sum(), (~correct).sum()) >= MIN_OF_EACH_CLASS
    return {
        name: float(metric.formula(counts)[0])
        for name, metric in METRICS.items()
        if has_both_classes or not metric.needs_both_classes
    }
