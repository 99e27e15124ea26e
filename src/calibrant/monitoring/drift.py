"""The rows of `drift`. It only reports: no fit or choice reads it, so it may use test rows too."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant._internal.hashing import uniform
from calibrant.calibration.rows import HELD, LABELLED, Mask, Rows
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.monitoring import shifts
from calibrant.monitoring.arrivals import last_night
from calibrant.monitoring.shifts import Shift
from calibrant.tables import ANSWER_KEY, DRIFT

FEWEST_ROWS, MOST_ROWS = 30, 5000
LABELS = "labels"
Places = NDArray[Any]


class Signal(NamedTuple):
    name: str
    nights: pl.Expr  # on which each row's value came; null where it has none
    test: Callable[[Places, Places], Shift]  # of new rows and earlier ones


def measure_drift(rows: Rows, arrivals: pl.DataFrame, earlier: pl.DataFrame, false_alarm_rate: float) -> pl.DataFrame:
    """`earlier` is the table as it stood. A night is measured once, and its rows never change."""
    night = last_night(arrivals)
    if night < 2 or night in earlier["night"]:
        return earlier
    ledger = rows.frame.select(*ANSWER_KEY, "group_id", pl.col(f"^{SCORE_PREFIX}.*$"))
    ledger = ledger.join(arrivals, on=ANSWER_KEY, how="left", maintain_order="left")
    ledger = ledger.with_row_index("place").sort(uniform(ledger["group_id"], "drift"), "place")
    signals = list(_signals(rows, ledger.sort("place")))
    found = [_measure(signal, ledger, earlier, false_alarm_rate / len(signals)) for signal in signals]
    lines = [{"night": night, "checked_at": datetime.now(UTC), **line} for line in (*found, _labels(arrivals, night))]
    return earlier.vstack(pl.DataFrame(lines, DRIFT.schema))


def _signals(rows: Rows, ledger: pl.DataFrame) -> Iterator[Signal]:
    def two_sample(test: Callable[[Any, Any], Shift], values: NDArray[Any]) -> Callable[[Places, Places], Shift]:
        return lambda new, before: test(values[new], values[before])

    # Corrections are no random sample of the labels, and held ones say nothing of the model.
    labelled = pl.when(LABELLED & ~HELD & ~pl.col("corrected")).then("label_night")
    correct: Mask = ledger["correct"].fill_null(False).to_numpy()
    probabilities = ledger["label_probability"].to_numpy()
    yield Signal("questions", pl.col("night"), two_sample(shifts.of_questions, rows.vectors))
    for name in (SCORE_PREFIX + method for method in rows.methods):
        scored = pl.when(pl.col(name).is_not_null()).then("night")
        yield Signal(name, scored, two_sample(shifts.of_score, rows.number(name)))
    yield Signal("accuracy", labelled, two_sample(shifts.of_accuracy, correct))
    foreseen = pl.when(pl.col("label_probability").is_not_null()).then(labelled)
    yield Signal("calibration", foreseen, lambda new, _: shifts.of_calibration(probabilities[new], correct[new]))


def _measure(signal: Signal, ledger: pl.DataFrame, earlier: pl.DataFrame, level: float) -> dict[str, Any]:
    """Rows gather until there are enough. They are compared with those since the last alarm: a change rings once."""

    def arrived(first: int, last: float) -> Places:
        rows = ledger.filter(signal.nights.is_between(first, last))
        return rows.filter(pl.col("group_id").is_first_distinct()).head(MOST_ROWS)["place"].to_numpy()

    measured = max(earlier.drop_nulls("statistic").filter(signal=signal.name)["night"], default=1)
    alarms = earlier.filter("alarm", pl.col("signal").is_in([LABELS, "calibration"]).not_())["night"]
    new = arrived(measured + 1, np.inf)
    # Where too few rows have come since an alarm, or they have all been replaced, the comparison reaches further back.
    spans = (arrived(start, measured) for start in [*alarms.unique().sort(descending=True), 1])
    before = next((span for span in spans if len(span) >= FEWEST_ROWS), new[:0])
    line = {"signal": signal.name, "n": len(new), "alarm": False}
    if len(new) < FEWEST_ROWS:
        return line | {"detail": f"{len(new)} new rows wait until there are {FEWEST_ROWS}"}
    if not len(before) and signal.name != "calibration":
        return line | {"detail": "there are too few earlier rows to compare with", "statistic": 0}
    shift = signal.test(new, before)
    return line | shift._asdict() | {"alarm": bool(shift.is_large and shift.p_value < level)}


def _labels(arrivals: pl.DataFrame, night: int) -> dict[str, Any]:
    new, held = arrivals.filter(LABELLED, label_night=night), arrivals.filter(held_since=night)
    return {
        "signal": LABELS,
        "statistic": min(held.height / max(new.height, 1), 1),
        "alarm": not held.is_empty(),
        "n": new.height,
        "detail": "; ".join(held["reason"].unique().sort()) or "no new label is held",
    }
