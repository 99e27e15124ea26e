"""Checks on second opinions."""

import polars as pl

from calibrant.config.cascades import CHOSEN
from calibrant.steps.checks.findings import MAX_NULL_SHARE, Finding, commonest_reason
from calibrant.steps.headlines import describe_overrun, reported_cascades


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


def target_kept(cascades: pl.LazyFrame) -> Finding:
    """No cascade loses more accuracy than it is allowed, or is over its budget."""
    chosen = reported_cascades(cascades.drop("asked", "frontier").collect()).filter(policy=CHOSEN)
    names = [row["cascade_name"] for row in chosen.iter_rows(named=True) if describe_overrun(row)]
    return f"These cascades miss their target: {', '.join(names)}." if names else None
