"""The promotion gate: the champion's predictions against the challenger's out-of-fold ones, row by row."""

from typing import NamedTuple

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.classifiers import Floats, logit, losses
from calibrant.calibration.rows import Mask, Rows
from calibrant.metrics.intervals import mean_with_interval


class Comparison(NamedTuple):
    rows: int
    loss_change: float
    loss_change_low: float
    loss_change_high: float

    def is_worse(self, tolerance: float) -> bool:
        """Out of fold, a challenger has a fifth fewer rows than it will serve with, hence the tolerance."""
        return self.loss_change_low > 0 or self.loss_change > tolerance

    def __str__(self) -> str:
        interval = f"{self.loss_change_low:+.3f} to {self.loss_change_high:+.3f}"
        return f"log loss {self.loss_change:+.3f} ({interval}) on {self.rows:,} rows"


def compare(champion: CalibratorVersion, challenger: Floats, training: Rows, used: Mask, seed: int) -> Comparison:
    """`challenger` has an out-of-fold probability for each training row."""
    rows = training.where(used)
    changes = losses(logit(challenger[used]), rows.correct) - losses(
        logit(champion.held_out_probabilities(rows)), rows.correct
    )
    return Comparison(len(rows), *mean_with_interval(changes, rows.frame["group_id"].to_numpy(), rows.weights, seed))
