"""The promotion gate: a paired comparison of the challenger's log loss with the champion's."""

from typing import NamedTuple

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.classifiers import Floats, log_losses, logit
from calibrant.calibration.rows import Mask, Rows
from calibrant.metrics.intervals import mean_with_interval


class Comparison(NamedTuple):
    """The challenger's mean log loss minus the champion's, with its confidence interval. Lower is better."""

    rows: int
    loss_change: float
    loss_change_low: float
    loss_change_high: float

    def is_worse(self, tolerance: float) -> bool:
        """Return whether the challenger is significantly worse, or worse by more than the tolerance.

        There is a tolerance because out-of-fold predictions come from fits on a fifth fewer rows than the final one.
        """
        return self.loss_change_low > 0 or self.loss_change > tolerance

    def __str__(self) -> str:
        interval = f"{self.loss_change_low:+.3f} to {self.loss_change_high:+.3f}"
        return f"log loss {self.loss_change:+.3f} ({interval}) on {self.rows:,} rows"


def compare(champion: CalibratorVersion, challenger: Floats, training: Rows, used: Mask, seed: int) -> Comparison:
    """Compare the two on the `used` rows. `challenger` has an out-of-fold probability for every training row."""
    rows = training.where(used)
    challenger_losses = log_losses(logit(challenger[used]), rows.correct)
    champion_losses = log_losses(logit(champion.held_out_probabilities(rows)), rows.correct)
    groups = rows.frame["group_id"].to_numpy()
    mean, low, high = mean_with_interval(challenger_losses - champion_losses, groups, rows.fit_weights, seed)
    return Comparison(len(rows), mean, low, high)
