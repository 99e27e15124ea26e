"""Checks on the calibrator's figures on test rows."""

import polars as pl

from calibrant.metrics.accuracy import MIN_LABELS
from calibrant.metrics.headlines import NO_SIGNAL, has_no_signal
from calibrant.steps.checks.findings import Finding

MIN_SLICE_ROWS = 30
SLICE_TOLERANCE = 0.03  # among many slices, one is likely to exceed its ECE floor by a little


def signal_found(metrics: pl.LazyFrame) -> Finding:
    """The calibrator tells right answers from wrong ones better than chance."""
    return NO_SIGNAL if has_no_signal(metrics.collect()) else None


def calibration_helps(metrics: pl.LazyFrame) -> Finding:
    """No raw score has a clearly better Brier score than the calibrator."""
    overall = metrics.filter(pl.col("slice").is_null(), split="test").collect()
    brier = overall.filter(metric="brier").drop_nulls("low")
    calibrated = brier.filter(method="calibrated")
    if calibrated.is_empty():
        return None
    # Only the rows of hedging have this metric. A user's own score may have any name.
    of_hedging = overall.filter(metric="generalised_ece")
    raw = brier.remove(method="published").join(of_hedging, on="method", how="anti")
    better = raw.filter(pl.col("high") < calibrated["low"][0])
    if better.is_empty():
        return None
    return f"The raw score {better['method'][0]} has a better test Brier score than the calibrator."


def labels_are_random(accuracy: pl.LazyFrame) -> Finding:
    """The labels are a random sample of the rows, as far as the scores can tell."""
    overall = accuracy.filter(pl.col("slice").is_null(), pl.col("week").is_null())
    doubted = overall.filter(pl.col("random_labels") >= MIN_LABELS).drop_nulls("reason").collect()
    return f"The accuracy cannot be estimated: {doubted['reason'][0]}." if doubted.height else None


def slices_calibrated(metrics: pl.LazyFrame) -> Finding:
    """No slice is clearly miscalibrated."""
    rows = metrics.filter(pl.col("n") >= MIN_SLICE_ROWS, method="calibrated", split="test").drop_nulls("slice")
    floors = rows.filter(metric="ece_floor").select("slice", floor="high")
    bad = rows.filter(metric="ece").join(floors, on="slice").filter(pl.col("value") > pl.col("floor") + SLICE_TOLERANCE)
    named = [f"{name} (ECE {ece:.0%})" for name, ece in bad.sort("slice").select("slice", "value").collect().rows()]
    return f"The probabilities are off by more than chance explains in {', '.join(named)}." if named else None
