"""Whether a target error holds every night, and in every slice.

Usage: python benchmarks/promise.py [PROJECT]
It simulates nights of served answers. With a PROJECT that benchmarks/calibrators.py has run, it also certifies each
category of the largest files on many draws of their labels.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from calibrant import tables
from calibrant._internal.column_hashes import uniform
from calibrant.calibration.rows import Rows
from calibrant.calibration.slices import slice_by
from calibrant.calibration.thresholds import ScoredRows, certify_slices
from calibrant.config import Decisions
from calibrant.monitoring.served_error import WATCH_SALT, WATCHED_A_NIGHT, measure_served_error
from recorded import experiments, fit, mask_of, probabilities

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.certifying import simulate

RUNS, NIGHTS, ANSWERED_A_NIGHT, TARGET = 500, 60, 30, 0.1
SLICE_TARGET, FITTED_ON, CERTIFIED_ON = 0.2, 2000, 2500


def watch(errors: np.ndarray, seed: int) -> pl.DataFrame:
    """Return `served_error` for nights with these true errors. The answers that the queue asks for get a label."""
    night = np.repeat(np.arange(NIGHTS), ANSWERED_A_NIGHT)
    ids = pl.Series([f"{seed}-{number}" for number in range(len(night))])
    is_right = np.random.default_rng(seed).random(len(night)) >= errors[night]
    rows = pl.DataFrame({"example_id": ids, "night": night, "correct": is_right, "place": uniform(ids, WATCH_SALT)})
    is_asked = pl.col("place").rank("ordinal").over("night") <= WATCHED_A_NIGHT
    rows = rows.with_columns(
        answer_index=0,
        correct=pl.when(is_asked).then("correct"),
        audited=pl.when(is_asked).then(False),
        label_night=pl.when(is_asked).then("night"),
        first_decision=pl.lit("answer"),
        target_error=TARGET,
    )
    arrivals = tables.ARRIVALS.conform(rows)
    traffic = arrivals.select(*tables.ANSWER_KEY, "correct", audited=rows["audited"], group_id="example_id")
    traffic = traffic.with_columns(split=pl.lit("train"), system=pl.lit(None, pl.String))
    return measure_served_error(
        traffic, arrivals, Decisions(target_error=TARGET), tables.SERVED_ERROR.empty(), NIGHTS - 1
    )


def first_alarm(served: pl.DataFrame, since: int = 0) -> float:
    return min(served.filter(pl.col("night") >= since).drop_nulls("broken_since")["night"], default=np.inf)


def nights() -> None:
    at_target = [watch(np.full(NIGHTS, TARGET), seed) for seed in range(RUNS)]
    missed = np.mean([((each["low"] > TARGET) | (each["high"] < TARGET)).any() for each in at_target])
    alarms = np.mean([first_alarm(each) < NIGHTS for each in at_target])
    print(f"At the target: {alarms:.1%} ring, and the interval misses on some night in {missed:.1%}.")

    thresholds = np.array([simulate(seed, 2000, lambda s: (1 - s) ** 3).threshold for seed in range(RUNS)])
    errors, coverage = (1 - thresholds) ** 3 / 4, 1 - thresholds
    rings = np.array([first_alarm(watch(np.full(NIGHTS, error), seed)) for seed, error in enumerate(errors)])
    kept = coverage * np.minimum(rings / NIGHTS, 1)  # as if an alarm escalated everything for good
    print(f"Steady, at {errors.mean():.1%}: {np.mean(rings < NIGHTS):.1%} ring.")
    print(f"Coverage is {coverage.mean():.1%} unwatched, and at least {kept.mean():.1%} watched.")

    for change in (0, 10, 30):
        runs = (watch(np.where(np.arange(NIGHTS) < change, errors[seed], 2 * TARGET), seed) for seed in range(RUNS))
        labels = [(first_alarm(each, change) - change + 1) * WATCHED_A_NIGHT for each in runs]
        print(f"Twice the target from night {change}: caught after a median of {np.median(labels):.0f} labels.")


def slices(name: str, rows: Rows) -> None:
    """One fit gives the probabilities. Each run certifies on new labels, and all rows give the true errors."""
    is_fitted = mask_of(np.random.default_rng(0).permutation(len(rows))[:FITTED_ON], len(rows))
    fitted, rows = fit(rows.where(is_fitted)), rows.where(~is_fitted)
    scored = ScoredRows(rows, probabilities(fitted, rows), np.zeros(len(rows), bool), fitted.probability_model)
    population = pl.DataFrame({"probability": scored.probabilities, "wrong": ~rows.correct})
    population, lines = population.with_columns(slice_by(rows, "category")), []
    for seed in range(RUNS):
        drawn = scored.where(mask_of(np.random.default_rng(seed).permutation(len(rows))[:CERTIFIED_ON], len(rows)))
        own = {each.slice: each.threshold for each in certify_slices(drawn, "category", SLICE_TARGET, 0.95)[1:]}
        ways = {
            "target_by": pl.col("slice").replace_strict(own, default=None, return_dtype=pl.Float64),
            "the whole": pl.lit(drawn.certify(SLICE_TARGET, 0.95).threshold, pl.Float64),
        }
        for way, threshold in ways.items():
            marked = population.with_columns(answered=(pl.col("probability") >= threshold).fill_null(False))
            is_within = pl.col("wrong").filter("answered").mean().fill_null(0) <= SLICE_TARGET
            lines.append(marked.group_by("slice").agg(pl.mean("answered"), within=is_within, way=pl.lit(way)))
    by_slice = pl.concat(lines).group_by("way", "slice").agg(pl.mean("within", "answered"))
    print(name, by_slice.group_by("way").agg(worst_slice=pl.min("within"), answered=pl.mean("answered")))


if __name__ == "__main__":
    nights()
    for name, rows in experiments(sys.argv[1]) if sys.argv[1:] else ():
        if len(rows) > 2 * (FITTED_ON + CERTIFIED_ON):
            slices(name, rows)
