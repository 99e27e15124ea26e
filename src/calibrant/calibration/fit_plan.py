"""What a fit is given: its rows and its settings."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from calibrant.calibration.calibrator import CrossValidatedModel
from calibrant.calibration.folds import Folds
from calibrant.calibration.inputs import Inputs
from calibrant.calibration.rows import Rows
from calibrant.config import Calibration, Decisions

LABELS_TO_RANK_IN = 60


class FitPlan(NamedTuple):
    """The settings of one fit."""

    calibration: Calibration
    decisions: Decisions
    seed: int
    trained_methods: Sequence[str]
    costly_methods: Mapping[str, Sequence[str]]  # by the call or recorded score that gives them
    people_only: bool
    holdout_only: bool  # whether thresholds are certified without the training rows

    @property
    def is_published(self) -> bool:
        return self.calibration.recipe != "blend"


class FitRows(NamedTuple):
    """The rows of one fit."""

    training: Rows  # none, if they are too few for probabilities
    holdout: Rows
    traffic: Rows  # a sample of the answers, labelled or not. Its labels are not read
    partly_labelled: Rows | None = None  # training answers that have no label, though some of their claims do


class FitJob(NamedTuple):
    """All that one fit is given."""

    inputs: Inputs
    rows: FitRows
    plan: FitPlan
    folds: Folds  # of the training rows


# Fits the blend, and any stages so far, on the training rows and the rows to rank scores in, as they are given.
FitRest = Callable[[Rows, Rows], CrossValidatedModel]


def ranks_in_traffic(training: Rows) -> bool:
    """Whether the labelled rows are too few to show how scores are spread. If not, a fit reads no other row."""
    return len(training) < LABELS_TO_RANK_IN
