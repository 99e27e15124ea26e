"""The rows that a fit may use, and how much each counts."""

from typing import NamedTuple

import polars as pl

from calibrant.calibration.rows import HOLDOUT, TRAINING, Mask, Rows
from calibrant.config import Recency
from calibrant.tables import ANSWER_KEY

STAMP = pl.col("timestamp")
MOST_HALF_LIVES = 20  # so that no weight becomes 0


class UsableRows(NamedTuple):
    training: Rows
    holdout: Rows


def usable_rows(rows: Rows, held: pl.DataFrame, recency: Recency) -> UsableRows:
    """The labelled rows within the window, weighted by age. `held` has the keys of those to leave out."""
    rows = rows.where(rows.frame.select(TRAINING | HOLDOUT).to_series().to_numpy() & ~has_key_in(rows, held))
    if recency.half_life_days:
        halved = 0.5 ** (_age() / recency.half_life_days).clip(0, MOST_HALF_LIVES)
        rows = Rows(rows.frame.with_columns(weight=pl.col("weight").fill_null(1) * halved), rows.vectors)
    if recency.window_days:
        rows = rows.where(_age() < recency.window_days)
    return UsableRows(rows.where(TRAINING), rows.where(HOLDOUT))


def has_key_in(rows: Rows, keys: pl.DataFrame) -> Mask:
    marked = keys.select(*ANSWER_KEY, marked=True)
    found = rows.frame.select(ANSWER_KEY).join(marked, on=ANSWER_KEY, how="left", maintain_order="left")
    return found["marked"].is_not_null().to_numpy()


def missing_timestamps_note(rows: Rows, recency: Recency) -> str | None:
    """What to say of rows that `recency` cannot place."""
    stamps = rows.frame.filter(TRAINING)["timestamp"]
    if recency == Recency() or not stamps.has_nulls():
        return None
    if not stamps.count():
        return "recency has no effect, since no labelled row has a timestamp."
    return f"{stamps.null_count():,} labelled training rows have no timestamp, and count as the oldest."


def _age() -> pl.Expr:
    """In days before the newest row, not before today, so that a night without rows changes nothing."""
    return (STAMP.max() - STAMP.fill_null(STAMP.min())).dt.total_days(fractional=True).fill_null(0)
