"""Tests of whether new rows are unlike earlier ones."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from calibrant.calibration.classifiers import Floats
from calibrant.calibration.rows import Mask
from calibrant.metrics.formulas import BINS, values


class Shift(NamedTuple):
    statistic: float
    p_value: float
    is_large: bool  # among many rows, even a shift that matters to nobody is beyond chance
    detail: str


def of_questions(new: NDArray[Any], before: NDArray[Any]) -> Shift:
    """Half of the rows find the direction in which the questions have moved, and the other half test it."""
    direction = new[::2].mean(0) - before[::2].mean(0)
    ours, theirs = ((vectors[1::2] @ direction).round(6) for vectors in (new, before))  # so that twins tie
    test = stats.mannwhitneyu(ours, theirs, alternative="greater")
    auroc = test.statistic / (len(ours) * len(theirs))
    detail = f"new questions can be told from earlier ones with an AUROC of {auroc:.2f}"
    return Shift(max(2 * auroc - 1, 0), np.nan_to_num(test.pvalue, nan=1), auroc >= 0.6, detail)


def of_score(new: Floats, before: Floats) -> Shift:
    test = stats.ks_2samp(new, before, method="asymp")
    detail = f"its mean went from {before.mean():.3g} to {new.mean():.3g} (KS distance {test.statistic:.2f})"
    return Shift(test.statistic, test.pvalue, test.statistic >= 0.1, detail)


def of_accuracy(new: Mask, before: Mask) -> Shift:
    change = float(new.mean() - before.mean())
    test = stats.fisher_exact([[side.sum(), (~side).sum()] for side in (new, before)])
    return Shift(change, test.pvalue, abs(change) >= 0.05, f"it went from {before.mean():.1%} to {new.mean():.1%}")


def of_calibration(probabilities: Floats, correct: Mask) -> Shift:
    """Hosmer and Lemeshow's test, on bins of equal size. The statistic is the ECE."""
    order = np.lexsort((np.arange(len(correct)), probabilities))
    bins = np.array_split(order, min(BINS, len(order) // 30) or 1)
    expected, seen = (np.array([side[each].sum() for each in bins]) for side in (probabilities, correct))
    # No bin is taken to be surer than one mistake, or the test's approximation would fail.
    variances = np.array([max((probabilities[each] * (1 - probabilities[each])).sum(), 1) for each in bins])
    p_value = stats.chi2.sf(((seen - expected) ** 2 / variances).sum(), len(bins))
    ece = values(probabilities, correct)["ece"]
    detail = (
        f"ECE {ece:.3f}: the champion expected {probabilities.mean():.1%} to be right, and {correct.mean():.1%} were"
    )
    return Shift(ece, p_value, ece >= 0.05, detail)
