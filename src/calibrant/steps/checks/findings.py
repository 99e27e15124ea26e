"""Helpers that put a check's finding into words."""

import polars as pl

MAX_NULL_SHARE = 0.2
MAX_REASONS_NAMED = 3
Finding = str | None  # the problem that a check found, if any


def commonest_reason(rows: pl.DataFrame) -> str:
    return str(rows["reason"].mode().sort()[0]).rstrip(".")


def list_reasons(rows: pl.DataFrame) -> str:
    """Return the rows' only reason, or the commonest few with their counts."""
    counts = rows["reason"].str.strip_chars_end(".").value_counts().sort("count", "reason", descending=[True, False])
    if counts.height == 1:
        return str(counts["reason"][0])
    listed = [f"{reason} ({count:,})" for reason, count in counts.head(MAX_REASONS_NAMED).rows()]
    if others := counts["count"][MAX_REASONS_NAMED:].sum():
        listed.append(f"other reasons ({others:,})")
    return "; ".join(listed)
