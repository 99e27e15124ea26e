"""Checks on the claims of long answers and records."""

import polars as pl

from calibrant.steps.checks.findings import Finding, list_reasons


def claims_read(claim_signals: pl.LazyFrame) -> Finding:
    """Every claim could be split off, placed and judged."""
    has_problem = pl.col("reason").is_not_null() & (pl.col("field").is_null() | pl.col("correct").is_null())
    rows = claim_signals.filter(has_problem).select("reason").collect()
    return f"{rows.height:,} claims have a gap: {list_reasons(rows)}. See claims.reason." if rows.height else None
