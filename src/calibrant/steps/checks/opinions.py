"""Checks on second opinions."""

import polars as pl

from calibrant.steps.checks.findings import MAX_NULL_SHARE, Finding, commonest_reason


def opinions_found(opinions: pl.LazyFrame) -> Finding:
    """Each second opinion gives an answer at least four times in five."""
    is_null = pl.col("answer").is_null()
    lacking = (
        opinions.filter(is_null.mean().over("opinion") > MAX_NULL_SHARE, is_null).select("opinion", "reason").collect()
    )
    lines = [
        f"The second opinion {name} gives no answer to {rows.height:,} questions: {commonest_reason(rows)}."
        for (name,), rows in sorted(lacking.partition_by("opinion", as_dict=True).items())
    ]
    return "\n".join(lines) or None
