"""How each experiment stands: its freshness, its champion, its figures and its troubles."""

from typing import Any

import polars as pl
from rich import box
from rich.table import Table

from calibrant import tables
from calibrant.cli.display import out, print_result
from calibrant.steps.experiments import ExperimentList
from calibrant.steps.status import freshness, guarantee, remarks, reported_split
from calibrant.store.warehouse import Warehouse

SHOWN = {
    "accuracy": "accuracy",
    "auroc": "AUROC (95% interval)",
    "ece": "ECE",
    "ece_floor": "its floor",
    "brier": "Brier",
}


def show_status(listing: ExperimentList, warehouse: Warehouse) -> None:
    for name, experiment in listing.experiments.items():
        show_results(name, freshness(experiment, warehouse), warehouse, with_unavailable=True)
    for name, problem in listing.problems.items():
        print_result(f"{name}: cannot run. {problem}\n", "red")
    for name in warehouse.experiments():
        if not listing.may_have(name):
            print_result(f"{name}: no longer in calibrant.yaml. Its results are kept until `calibrant prune`.")
    if not (listing.experiments or listing.problems):
        print_result("The project has no datasets. Add one with `calibrant add FILE --name NAME`.")


def show_results(name: str, state: str, warehouse: Warehouse, with_unavailable: bool) -> None:
    print_result(f"{name}: {state}", "bold")
    for champion in warehouse.read(tables.CALIBRATORS, name).filter(status="champion").iter_rows(named=True):
        print_result(
            f"Champion: version {champion['version']}, {champion['candidate']}, fitted on "
            f"{champion['labelled_rows']:,} labelled answers at {champion['fitted_at']:%Y-%m-%d %H:%M} UTC."
            + " It is pinned until `calibrant promote`."
            * champion["pinned"]
        )
        thresholds = warehouse.read(tables.THRESHOLDS, name).filter("in_use", version=champion["version"])
        for row in thresholds.iter_rows(named=True):
            print_result(guarantee(row), "yellow" if row["reason"] else None)
    metrics = warehouse.scan(tables.METRICS, name).filter(pl.col("slice").is_null(), pl.col("n") > 0).collect()
    if metrics.height:
        split = reported_split(metrics)
        out.print(_figures(metrics.filter(split=split), split))
        if split == "train":
            print_result("No test row has a label, so these figures are from training rows.", "yellow")
    for remark in remarks(name, warehouse, tables.TABLES.values(), [] if with_unavailable else [tables.SCORES]):
        print_result(remark, "yellow")
    print_result()


def _figures(metrics: pl.DataFrame, split: str) -> Table:
    table = Table("method", f"{split} answers", *SHOWN.values(), box=box.SIMPLE_HEAD, show_edge=False)
    ordered = metrics.sort(pl.col("method") == "calibrated", pl.col("method") == "published", "method")
    for (method,), rows in ordered.group_by("method", maintain_order=True):
        figures = {row["metric"]: row for row in rows.iter_rows(named=True)}
        cells = [_figure(figures[metric], metric == "auroc") for metric in SHOWN]
        table.add_row(method, f"{rows['n'][0]:,}", *cells, style="bold" if method == "calibrated" else None)
    return table


def _figure(row: dict[str, Any], with_interval: bool) -> str:
    if row["value"] is None:
        return "-"
    interval = f" ({row['low']:.2f}-{row['high']:.2f})" if with_interval and row["low"] is not None else ""
    return f"{row['value']:.3f}{interval}"
