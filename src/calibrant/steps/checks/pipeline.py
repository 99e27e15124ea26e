"""Findings on the way from files to metrics."""

from collections.abc import Callable

import polars as pl

from calibrant.engines.protocol import FAILURES
from calibrant.steps.checks.findings import Finding, commonest, reasons

FEWEST_IN_SLICE, SLICE_SLACK = 30, 0.03  # of many slices, one is apt to pass its floor by a little


def straddling_groups(examples: pl.LazyFrame) -> Finding:
    count = examples.group_by("group_id").agg(pl.col("split").n_unique()).filter(pl.col("split") > 1).collect().height
    return f"{count:,} groups have rows in more than one split, which flatters the figures." if count else None


def failed_calls(generations: pl.LazyFrame) -> Finding:
    failed = (
        generations.filter(pl.col("status").is_in(FAILURES), pl.col("prompt").is_not_null()).select("reason").collect()
    )
    if failed.is_empty():
        return None
    return f"{failed.height:,} calls failed ({commonest(failed)}). `calibrant run --retry-failed` tries them again."


def dropped_parameters(generations: pl.LazyFrame) -> Finding:
    names = generations.select(pl.col("dropped").explode().drop_nulls().unique().sort()).collect()["dropped"]
    return f"The server refuses {' and '.join(names)}, so calls went without." if len(names) else None


def missing_answers(answers: pl.LazyFrame) -> Finding:
    rows = answers.select("status", "reason").collect()
    missing = rows.filter(pl.col("status") != "ok")
    return (
        f"{missing.height:,} of {rows.height:,} questions got no answer: {reasons(missing)}."
        if missing.height
        else None
    )


def unjudged(answers: pl.LazyFrame) -> Finding:
    rows = answers.filter(pl.col("correct").is_null(), pl.col("reason").is_not_null(), status="ok").collect()
    if rows.is_empty():
        return None
    return f"{rows.height:,} answers could not be judged: {reasons(rows)}. The view `failures` lists them."


def no_champion(calibrators: pl.LazyFrame) -> Finding:
    return "There is no calibrator yet." if calibrators.filter(status="champion").collect().is_empty() else None


def worse_than_raw(metrics: pl.LazyFrame) -> Finding:
    brier = metrics.filter(pl.col("slice").is_null(), metric="brier", split="test").drop_nulls("low").collect()
    calibrated = brier.filter(method="calibrated")
    better = (
        brier.remove(pl.col("method").str.contains("^(published$|beta_|scaled_|text_)")).filter(
            pl.col("high") < calibrated["low"].first()
        )
        if calibrated.height
        else calibrated
    )
    return (
        f"The raw score {better['method'][0]} has a better test Brier score than the calibrator."
        if better.height
        else None
    )


def bad_slices(metrics: pl.LazyFrame) -> Finding:
    rows = metrics.filter(pl.col("n") >= FEWEST_IN_SLICE, method="calibrated", split="test").drop_nulls("slice")
    by_chance = rows.filter(metric="ece_floor").select("slice", floor="high")
    bad = rows.filter(metric="ece").join(by_chance, on="slice").filter(pl.col("value") > pl.col("floor") + SLICE_SLACK)
    named = [f"{name} (ECE {ece:.2f})" for name, ece in bad.sort("slice").select("slice", "value").collect().rows()]
    return f"The probabilities are off by more than chance explains in {', '.join(named)}." if named else None


def uncertified(thresholds: pl.LazyFrame) -> Finding:
    latest = thresholds.filter("in_use", pl.col("version") == pl.col("version").max()).collect()
    return f"No threshold is certified: {latest['reason'][0]}." if latest["reason"].count() else None


def wasted_calls(ablations: pl.LazyFrame) -> Finding:
    wasted = ablations.filter(pl.col("tokens_saved") > 0, pl.col("loss_change_high") < 0).collect()
    names = ", ".join(wasted["methods"].explode())
    return f"The calibrator does better without {names}, which cost tokens. See ablations." if wasted.height else None


def outside_unit(column: str) -> Callable[[pl.LazyFrame], Finding]:
    def problem(rows: pl.LazyFrame) -> Finding:
        count = rows.select((~pl.col(column).is_between(0, 1)).sum()).collect().item()
        return f"{count:,} rows have a {column} outside 0 to 1." if count else None

    return problem


def mixed_widths(embeddings: pl.LazyFrame) -> Finding:
    widths = embeddings.select(pl.col("vector").list.len().n_unique()).collect().item()
    return f"The vectors have {widths} different lengths." if widths > 1 else None


def own_neighbor(features: pl.LazyFrame) -> Finding:
    count = features.select(pl.col("example_id").is_in(pl.col("neighbor_ids")).sum()).collect().item()
    return f"{count:,} examples are their own neighbour." if count else None
