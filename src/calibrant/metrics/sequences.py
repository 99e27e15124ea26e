"""An error rate that is looked at again and again: an interval and a test that hold at every look at once.

Both rest on Ville's inequality: a fair bet's wealth ever reaches 1 / alpha with a chance of at most alpha.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, xlog1py, xlogy

from calibrant.metrics.formulas import Floats

HALVINGS = 30
# The test bets that the error has doubled. It stakes a share on that having been so from the first label. It spreads
# the rest over all later starts, half of it over the first HORIZON labels.
FIRST_STAKE, HORIZON = 0.1, 1000


def confidence_sequence(wrong: Floats, n: Floats, alpha: float = 0.05) -> tuple[Floats, Floats]:
    """Return the ends of the interval after each count of labels, by Robbins's mixture with Jeffreys's prior."""
    floor = betaln(wrong + 0.5, n - wrong + 0.5) - betaln(0.5, 0.5) + np.log(alpha)

    def end_towards(limit: float) -> Floats:
        inside, outside = wrong / np.maximum(n, 1), np.full(len(n), limit)
        for _ in range(HALVINGS):
            middle = (inside + outside) / 2
            is_inside = xlogy(wrong, middle) + xlog1py(n - wrong, -middle) > floor
            inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
        return outside

    return end_towards(0.0), end_towards(1.0)


def find_breach(is_wrong: NDArray[np.bool_], target: float, alpha: float) -> tuple[int, int] | None:
    """Return the label from which the error seems to be above the target, and the first that shows it, if any does.

    A long good past does not hide a bad present, as it would from an interval for all the labels. This is the
    Shiryaev-Roberts statistic, with weights that make it a fair bet.
    """
    doubled = min(2 * target, (1 + target) / 2)
    gains = np.where(is_wrong, np.log(doubled / target), np.log1p(-doubled) - np.log1p(-target))
    before, starts = np.cumsum(gains) - gains, np.arange(len(gains))
    stakes = (1 - FIRST_STAKE) * HORIZON / ((HORIZON + starts) * (HORIZON + starts + 1.0)) + FIRST_STAKE * (starts == 0)
    log_wealth = before + gains + np.logaddexp.accumulate(np.log(stakes) - before)
    if not len(shown := np.flatnonzero(log_wealth >= -np.log(alpha))):
        return None
    return int(before[: shown[0] + 1].argmin()), int(shown[0])
