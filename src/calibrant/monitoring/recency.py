"""Select the rows that a fit may use, and weight them by their age."""

from typing import NamedTuple

import polars as pl

from calibrant.calibration.rows import HOLDOUT, TRAINING, Mask, Rows
from calibrant.config import Recency
from calibrant.tables import ANSWER_KEY

MAX_HALF_LIVES = 20  # an older row decays no further, so that no weight becomes 0


class UsableRows(NamedTuple):
    training: Rows
    holdout: Rows


def usable_rows(rows: Rows, held: pl.DataFrame, recency: Recency) -> UsableRows:
    """Return the labelled rows within the recency window, weighted by age. `held` has the keys of rows to leave out."""
    is_training_or_holdout = rows.frame.select(TRAINING | HOLDOUT).to_series().to_numpy()
    rows = rows.where(is_training_or_holdout & ~has_key_in(rows, held))
    if recency.half_life_days:
        half_lives = (_age_in_days() / recency.half_life_days).clip(0, MAX_HALF_LIVES)
        decayed_weight = pl.col("weight").fill_null(1) * 0.5**half_lives
        rows = Rows(rows.frame.with_columns(weight=decayed_weight), rows.vectors)
    if recency.window_days:
        rows = rows.where(_age_in_days() < recency.window_days)
    return UsableRows(rows.where(TRAINING), rows.where(HOLDOUT))


def has_key_in(rows: Rows, keys: pl.DataFrame) -> Mask:
    """Return a mask of the rows whose answer key occurs in `keys`."""
    marked = keys.select(*ANSWER_KEY, marked=True)
    joined = rows.frame.select(ANSWER_KEY).join(marked, on=ANSWER_KEY, how="left", maintain_order="left")
    return joined["marked"].is_not_null().to_numpy()


def missing_timestamps_note(rows: Rows, recency: Recency) -> str | None:
    """Return a note for the user if `recency` is set and some training rows have no timestamp, and else None."""
    timestamps = rows.frame.filter(TRAINING)["timestamp"]
    if recency == Recency() or not timestamps.has_nulls():
        return None
    if not timestamps.count():
        return "recency has no effect, since no labelled row has a timestamp."
    return f"{timestamps.null_count():,} labelled training rows have no timestamp, and count as the oldest."


def _age_in_days() -> pl.Expr:
    """Return each row's age. It counts from the newest row, not from today, so a day without rows changes nothing."""
    timestamp = pl.col("timestamp")
    age = timestamp.max() - timestamp.fill_null(timestamp.min())
    return age.dt.total_days(fractional=True).fill_null(0)
