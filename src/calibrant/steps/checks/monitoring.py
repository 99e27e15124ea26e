"""Findings of the nightly job: held labels, drift and a stale champion."""

from collections.abc import Callable

import polars as pl

from calibrant.steps.checks.findings import Finding


def stale_champion(calibrators: pl.LazyFrame) -> Finding:
    stale = calibrators.filter(status="champion").drop_nulls("stale").collect()
    return f"The champion is stale: {stale['stale'][0]} since it was fitted." if stale.height else None


def held_labels(arrivals: pl.LazyFrame) -> Finding:
    batches = arrivals.select("held_since", "reason").drop_nulls().unique().sort("held_since", "reason").collect()
    lines = [f"Held out of fits since night {night}: {reason}." for night, reason in batches.rows()]
    return "\n".join([*lines, "Correct them, or accept them with `calibrant promote`."]) if lines else None


def drifted(signals: str) -> Callable[[pl.LazyFrame], Finding]:
    def problem(drift: pl.LazyFrame) -> Finding:
        latest = drift.filter(
            "alarm", pl.col("night") == pl.col("night").max(), pl.col("signal").str.starts_with(signals)
        )
        return "\n".join(alarms_in(latest.collect())) or None

    return problem


def alarms_in(drift: pl.DataFrame) -> list[str]:
    rows = drift.filter("alarm").select("night", "signal", "detail").rows()
    return [f"Alarm on night {night}, {signal}: {detail}." for night, signal, detail in rows]
