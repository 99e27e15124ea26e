"""Querying one experiment's results, and reducing them to the few rows that the page shows."""

from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from calibrant import tables
from calibrant.metrics.headlines import (
    SPLIT_NAMES,
    describe_split,
    describe_unmeasured,
    has_only_bounds,
    metric_row,
    reported_split,
)
from calibrant.metrics.prediction_powered import wilson_interval
from calibrant.store.catalog import Views
from calibrant.store.warehouse import Warehouse

CALIBRATED = "calibrated"  # the method under which the calibrator's probability is measured
HISTOGRAM_BINS = 20
MAX_CURVE_POINTS = 200  # a longer curve is thinned to about this many, to keep the page small

HISTOGRAMS_QUERY = f"""
WITH in_split AS (FROM judged WHERE split = ?),
-- A score that is not a probability may have far outliers. Its range leaves them out, and they go in the end bins.
ranges AS (
    SELECT
        method,
        if(bool_and(is_probability), 0, quantile_disc(score, 0.005)) AS low,
        if(bool_and(is_probability), 1, quantile_disc(score, 0.995)) AS high,
        if(high > low, high - low, 1) / {HISTOGRAM_BINS} AS width
    FROM in_split GROUP BY method
),
counts AS (
    SELECT method, low, width, correct,
        least(greatest(floor(round((score - low) / width, 9)), 0), {HISTOGRAM_BINS - 1}) AS bin,
        count(*) AS answers
    FROM in_split JOIN ranges USING (method) GROUP BY ALL
)
SELECT method, low, low + {HISTOGRAM_BINS} * width AS high, low + bin * width AS start, start + width AS stop,
    if(correct, 'right', 'wrong') AS outcome, answers
FROM counts ORDER BY method != '{CALIBRATED}', method, start, outcome
"""
OUTCOMES_QUERY = """
WITH labelled AS (
    SELECT
        examples.split, answers.correct, audited, coalesce(measured, true) AS is_measured,
        coalesce(weight, 1) AS weight,
        -- A refusal or a failed call has no probability, and a person has to handle it.
        coalesce(decision = 'answer', false) AS answered
    FROM answers JOIN examples USING (example_id) LEFT JOIN confidences USING (example_id, answer_index)
    LEFT JOIN (FROM arrivals WHERE measured IS NOT NULL) USING (example_id, answer_index)
    WHERE answers.correct IS NOT NULL
),
-- If any labels were drawn at random, the risk is measured on those alone.
measured AS (
    FROM labelled WHERE split = ? AND is_measured
    QUALIFY audited OR NOT bool_or(coalesce(audited, false)) OVER ()
),
counts AS (SELECT count(*) AS total, count(correct) = count(*) AS are_labelled FROM answers),
let_through AS (SELECT count(*) AS n, min(probability) AS lowest FROM confidences WHERE decision = 'answer')
SELECT
    (SELECT total FROM counts) AS answers,
    count(*) AS labelled,
    coalesce(bool_and(coalesce(audited, false)), false) AS are_audited,
    -- The share needs no labels, so it is of all rows. Weights matter only if the labelled rows are all that there is.
    (
        SELECT if(are_labelled, (SELECT weighted_avg(answered::INTEGER, weight) FROM labelled), n / total)
        FROM counts, let_through
    ) AS automatic_share,
    weighted_avg(answered::INTEGER, weight) AS coverage,
    weighted_avg(if(answered, (NOT correct)::INTEGER, NULL), weight) AS risk,
    count(*) FILTER (answered) AS checked,
    (SELECT lowest FROM let_through) AS threshold
FROM measured
"""


class Outcomes(NamedTuple):
    """What the calibrator's decisions lead to. A share of no rows is None."""

    answers: int  # all of them, labelled or not
    labelled: int  # those of the reported split that have a label
    are_audited: bool  # whether only those that were drawn at random count
    automatic_share: float | None  # the share of all answers that is given without a person
    coverage: float | None  # the same share among the labelled ones, as on the risk-coverage curve
    risk: float | None  # the share of the labelled automatic answers that is wrong
    checked: int  # the number of those
    threshold: float | None  # the certified threshold if a target is set, or else the lowest probability answered

    @property
    def automatic_interval(self) -> tuple[float, float]:
        return wilson_interval(self.automatic_share or 0, self.answers)

    @property
    def risk_interval(self) -> tuple[float, float]:
        return wilson_interval(self.risk or 0, self.checked)


class Results:
    """One experiment's results on the reported split: the test rows, or the training rows if the test rows are few.

    It holds a database connection, so close it after use.
    """

    def __init__(self, warehouse: Warehouse, name: str) -> None:
        self.name = name
        self.metrics = warehouse.read(tables.METRICS, name)
        self.accuracy = warehouse.read(tables.ACCURACY, name)
        self.warehouse = warehouse
        self.split = reported_split(self.metrics)
        self.split_name = SPLIT_NAMES[self.split]
        self.caveats = [
            each
            for each in (describe_split(self.metrics), describe_unmeasured(warehouse.scan(tables.ARRIVALS, name)))
            if each
        ]
        self._views = Views(warehouse, name)
        # Most queries start from this view, which is small, but slow to make among many unlabelled rows.
        self._views.sql(
            "CREATE TABLE judged_once AS FROM judged; DROP VIEW judged; ALTER TABLE judged_once RENAME TO judged"
        )

    def close(self) -> None:
        self._views.close()

    def query(self, sql: str, *parameters: object) -> pl.DataFrame:
        """Run SQL on this experiment's rows. NaN comes back as null, since the charts' JSON cannot hold it."""
        frame: pl.DataFrame = self._views.sql(sql, *parameters).pl()
        return frame.fill_nan(None)

    def metric_row(self, method: str | None, metric: str) -> dict[str, Any]:
        """Return the row of `metrics` for the whole split. If there is none, every field is None."""
        return metric_row(self.metrics, method, metric)

    @cached_property
    def is_calibrated(self) -> bool:
        """Whether any labelled answer has a calibrated probability."""
        return bool(self.metric_row(CALIBRATED, "accuracy")["n"])

    @cached_property
    def best_raw_method(self) -> str | None:
        """The method to compare the calibrator with: the untrained one with the lowest Brier score on training rows.

        It is None if no untrained method gives probabilities.
        """
        untrained = self.query(
            "SELECT method FROM scores EXCEPT SELECT method FROM (FROM trained_scores UNION ALL FROM doubt_scores)"
        )
        briers = self.metrics.drop_nulls("value").filter(pl.col("slice").is_null(), metric="brier")
        briers = briers.join(untrained, on="method", how="semi")
        # A method that scored only a few answers may look good by chance, so it must have half the largest count.
        candidates = briers.filter(split=self.split).filter(pl.col("n") >= pl.col("n").max() / 2).select("method")
        if candidates.is_empty():
            return None
        training_briers = candidates.join(briers.filter(split="train"), on="method", how="left")
        return str(training_briers.sort("value", "method", nulls_last=True)["method"][0])

    @property
    def compared_methods(self) -> list[str]:
        """The best raw method and then the calibrator, leaving out whichever does not exist."""
        methods = []
        if self.best_raw_method:
            methods.append(self.best_raw_method)
        if self.is_calibrated:
            methods.append(CALIBRATED)
        return methods

    @cached_property
    def certificate(self) -> dict[str, Any] | None:
        """The row of `thresholds` for the calibrator in use, or None if no target error is set."""
        rows = self.query(
            "FROM thresholds WHERE in_use AND slice IS NULL AND version = (SELECT max(version) FROM confidences)"
        )
        return None if rows.is_empty() else rows.row(0, named=True)

    @cached_property
    def outcomes(self) -> Outcomes:
        split = "" if has_only_bounds(self.accuracy) else self.split  # the judged answers alone would mislead
        outcomes = Outcomes(**self.query(OUTCOMES_QUERY, split).row(0, named=True))
        if self.certificate:
            return outcomes._replace(threshold=self.certificate["threshold"])
        return outcomes

    def reliability_bins(self, method: str) -> pl.DataFrame:
        columns = "bin_low, bin_high, n, confidence, accuracy, accuracy_low, accuracy_high"
        return self.query(f"SELECT {columns} FROM reliability WHERE split = ? AND method = ?", self.split, method)

    def histograms(self) -> dict[str, pl.DataFrame]:
        """Return each method's counts of right and wrong answers by bin of score, with the calibrator first."""
        by_method = self.query(HISTOGRAMS_QUERY, self.split).partition_by("method", as_dict=True, include_key=False)
        return {method: bins for (method,), bins in by_method.items()}

    @cached_property
    def risk_coverage(self) -> pl.DataFrame:
        """The whole risk-coverage curve of each compared method."""
        sql = "SELECT method, threshold, n, coverage, risk FROM risk_coverage WHERE split = ? AND method IN ?"
        return self.query(sql, self.split, self.compared_methods)

    def thinned_risk_coverage(self) -> pl.DataFrame:
        """Return the curves with only the last point in each of MAX_CURVE_POINTS equal steps of coverage."""
        step = (pl.col("coverage") * MAX_CURVE_POINTS).ceil()
        return self.risk_coverage.filter(pl.struct("method", step).is_last_distinct())
