"""Keep a new calibrator usable by a service that was written for the champion's inputs."""

import polars as pl

from calibrant.calibration.inputs import Inputs
from calibrant.calibration.rows import MIN_LABELS, Rows
from calibrant.datasets.layout import FEATURE_PREFIX, SCORE_PREFIX

ESSENTIAL_FIELDS = ("question", "answer", "embedding")  # no calibrator can do without these, if it reads them
FIELD_COLUMNS = {name: f"recorded_{name}" for name in ("reply", "samples", "completion", "probabilities", "claims")}
HELD_FOR_INPUTS = "it needs new inputs"


def keep_contract(inputs: Inputs, champion: Inputs) -> Inputs:
    """Return a challenger's inputs, with those that the champion does not require made optional where they can be."""
    new = [field for field in _not_sent(inputs, champion) if field not in ESSENTIAL_FIELDS]
    return inputs.model_copy(update={"optional": new})


def inputs_that_break_contract(inputs: Inputs, champion: Inputs, training: Rows, settings_changed: bool) -> list[str]:
    """Return the new inputs that a challenger cannot do without, and that a person must therefore accept.

    A calibrator has learnt to do without an input if enough of its training rows lack it. If a person changed the
    settings, they chose its inputs, and only the essential ones count.
    """
    breaking = []
    for field in _not_sent(inputs, champion):
        is_unlearnt = field not in champion.optional and _rows_lacking(field, training) < MIN_LABELS
        if field in ESSENTIAL_FIELDS or (is_unlearnt and not settings_changed):
            breaking.append(field)
    return breaking


def _not_sent(inputs: Inputs, champion: Inputs) -> list[str]:
    sent = set(champion.required)
    if "completion" in sent:
        sent |= {"answer", "reply"}
    return [field for field in inputs.all_fields if field not in sent]


def _rows_lacking(field: str, training: Rows) -> int:
    if field.startswith(FEATURE_PREFIX):
        return training.text(field).null_count()
    column = FIELD_COLUMNS.get(field, field)
    if field.startswith(SCORE_PREFIX) and column not in training.frame:
        column = "hidden"  # the probe's
    return int(training.frame.select(pl.col(column).null_count()).item())
