"""Builds the table `metrics`: every metric of every method, on each split and each slice of the examples."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from calibrant import tables
from calibrant.metrics.distributions import measure_betas
from calibrant.metrics.formulas import METRICS
from calibrant.metrics.intervals import MetricResult, measure
from calibrant.tables import ANSWER_KEY

# The columns of `confidences` that are measured as if they were methods, by the method name that each gets.
CALIBRATOR_COLUMNS = {"calibrated": "probability", "published": "published_probability"}
MAX_SLICES_PER_COLUMN = 50  # a column with more values is sliced by its commonest ones
ALL_CLAIMS_SLICE, FIELD_SLICE = "claims", "field="  # the slices whose rows are claims, and not answers
WITHOUT_OPINIONS_SLICE = "without_opinions"  # all rows, as they would be with no second opinion


def build_metrics_table(
    examples: pl.DataFrame,
    answers: pl.DataFrame,
    scores: pl.DataFrame,
    confidences: pl.DataFrame,
    betas: pl.DataFrame,
    seed: int,
) -> pl.DataFrame:
    """Return the rows of `metrics`.

    A method that makes its own prediction is measured on that prediction. `betas` has further methods, whose
    confidence in an answer is a Beta distribution with an `alpha` and a `beta`.
    """
    example_columns = examples.select(
        "example_id",
        "split",
        "task",
        "category",
        "kept",
        "audited",
        pl.col("weight").fill_null(1),
        group=pl.col("group_id").rank("dense"),
    )
    slices = list(slices_of(example_columns))
    version = confidences["version"].first()
    all_scores = _all_scores(answers, scores, confidences, betas)
    rows: list[dict[str, Any]] = []
    for (method,), method_scores in all_scores.partition_by("method", as_dict=True).items():
        is_probability = method_scores["is_probability"][0]
        labelled = method_scores.drop_nulls(["score", "correct"]).join(example_columns, on="example_id")
        parts = [(slice_name, labelled.filter(in_slice)) for slice_name, in_slice in slices]
        if method == "calibrated" and confidences["probability_alone"].count():
            alone = confidences.select(*ANSWER_KEY, score="probability_alone")
            parts.append((WITHOUT_OPINIONS_SLICE, labelled.update(alone, on=ANSWER_KEY)))
        for split, (slice_name, part) in product(("train", "test"), parts):
            subset = part.filter(split=split)
            if slice_name and subset.is_empty():  # an empty split still gets its rows, with a reason
                continue
            key = {"version": version, "method": method, "split": split, "slice": slice_name, "n": subset.height}
            rows += _metric_rows(key, _measure_subset(subset, is_probability, seed))
    return pl.DataFrame(rows, schema=tables.METRICS.schema)


def measure_claims(claims: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Return the rows of `metrics` for all claims together, and for each field by its name.

    `claims` are labelled rows of `claims`, with their `group_id` and `weight`, and the name as their `field`.
    """
    claims = claims.with_columns(score="probability", group=pl.col("group_id").rank("dense"), alpha=None)
    commonest = claims["field"].drop_nulls().value_counts().sort("count", "field", descending=True)
    slices = {ALL_CLAIMS_SLICE: pl.lit(True)}
    slices |= {FIELD_SLICE + name: pl.col("field") == name for name in commonest["field"].head(MAX_SLICES_PER_COLUMN)}
    rows: list[dict[str, Any]] = []
    for split, (name, in_slice) in product(("train", "test"), slices.items()):
        subset = claims.filter(in_slice, split=split)
        scored = subset.drop_nulls("score")
        if scored.is_empty():
            continue
        results = _measure_subset(scored, True, seed)
        if commonest.height:  # a field that is missing has no probability, so the other figures leave it out
            missing_share = np.average(subset["text"].is_null(), weights=subset["weight"])
            results["missing_share"] = MetricResult(float(missing_share))
        key = {"version": scored["version"][0], "method": "calibrated", "split": split, "slice": name}
        rows += _metric_rows({**key, "n": scored.height}, results)
    return pl.DataFrame(rows, schema=tables.METRICS.schema)


def _metric_rows(key: dict[str, Any], results: dict[str, MetricResult]) -> Iterator[dict[str, Any]]:
    for metric, result in results.items():
        higher_is_better = metric in METRICS and METRICS[metric].higher_is_better
        yield {**key, **result._asdict(), "metric": metric, "higher_is_better": higher_is_better}


def _all_scores(
    answers: pl.DataFrame, scores: pl.DataFrame, confidences: pl.DataFrame, betas: pl.DataFrame
) -> pl.DataFrame:
    """Stack the raw scores, the calibrated probabilities and the means of the Betas, each with its label."""
    calibrated = pl.concat(
        confidences.join(answers, on=ANSWER_KEY).select(
            *ANSWER_KEY, method=pl.lit(method), score=column, is_probability=True, correct="correct"
        )
        for method, column in CALIBRATOR_COLUMNS.items()
    )
    raw = scores.rename({"prediction_correct": "correct"}).select(calibrated.columns)
    beta_means = betas.join(answers.select(*ANSWER_KEY, "correct"), on=ANSWER_KEY).with_columns(
        score=pl.col("alpha") / (pl.col("alpha") + pl.col("beta")), is_probability=True
    )
    return pl.concat([raw, calibrated, beta_means], how="diagonal")


def _measure_subset(rows: pl.DataFrame, is_probability: bool, seed: int) -> dict[str, MetricResult]:
    """Return the metrics of one method on one split and slice, with RALC's too if the rows have Betas."""
    correct = rows["correct"].to_numpy()
    groups = rows["group"].to_numpy()
    weights = rows["weight"].to_numpy()
    results = measure(rows["score"].to_numpy(), correct, groups, is_probability, seed, weights)
    if rows["alpha"].count():
        results |= measure_betas(rows["alpha"].to_numpy(), rows["beta"].to_numpy(), correct, groups, weights, seed)
    return results


def slices_of(examples: pl.DataFrame) -> Iterator[tuple[str | None, pl.Expr]]:
    """Yield the name of each slice and the filter that selects it. The first has no name, and selects every row."""
    yield None, pl.lit(True)
    if examples["audited"].any():
        yield "audited=true", pl.col("audited")
    kept_names = examples["kept"].map.keys().explode().drop_nulls().unique().sort()
    columns = {name: pl.col("kept").map.get(name) for name in kept_names}
    columns |= {"task": pl.col("task"), "category": pl.col("category")}
    for name, column in columns.items():
        values = examples.select(value=column)["value"]
        if values.n_unique() > 1:
            commonest_first = values.drop_nulls().value_counts().sort("count", "value", descending=True)
            for value in commonest_first["value"].head(MAX_SLICES_PER_COLUMN):
                yield f"{name}={value}", column == value
