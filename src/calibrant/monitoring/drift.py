"""Compute the table `drift`: whether new rows differ from earlier ones in questions, scores, accuracy or calibration.

It only reports. No fit or choice reads it, so it may use test rows too.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.calibration.rows import Mask, Rows
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.audit import LABELLED
from calibrant.monitoring import shifts
from calibrant.monitoring.arrivals import PRESENT, last_night
from calibrant.monitoring.shifts import Shift
from calibrant.tables import ANSWER_KEY, DRIFT
from calibrant.tables.frames import join_by_answer

# On each side of a comparison.
MIN_ROWS = 30
MAX_ROWS = 5000
LABELS = "labels"
CALIBRATION = "calibration"
SCORES = pl.col(f"^{SCORE_PREFIX}.*$")
READ = ("night", "correct", "label_night", "corrected", "label_probability", "measured")  # of `arrivals`

Indices = NDArray[Any]  # of rows
LoadVectors = Callable[[pl.Series], NDArray[np.float32]]  # by the examples' ids
ShiftTest = Callable[[Indices, Indices], Shift]  # compares new rows with earlier ones


class Monitor(NamedTuple):
    """One quantity that is watched for drift."""

    name: str  # its `signal` in the table
    night: pl.Expr  # the night on which each row's value arrived, or null if the row has none
    test: ShiftTest


def measure_drift(
    rows: Rows,
    vectors_of: LoadVectors,
    arrivals: pl.DataFrame,
    earlier: pl.DataFrame,
    false_alarm_rate: float,
    watched: Sequence[str] = (),
) -> pl.DataFrame:
    """Return the table `drift`, which is `earlier` with the last night's results appended.

    A night is measured only once, and its results never change. `watched` names the scores and features
    that the champion reads, which must keep arriving. Only the vectors of the rows that are compared are loaded.
    """
    night = last_night(arrivals)
    if night < 2 or night in earlier["night"]:
        return earlier
    frame = rows.frame.select(*ANSWER_KEY, "system", "drift_place", SCORES, group=pl.col("group_id").hash())
    frame = join_by_answer(frame, arrivals.filter(PRESENT).select(*ANSWER_KEY, *READ)).with_row_index("index")
    monitors = [*_monitors(rows, vectors_of, frame), *_missing_input_monitors(rows, watched)]
    # So that its first rows are a random sample.
    shuffled = frame.drop(*ANSWER_KEY, "system").sort("drift_place", maintain_order=True)
    significance_level = false_alarm_rate / len(monitors)  # Bonferroni's correction
    results = [_run_monitor(monitor, shuffled, earlier, significance_level) for monitor in monitors]
    results.append(_report_held_labels(arrivals, night))
    results += _report_new_systems(frame, night)
    new_rows = [{"night": night, "checked_at": datetime.now(UTC), **result} for result in results]
    return earlier.vstack(pl.DataFrame(new_rows, DRIFT.schema))


def _monitors(rows: Rows, vectors_of: LoadVectors, frame: pl.DataFrame) -> Iterator[Monitor]:
    """Yield the monitors for these rows. `frame` has their columns from `arrivals`, in the same order."""
    # Corrections and feedback are not a random sample of the labels, and held labels say nothing about the model.
    label_night = pl.when(LABELLED & pl.col("measured") & ~pl.col("corrected")).then("label_night")
    correct: Mask = frame["correct"].fill_null(False).to_numpy()
    probabilities = frame["label_probability"].to_numpy()

    def two_sample(test: Callable[[Any, Any], Shift], values: NDArray[Any]) -> ShiftTest:
        return lambda new, baseline: test(values[new], values[baseline])

    def question_test(new: Indices, baseline: Indices) -> Shift:
        vectors = vectors_of(frame["example_id"].gather(np.concat([new, baseline])))
        return shifts.question_shift(vectors[: len(new)], vectors[len(new) :])

    def calibration_test(new: Indices, _baseline: Indices) -> Shift:
        return shifts.calibration_shift(probabilities[new], correct[new])

    yield Monitor("questions", pl.col("night"), question_test)
    for method in rows.methods:
        name = SCORE_PREFIX + method
        score_night = pl.when(pl.col(name).is_not_null()).then("night")
        yield Monitor(name, score_night, two_sample(shifts.score_shift, rows.number(name)))
    yield Monitor("accuracy", label_night, two_sample(shifts.accuracy_shift, correct))
    predicted_label_night = pl.when(pl.col("label_probability").is_not_null()).then(label_night)
    yield Monitor(CALIBRATION, predicted_label_night, calibration_test)


def _missing_input_monitors(rows: Rows, watched: Sequence[str]) -> Iterator[Monitor]:
    """Yield a monitor for each of the watched inputs that any row lacks."""
    for name in watched:
        lacks = np.isnan(rows.number(name)) if name.startswith(SCORE_PREFIX) else rows.text(name).is_null().to_numpy()
        if lacks.any():
            yield Monitor(f"missing_{name}", pl.col("night"), partial(_test_missing, lacks))


def _test_missing(lacks: Mask, new: Indices, baseline: Indices) -> Shift:
    return shifts.missing_shift(lacks[new], lacks[baseline])


def _run_monitor(
    monitor: Monitor, frame: pl.DataFrame, earlier: pl.DataFrame, significance_level: float
) -> dict[str, Any]:
    """Test the rows that arrived since this monitor's last test, and return its line of `drift`.

    New rows accumulate over nights until there are enough to test.
    """
    tested_nights = earlier.drop_nulls("statistic").filter(signal=monitor.name)["night"]
    if monitor.name.startswith("missing_"):  # until its first test, no row lacked the input
        tested_nights = earlier.drop_nulls("statistic").filter(pl.col("signal").is_in([monitor.name, "questions"]))[
            "night"
        ]
    last_tested = max(tested_nights, default=1)
    new = _arrived_between(monitor, frame, last_tested + 1, np.inf)
    result = {"signal": monitor.name, "n": len(new), "alarm": False}
    if len(new) < MIN_ROWS:
        return result | {"detail": f"{len(new)} new rows wait until there are {MIN_ROWS}"}
    baseline = _baseline_rows(monitor, frame, earlier, last_tested)
    if not len(baseline) and monitor.name != CALIBRATION:  # calibration is tested on the new rows alone
        return result | {"detail": "there are too few earlier rows to compare with", "statistic": 0}
    shift = monitor.test(new, baseline)
    return result | shift._asdict() | {"alarm": bool(shift.is_large and shift.p_value < significance_level)}


def _baseline_rows(monitor: Monitor, frame: pl.DataFrame, earlier: pl.DataFrame, last_tested: int) -> Indices:
    """Return the earlier rows to compare with, or none if there are too few.

    The baseline starts at the last alarm about the data, so that a lasting change raises only one alarm. If too few
    rows have arrived since then, or they have been replaced, it starts at the alarm before that, and so on.
    """
    alarm_nights = earlier.filter("alarm", ~pl.col("signal").is_in([LABELS, CALIBRATION]))["night"]
    for first_night in [*alarm_nights.unique().sort(descending=True), 1]:
        baseline = _arrived_between(monitor, frame, first_night, last_tested)
        if len(baseline) >= MIN_ROWS:
            return baseline
    return np.empty(0, int)


def _arrived_between(monitor: Monitor, frame: pl.DataFrame, first_night: int, final_night: float) -> Indices:
    """Return the rows whose value arrived on these nights, with one from each group so that they are independent."""
    arrived = frame.lazy().filter(monitor.night.is_between(first_night, final_night)).select("group", "index").collect()
    return arrived.filter(pl.col("group").is_first_distinct()).head(MAX_ROWS)["index"].to_numpy()


def _report_new_systems(frame: pl.DataFrame, night: int) -> list[dict[str, Any]]:
    """Return a line of `drift` if some of tonight's rows are from a system that no earlier row is from."""
    frame = frame.select("night", "system")
    earlier_systems = frame.filter(pl.col("night") < night)["system"].unique()
    new = frame.filter(pl.col("night") == night, ~pl.col("system").is_in(earlier_systems.drop_nulls().implode()))
    if new.is_empty() or not earlier_systems.count():
        return []
    names = ", ".join(new["system"].unique().sort().head(3))
    detail = f"{new.height:,} answers are from the new system {names}. Label some of them"
    share = new.height / frame.filter(night=night).height
    return [{"signal": "system", "statistic": share, "alarm": True, "n": new.height, "detail": detail}]


def _report_held_labels(arrivals: pl.DataFrame, night: int) -> dict[str, Any]:
    """Return the line of `drift` that gives the share of tonight's labels that were held."""
    new = arrivals.filter(LABELLED, label_night=night)
    held = arrivals.filter(held_since=night)
    return {
        "signal": LABELS,
        "statistic": min(held.height / max(new.height, 1), 1),
        "alarm": not held.is_empty(),
        "n": new.height,
        "detail": "; ".join(held["reason"].unique().sort()) or "no new label is held",
    }
