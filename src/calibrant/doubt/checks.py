"""Checks on training runs."""

import polars as pl

from calibrant.steps.checks.findings import Finding

COLLAPSED_SHARE = 0.95


def policy_not_collapsed(ppo_runs: pl.LazyFrame) -> Finding:
    """The policy in use states more than one confidence."""
    if ppo_runs.filter("in_use", pl.col("commonest_share") >= COLLAPSED_SHARE).collect().is_empty():
        return None
    return (
        "The trained policy has collapsed: it states one number for nearly all answers. "
        "Train for more epochs or on more labels, or raise doubt.entropy."
    )


def training_stable(ppo_steps: pl.LazyFrame) -> Finding:
    """The last run's reward stayed finite."""
    count = ppo_steps.filter(pl.col("run") == pl.col("run").max(), ~pl.col("reward").is_finite()).collect().height
    return f"The reward was not a number on {count:,} steps. Lower doubt.learning_rate." if count else None
