"""The slices of the traffic in which a target error is kept, or watched. One is named like `category=law`."""

import polars as pl

from calibrant.answers.extraction import canonical_labels
from calibrant.calibration.rows import Rows
from calibrant.datasets.sheet import plain

NO_VALUE = "(none)"


def slice_by(rows: Rows, column: str) -> pl.Series:
    """Return each row's slice by `category`, `task`, `answer` or a kept column."""
    name = plain(column)
    if name == "answer":
        values = canonical_labels(rows.frame, "answer")
    else:
        values = rows.frame[name] if name in ("category", "task") else rows.frame["kept"].map.get(name)
    return (f"{name}=" + values.fill_null(NO_VALUE)).alias("slice")


def watched_columns(rows: Rows) -> list[str]:
    """Return the columns that cut these rows into several slices."""
    kept = rows.frame["kept"].map.keys().explode().drop_nulls().unique().sort()
    return [name for name in dict.fromkeys(("category", "task", *kept)) if slice_by(rows, name).n_unique() > 1]
