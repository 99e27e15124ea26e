"""Helpers that put a check's finding into words, and keep a check of a large table quick."""

from collections.abc import Callable
from functools import wraps

import polars as pl

from calibrant.store.warehouse import Query
from calibrant.tables.frames import commonest

MAX_NULL_SHARE = 0.2
MAX_REASONS_NAMED = 3
Finding = str | None  # the problem that a check found, if any
TableCheck = Callable[[pl.LazyFrame], Finding]
SUMMARIES: dict[TableCheck, tuple[Query, TableCheck]] = {}  # for a check of a table: its query, and its check of those


def of_summaries(query: Query) -> Callable[[TableCheck], TableCheck]:
    """Make a check of a table from one of the query's results on each part. A night then reads no unchanged part."""

    def declare(check_summaries: TableCheck) -> TableCheck:
        @wraps(check_summaries)
        def check(table: pl.LazyFrame) -> Finding:
            return check_summaries(query(table))

        SUMMARIES[check] = query, check_summaries
        return check

    return declare


def commonest_reason(rows: pl.DataFrame) -> str:
    return str(rows["reason"].mode().sort()[0]).rstrip(".")


def list_reasons(rows: pl.DataFrame) -> str:
    """Return the rows' only reason, or the commonest few with their counts."""
    counts = commonest(rows["reason"].str.strip_chars_end("."))
    if counts.height == 1:
        return str(counts["value"][0])
    listed = [f"{reason} ({count:,})" for reason, count in counts.head(MAX_REASONS_NAMED).rows()]
    if others := counts["count"][MAX_REASONS_NAMED:].sum():
        listed.append(f"other reasons ({others:,})")
    return "; ".join(listed)
