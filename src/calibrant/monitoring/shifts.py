"""Statistical tests of whether new rows differ from a baseline of earlier rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from calibrant.calibration.classifiers import Floats
from calibrant.calibration.rows import Mask
from calibrant.metrics.formulas import BINS, values

# Among many rows, even a shift that matters to nobody is significant. So an alarm also needs an effect of this size.
MIN_AUROC = 0.6
MIN_KS_DISTANCE = 0.1
MIN_ACCURACY_CHANGE = 0.05
MIN_ECE = 0.05
MIN_MISSING_CHANGE = 0.2

MIN_ROWS_PER_BIN = 30


class Shift(NamedTuple):
    """The result of one test."""

    statistic: float
    p_value: float
    is_large: bool  # whether the effect is large enough to matter
    detail: str


def question_shift(new: NDArray[Any], baseline: NDArray[Any]) -> Shift:
    """Test whether the question embeddings have moved. The statistic is 2 * AUROC - 1.

    Half of the rows estimate the direction in which the mean has moved. The other half are projected onto that
    direction, and compared by a Mann-Whitney U test.
    """
    direction = new[::2].mean(axis=0) - baseline[::2].mean(axis=0)
    # The rounding makes identical questions tie.
    new_projected = (new[1::2] @ direction).round(6)
    baseline_projected = (baseline[1::2] @ direction).round(6)
    test = stats.mannwhitneyu(new_projected, baseline_projected, alternative="greater")
    auroc = test.statistic / (len(new_projected) * len(baseline_projected))
    detail = f"new questions can be told from earlier ones with an AUROC of {auroc:.2f}"
    return Shift(max(2 * auroc - 1, 0), np.nan_to_num(test.pvalue, nan=1), auroc >= MIN_AUROC, detail)


def score_shift(new: Floats, baseline: Floats) -> Shift:
    """Test whether a score's distribution has changed, by the two-sample Kolmogorov-Smirnov test."""
    test = stats.ks_2samp(new, baseline, method="asymp")
    detail = f"its mean went from {baseline.mean():.3g} to {new.mean():.3g} (KS distance {test.statistic:.2f})"
    return Shift(test.statistic, test.pvalue, test.statistic >= MIN_KS_DISTANCE, detail)


def accuracy_shift(new: Mask, baseline: Mask) -> Shift:
    """Test whether the share of right answers has changed, by Fisher's exact test."""
    change = float(new.mean() - baseline.mean())
    test = stats.fisher_exact([[correct.sum(), (~correct).sum()] for correct in (new, baseline)])
    detail = f"it went from {baseline.mean():.1%} to {new.mean():.1%}"
    return Shift(change, test.pvalue, abs(change) >= MIN_ACCURACY_CHANGE, detail)


def missing_shift(new: Mask, baseline: Mask) -> Shift:
    """Test whether more rows lack an input than before, by Fisher's exact test."""
    change = float(new.mean() - baseline.mean())
    test = stats.fisher_exact([[lacks.sum(), (~lacks).sum()] for lacks in (new, baseline)], alternative="greater")
    detail = (
        f"{new.mean():.0%} of the new rows lack it, against {baseline.mean():.0%} before. "
        "decisions.escalate_if_missing escalates rows without a score"
    )
    return Shift(max(change, 0), test.pvalue, change >= MIN_MISSING_CHANGE, detail)


def calibration_shift(probabilities: Floats, correct: Mask) -> Shift:
    """Test whether the probabilities are miscalibrated, by the Hosmer-Lemeshow test. The statistic is the ECE."""
    order = np.argsort(probabilities, stable=True)
    n_bins = max(min(BINS, len(order) // MIN_ROWS_PER_BIN), 1)
    bins = np.array_split(order, n_bins)
    expected = np.array([probabilities[rows].sum() for rows in bins])
    observed = np.array([correct[rows].sum() for rows in bins])
    # Each bin's variance is at least 1, because the chi-squared approximation fails for a nearly certain bin.
    row_variances = probabilities * (1 - probabilities)
    variances = np.array([max(row_variances[rows].sum(), 1) for rows in bins])
    chi_squared = ((observed - expected) ** 2 / variances).sum()
    p_value = stats.chi2.sf(chi_squared, n_bins)
    ece = values(probabilities, correct)["ece"]
    detail = (
        f"ECE {ece:.3f}: the champion expected {probabilities.mean():.1%} to be right, and {correct.mean():.1%} were"
    )
    return Shift(ece, p_value, ece >= MIN_ECE, detail)
