"""The section that compares the experiments with each other."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from calibrant.metrics.headlines import overall_accuracy
from calibrant.report import charts
from calibrant.report.parts import Figure, Section
from calibrant.report.results import CALIBRATED, Outcomes, Results

METRIC_TITLES = {"ece": "ECE", "auroc": "AUROC"}
METRIC_CAPTIONS = {
    "ece": "Calibration error, or ECE (lower is better)",
    "auroc": "Ranking quality, or AUROC (higher is better)",
}
INTERVAL_COLUMNS = ("value", "low", "high")


class ExperimentSummary(NamedTuple):
    """What the comparison needs to know about one experiment, so that its database can be closed."""

    name: str
    accuracy: float | None
    split_name: str
    outcomes: Outcomes
    metrics: dict[tuple[str, str], dict[str, Any]]  # rows of `metrics`, by stage (raw or calibrated) and metric


def summarise_experiment(results: Results) -> ExperimentSummary:
    methods = {"raw": results.best_raw_method, "calibrated": CALIBRATED}
    metrics = {
        (stage, metric): results.metric_row(method, metric)
        for stage, method in methods.items()
        for metric in METRIC_TITLES
    }
    overall = overall_accuracy(results.accuracy)
    accuracy = overall["estimate"] if overall else None
    return ExperimentSummary(results.name, accuracy, results.split_name, results.outcomes, metrics)


def comparison_section(summaries: Sequence[ExperimentSummary]) -> Section | None:
    """Return the experiments' raw and calibrated metrics side by side, if at least two have labelled answers."""
    summaries = [summary for summary in summaries if summary.outcomes.labelled]
    if len(summaries) < 2:
        return None
    rows = []
    for summary in summaries:
        for (stage, metric), metric_row in summary.metrics.items():
            interval = {column: metric_row[column] for column in INTERVAL_COLUMNS}
            rows.append({"name": summary.name, "stage": stage, "metric": metric, **interval})
    intervals = pl.DataFrame(rows, schema_overrides=dict.fromkeys(INTERVAL_COLUMNS, pl.Float64)).drop_nulls("value")
    figures = []
    for metric, title in METRIC_TITLES.items():
        metric_intervals = intervals.filter(metric=metric)
        if not metric_intervals.is_empty():
            chart = charts.interval_chart(metric_intervals, title, from_zero=metric == "ece")
            figures.append(Figure(METRIC_CAPTIONS[metric], chart))
    guide = (
        "Each experiment is measured on its own labelled rows, with 95% intervals. "
        "A harder dataset or a weaker model changes all of these numbers."
    )
    table = pl.DataFrame([_table_row(summary) for summary in summaries], infer_schema_length=None)
    return Section("How do the experiments compare?", guide, figures, table)


def _table_row(summary: ExperimentSummary) -> dict[str, Any]:
    metrics = {f"{stage} {METRIC_TITLES[metric]}": row["value"] for (stage, metric), row in summary.metrics.items()}
    return {
        "experiment": summary.name,
        "accuracy of all answers": summary.accuracy,
        "measured on": f"{summary.outcomes.labelled:,} {summary.split_name} answers",
        **metrics,
        "let through": summary.outcomes.coverage,
        "wrong of those": summary.outcomes.risk,
    }
