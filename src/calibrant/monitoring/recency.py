"""Select the rows that a fit may use, and weight them by their age."""

import math
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from calibrant.calibration.rows import HOLDOUT, TRAINING, Mask, Rows
from calibrant.config import Recency
from calibrant.tables import ANSWER_KEY, TIME

MAX_STRAY_ROWS = 5
STRAY_HALF_LIVES = 5
MAX_HALF_LIVES = 20  # an older row decays no further, so that no weight becomes 0


class UsableRows(NamedTuple):
    training: Rows
    holdout: Rows


def usable_rows(rows: Rows, held: pl.DataFrame, recency: Recency) -> UsableRows:
    """Return the labelled rows within the recency window, weighted by age. `held` has the keys of rows to leave out."""
    is_training_or_holdout = rows.frame.select(TRAINING | HOLDOUT).to_series().to_numpy()
    rows = rows.where(is_training_or_holdout & ~has_key_in(rows, held))
    if recency == Recency():
        return UsableRows(rows.where(TRAINING), rows.where(HOLDOUT))
    age = _age_in_days(rows.frame["timestamp"], recency)
    if recency.half_life_days:
        half_lives = (age / recency.half_life_days).clip(0, MAX_HALF_LIVES)
        decayed_weight = pl.col("weight").fill_null(1) * 0.5**half_lives
        rows = Rows(rows.frame.with_columns(weight=decayed_weight), rows.vectors)
    if recency.window_days:
        rows = rows.where(age < recency.window_days)
    return UsableRows(rows.where(TRAINING), rows.where(HOLDOUT))


def within_window(rows: Rows, recency: Recency) -> pl.DataFrame:
    """Return the frame of those rows, labelled or not, that are recent enough to count."""
    days = recency.window_days or STRAY_HALF_LIVES * (recency.half_life_days or 0)
    return rows.frame.filter(_age_in_days(rows.frame["timestamp"], recency) < days) if days else rows.frame


def has_key_in(rows: Rows, keys: pl.DataFrame) -> Mask:
    """Return a mask of the rows whose answer key occurs in `keys`."""
    marked = keys.select(*ANSWER_KEY, marked=True)
    joined = rows.frame.select(ANSWER_KEY).join(marked, on=ANSWER_KEY, how="left", maintain_order="left")
    return joined["marked"].is_not_null().to_numpy()


def timestamps_note(rows: Rows, recency: Recency) -> str | None:
    """Return a note for the user if `recency` is set and some training rows have no timestamp, or a stray one."""
    labelled = rows.frame.filter(TRAINING | HOLDOUT)
    if recency == Recency() or labelled.is_empty():
        return None
    if not labelled["timestamp"].count():
        return "recency has no effect, since no labelled row has a timestamp."
    notes = []
    if undated := labelled.filter(TRAINING)["timestamp"].null_count():
        notes.append(f"{undated:,} labelled training rows have no timestamp, and count as the oldest.")
    strays = labelled.filter(pl.col("timestamp") > _newest(labelled["timestamp"], recency))
    if strays.height:
        named = ", ".join(
            f"{id_} in {file} ({time:%Y-%m-%d})" for id_, file, time in strays["example_id", "file", "timestamp"].rows()
        )
        notes.append(f"Ages are not counted from these rows, which are dated long after all the others: {named}.")
    return " ".join(notes) or None


def _age_in_days(timestamps: pl.Series, recency: Recency) -> pl.Expr:
    """Return each row's age. It counts from the newest row, not from today, so a day without rows changes nothing."""
    timestamp = pl.col("timestamp")
    age = pl.lit(_newest(timestamps, recency), TIME) - timestamp.fill_null(timestamp.min())
    return age.dt.total_days(fractional=True).fill_null(0).clip(lower_bound=0)


def _newest(timestamps: pl.Series, recency: Recency) -> datetime | None:
    """Return the newest timestamp, passing over a few so late that all the other rows would stop counting."""
    latest: list[datetime] = timestamps.drop_nulls().top_k(MAX_STRAY_ROWS + 1).sort().to_list()
    horizon = min(recency.window_days or math.inf, (recency.half_life_days or math.inf) * STRAY_HALF_LIVES)
    for earlier, later in pairwise(latest):
        if (later - earlier) / timedelta(days=1) > horizon:
            return earlier
    return latest[-1] if latest else None
