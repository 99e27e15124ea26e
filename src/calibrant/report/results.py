"""One experiment's results, boiled down to what a page can show."""

from functools import cached_property
from typing import Any

import polars as pl

from calibrant import tables
from calibrant.steps.status import reported_split
from calibrant.store.catalog import connect
from calibrant.store.warehouse import Warehouse

CALIBRATED = "calibrated"
BINS, CURVE_POINTS = 20, 200

HISTOGRAMS = f"""
WITH shown AS (FROM judged WHERE split = ?),
ranges AS (  -- a score that is no probability may have far outliers, which go into the end bins
    SELECT
        method,
        if(bool_and(is_probability), 0, quantile_disc(score, 0.005)) AS low,
        if(bool_and(is_probability), 1, quantile_disc(score, 0.995)) AS high,
        if(high > low, high - low, 1) / {BINS} AS width
    FROM shown GROUP BY method
),
counts AS (
    SELECT method, low, width, correct, least(greatest(floor(round((score - low) / width, 9)), 0), {BINS - 1}) AS bin,
        count(*) AS answers
    FROM shown JOIN ranges USING (method) GROUP BY ALL
)
SELECT method, low, low + {BINS} * width AS high, low + bin * width AS start, start + width AS stop,
    if(correct, 'right', 'wrong') AS outcome, answers
FROM counts ORDER BY method != '{CALIBRATED}', method, start, outcome
"""
# A refusal has no label, but it does take a person.
OUTCOMES = """
WITH shown AS (
    SELECT correct, decision = 'answer' AS answered, coalesce(weight, 1) AS weight
    FROM answers JOIN examples USING (example_id) LEFT JOIN confidences USING (example_id, answer_index)
    WHERE examples.split = ? AND (correct IS NOT NULL OR status != 'ok')
)
SELECT
    count(correct) AS n,
    weighted_avg(correct::INTEGER, weight) AS accuracy,
    weighted_avg(answered::INTEGER, weight) AS automatic,
    weighted_avg(if(correct IS NULL, NULL, answered::INTEGER), weight) AS coverage,
    weighted_avg(if(answered, (NOT correct)::INTEGER, NULL), weight) AS risk,
    (SELECT min(probability) FROM confidences WHERE decision = 'answer') AS threshold
FROM shown
"""


class Results:
    def __init__(self, warehouse: Warehouse, name: str, metrics: pl.DataFrame | None = None) -> None:
        """`metrics` stands in for the stored table, while that is being built."""
        self.name = name
        self.metrics = warehouse.read(tables.METRICS, name) if metrics is None else metrics
        self.split = reported_split(self.metrics)
        self._database = connect(warehouse, name)

    def close(self) -> None:
        self._database.close()

    def rows(self, query: str, *parameters: object) -> pl.DataFrame:
        frame: pl.DataFrame = self._database.sql(query, params=parameters).pl()
        return frame.fill_nan(None)

    def figure(self, method: str | None, metric: str) -> dict[str, Any]:
        """A row of `metrics`, on all of the split. Its fields are null if there is none."""
        found = self.metrics.filter(pl.col("slice").is_null(), split=self.split, method=method or "", metric=metric)
        return found.vstack(found.clear(1)).row(0, named=True)

    @cached_property
    def is_calibrated(self) -> bool:
        return bool(self.figure(CALIBRATED, "accuracy")["n"])

    @cached_property
    def raw(self) -> str | None:
        """The raw probability to compare with: the one with the least Brier score on training rows."""
        untrained = self.rows(
            "SELECT method FROM scores EXCEPT SELECT method FROM (FROM trained_scores UNION ALL FROM doubt_scores)"
        )
        briers = self.metrics.drop_nulls("value").filter(pl.col("slice").is_null(), metric="brier")
        briers = briers.join(untrained, on="method", how="semi")
        # A method that scored only a few answers may look good by chance.
        usual = briers.filter(split=self.split).filter(pl.col("n") >= pl.col("n").max() / 2).select("method")
        ranked = usual.join(briers.filter(split="train"), on="method", how="left")
        return next(iter(ranked.sort("value", "method", nulls_last=True)["method"]), None)

    @property
    def compared(self) -> list[str]:
        """Before and after, as far as they exist."""
        return ([self.raw] if self.raw else []) + [CALIBRATED] * self.is_calibrated

    @cached_property
    def certificate(self) -> dict[str, Any] | None:
        """The champion's row of `thresholds`, if a target error is set."""
        found = self.rows("FROM thresholds WHERE in_use AND version = (SELECT max(version) FROM confidences)")
        return next(found.iter_rows(named=True), None)

    @cached_property
    def outcomes(self) -> dict[str, Any]:
        """How often the model is right, and what comes of the champion's decisions."""
        found = self.rows(OUTCOMES, self.split).row(0, named=True)
        return found | {"threshold": self.certificate["threshold"]} if self.certificate else found

    def reliability(self, method: str) -> pl.DataFrame:
        columns = "bin_low, bin_high, n, confidence, accuracy, accuracy_low, accuracy_high"
        return self.rows(f"SELECT {columns} FROM reliability WHERE split = ? AND method = ?", self.split, method)

    def histograms(self) -> dict[str, pl.DataFrame]:
        by_method = self.rows(HISTOGRAMS, self.split).partition_by("method", as_dict=True, include_key=False)
        return {method: bins for (method,), bins in by_method.items()}

    @cached_property
    def risk_coverage(self) -> pl.DataFrame:
        query = "SELECT method, threshold, n, coverage, risk FROM risk_coverage WHERE split = ? AND method IN ?"
        return self.rows(query, self.split, self.compared or [""])

    def thinned_risk_coverage(self) -> pl.DataFrame:
        step = (pl.col("coverage") * CURVE_POINTS).ceil()
        return self.risk_coverage.filter(pl.struct("method", step).is_last_distinct())
