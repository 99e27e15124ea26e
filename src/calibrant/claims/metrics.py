"""The rows of `metrics` that are about claims and fields, and their headline."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from calibrant import tables
from calibrant.claims.rows import FIELD_NAME, labelled_claims
from calibrant.claims.tables import CLAIM_KEY, CLAIMS
from calibrant.metrics.headlines import SPLIT_NAMES, percent, percent_range, reported_split
from calibrant.metrics.intervals import MetricResult
from calibrant.metrics.summary import (
    ALL_CLAIMS_SLICE,
    FIELD_SLICE,
    MAX_SLICES_PER_COLUMN,
    Measured,
    measure_subset,
    metric_rows,
)
from calibrant.tables import Table
from calibrant.tables.frames import commonest

INPUTS = [CLAIMS]


def measure(measured: Measured) -> pl.DataFrame:
    if (claims := measured.read(CLAIMS)).is_empty():
        return tables.METRICS.empty()
    labels = measured.read(tables.ANSWERS).select("example_id", answer_correct="correct")
    parents = measured.read(tables.EXAMPLES).select("example_id", "group_id", "weight").join(labels, on="example_id")
    claims = claims.join(parents, on="example_id").with_columns(field=FIELD_NAME).sort(CLAIM_KEY)
    return _measure_claims(pl.concat(labelled_claims(rows) for rows in claims.partition_by("split")), measured.seed)


def _measure_claims(claims: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Return the rows of `metrics` for all claims together, and for each field by its name.

    `claims` are labelled rows of `claims`, with their `group_id` and `weight`, and the name as their `field`.
    """
    claims = claims.with_columns(score="probability", group=pl.col("group_id").rank("dense"))
    fields = commonest(claims["field"])["value"]
    slices = {ALL_CLAIMS_SLICE: pl.lit(True)}
    slices |= {FIELD_SLICE + name: pl.col("field") == name for name in fields.head(MAX_SLICES_PER_COLUMN)}
    rows: list[dict[str, Any]] = []
    for split, (name, in_slice) in product(("train", "test"), slices.items()):
        subset = claims.filter(in_slice, split=split)
        scored = subset.drop_nulls("score")
        if scored.is_empty():
            continue
        results = measure_subset(scored, True, seed)
        if len(fields):  # a field that is missing has no probability, so the other figures leave it out
            missing_share = np.average(subset["text"].is_null(), weights=subset["weight"])
            results["missing_share"] = MetricResult(float(missing_share))
        key = {"version": scored["version"][0], "method": "calibrated", "split": split, "slice": name}
        rows += metric_rows({**key, "n": scored.height}, results)
    return pl.DataFrame(rows, schema=tables.METRICS.schema)


def headlines(read: Callable[[Table], pl.DataFrame]) -> list[str]:
    sentence = describe_claims(read(tables.METRICS))
    return [sentence] if sentence else []


def describe_claims(metrics: pl.DataFrame) -> str | None:
    """Describe how well the probabilities of claims or fields do, if any have labels."""
    split = reported_split(metrics)
    rows = {row["metric"]: row for row in metrics.filter(slice=ALL_CLAIMS_SLICE, split=split).iter_rows(named=True)}
    if not rows:
        return None
    accuracy, auroc, ece = (
        f"{percent(row['value'])} ({percent_range(row['low'], row['high']) or 'no interval'})"
        for row in (rows["accuracy"], rows["auroc"], rows["ece"])
    )
    unit = "fields" if "missing_share" in rows else "claims"
    counted = f"{rows['ece']['n']:,} labelled {SPLIT_NAMES[split]} {unit}"
    return f"Of {counted}, {accuracy} are right. Their AUROC is {auroc}, and their ECE {ece}."
