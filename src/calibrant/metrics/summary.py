"""Builds the table `metrics`: every metric of every method, on each split and each slice of the examples."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import polars as pl

from calibrant import tables
from calibrant.metrics.formulas import METRICS
from calibrant.metrics.intervals import MetricResult, measure
from calibrant.tables import ANSWER_KEY
from calibrant.tables.frames import commonest

# The columns of `confidences` that are measured as if they were methods, by the method name that each gets.
CALIBRATOR_COLUMNS = {"calibrated": "probability", "published": "published_probability"}
MAX_SLICES_PER_COLUMN = 50  # a column with more values is sliced by its commonest ones
ALL_CLAIMS_SLICE, FIELD_SLICE = "claims", "field="  # the slices whose rows are claims, and not answers
CLASS_SLICE = "answer="  # the answers that name one class
WITHOUT_OPINIONS_SLICE = "without_opinions"  # all rows, as they would be with no second opinion


class Measured(NamedTuple):
    """The examples whose labels may be measured on."""

    read: Callable[[tables.Table], pl.DataFrame]  # gives a table's rows for them, sorted by its key
    seed: int


# Returns further metrics of one method on one split and slice.
FurtherMetrics = Callable[[pl.DataFrame], dict[str, MetricResult]]


def measure_scores(measured: Measured, scores: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `metrics` for the calibrator and the raw scores, each measured on its own prediction."""
    confidences = measured.read(tables.CONFIDENCES).join(
        measured.read(tables.ANSWERS), on=ANSWER_KEY, maintain_order="left"
    )
    calibrated = [
        confidences.select(*ANSWER_KEY, "correct", method=pl.lit(method), score=column, is_probability=True)
        for method, column in CALIBRATOR_COLUMNS.items()
    ]
    raw = scores.select(*ANSWER_KEY, "method", "score", "is_probability", correct="prediction_correct")
    return measure_methods(measured, pl.concat([raw, *calibrated], how="diagonal"))


def measure_methods(measured: Measured, scores: pl.DataFrame, further: FurtherMetrics | None = None) -> pl.DataFrame:
    """Return the rows of `metrics` for answers that each have a `method`, `score`, `is_probability` and `correct`."""
    examples = measured.read(tables.EXAMPLES).select(
        "example_id",
        "split",
        "task",
        "category",
        "kept",
        "audited",
        pl.col("weight").fill_null(1),
        group=pl.col("group_id").rank("dense"),
    )
    slices, confidences = list(slices_of(examples)), measured.read(tables.CONFIDENCES)
    version = confidences["version"].first()
    rows: list[dict[str, Any]] = []
    for (method,), method_scores in scores.partition_by("method", as_dict=True).items():
        is_probability = method_scores["is_probability"][0]
        labelled = method_scores.drop_nulls(["score", "correct"]).join(examples, on="example_id")
        parts = [(slice_name, labelled.filter(in_slice)) for slice_name, in_slice in slices]
        if method == "calibrated":
            parts += _by_class(labelled, measured.read(tables.ANSWERS))
        if method == "calibrated" and confidences["probability_alone"].count():
            alone = confidences.select(*ANSWER_KEY, score="probability_alone")
            parts.append((WITHOUT_OPINIONS_SLICE, labelled.update(alone, on=ANSWER_KEY)))
        for split, (slice_name, part) in product(("train", "test"), parts):
            subset = part.filter(split=split)
            if slice_name and subset.is_empty():  # an empty split still gets its rows, with a reason
                continue
            results = measure_subset(subset, is_probability, measured.seed)
            key = {"version": version, "method": method, "split": split, "slice": slice_name, "n": subset.height}
            rows += metric_rows(key, results | (further(subset) if further and subset.height else {}))
    return pl.DataFrame(rows, schema=tables.METRICS.schema)


def commonest_slices(values: pl.Series) -> list[str]:
    """Return the values that get a slice each, the commonest first. A lone value would only repeat the whole."""
    counts = commonest(values)
    return counts["value"].head(MAX_SLICES_PER_COLUMN).to_list() if counts.height > 1 else []


def _by_class(rows: pl.DataFrame, answers: pl.DataFrame) -> list[tuple[str | None, pl.DataFrame]]:
    """Return the slices of the classes that are most often predicted. The accuracy of each is its precision."""
    classes = answers.select(*ANSWER_KEY, "predicted_label").drop_nulls()
    rows = rows.join(classes, on=ANSWER_KEY, maintain_order="left")
    labels = commonest(rows["predicted_label"])["value"].head(MAX_SLICES_PER_COLUMN)
    return [(CLASS_SLICE + label, rows.filter(predicted_label=label)) for label in labels]


def measure_subset(rows: pl.DataFrame, is_probability: bool, seed: int) -> dict[str, MetricResult]:
    scores, correct, groups, weights = (rows[name].to_numpy() for name in ("score", "correct", "group", "weight"))
    return measure(scores, correct, groups, is_probability, seed, weights)


def metric_rows(key: dict[str, Any], results: dict[str, MetricResult]) -> Iterator[dict[str, Any]]:
    for metric, result in results.items():
        higher_is_better = metric in METRICS and METRICS[metric].higher_is_better
        yield {**key, **result._asdict(), "metric": metric, "higher_is_better": higher_is_better}


def slices_of(examples: pl.DataFrame) -> Iterator[tuple[str | None, pl.Expr]]:
    """Yield the name of each slice and the filter that selects it. The first has no name, and selects every row."""
    yield None, pl.lit(True)
    if examples["audited"].any():
        yield "audited=true", pl.col("audited")
    kept_names = examples["kept"].drop_nulls().map.keys().explode().drop_nulls().unique().sort()
    columns = {name: pl.col("kept").map.get(name) for name in kept_names}
    columns |= {"task": pl.col("task"), "category": pl.col("category")}
    for name, column in columns.items():
        values = examples.select(value=column)["value"]
        if values.count() and not values.eq_missing(values[0]).all():
            for value in commonest(values)["value"].head(MAX_SLICES_PER_COLUMN):
                yield f"{name}={value}", column == value
