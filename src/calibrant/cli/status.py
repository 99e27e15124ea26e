"""`calibrant status`: print each experiment's freshness, champion, figures and warnings."""

from typing import Any

import polars as pl
from rich import box
from rich.table import Table

from calibrant import tables
from calibrant.cli.display import out, print_result
from calibrant.config.project import Project
from calibrant.errors import CalibrantError
from calibrant.steps.experiments import Experiment, list_experiments
from calibrant.steps.status import describe_threshold, freshness, remarks, reported_split
from calibrant.store.warehouse import Warehouse

SHOWN = {
    "accuracy": "accuracy",
    "auroc": "AUROC (95% interval)",
    "ece": "ECE",
    "ece_floor": "its floor",
    "brier": "Brier",
}


def status(project: Project) -> None:
    warehouse = Warehouse(project.warehouse_path)
    configured = list_experiments(project)
    for name, experiment in configured.experiments.items():
        try:
            print_results(name, freshness(experiment, warehouse), warehouse, with_unavailable=True)
        except CalibrantError as error:  # such as a damaged file, which must not hide the other experiments
            print_result(f"{error}\n", "red")
    for name, problem in configured.problems.items():
        print_result(f"{name}: cannot run. {problem}\n", "red")
    for name in warehouse.experiments():
        if not configured.may_have(name):
            print_result(describe_unconfigured(name))
    if not (configured.experiments or configured.problems):
        print_result("The project has no datasets. Add one with `calibrant add FILE --name NAME`.")


def describe_unconfigured(name: str) -> str:
    return (
        f"{name}: no longer in calibrant.yaml, and its results are kept. If its dataset has a new name, run "
        f"`calibrant rename OLD NEW`. To delete them, run `calibrant prune {name}`."
    )


def print_run_results(experiment: Experiment, was_updated: bool) -> None:
    # Recorded answers try every method by default. Only `status` lists all those that their columns do not allow.
    methods_were_chosen = bool(experiment.model or experiment.dataset.methods)
    state = "updated" if was_updated else "already up to date"
    print_results(experiment.name, state, Warehouse(experiment.project.warehouse_path), methods_were_chosen)


def print_results(name: str, state: str, warehouse: Warehouse, with_unavailable: bool) -> None:
    """Print an experiment's champion, figures and warnings. `with_unavailable` adds the methods that it cannot use."""
    print_result(f"{name}: {state}", "bold")
    _print_champion(name, warehouse)
    metrics = warehouse.read(tables.METRICS, name).filter(pl.col("slice").is_null(), pl.col("n") > 0)
    if metrics.height:
        split = reported_split(metrics)
        out.print(_figures(metrics.filter(split=split), split))
        if split == "train":
            print_result("No test row has a label, so these figures are from training rows.", "yellow")
    for remark in remarks(name, warehouse, tables.TABLES.values(), quiet=[] if with_unavailable else [tables.SCORES]):
        print_result(remark, "yellow")
    print_result()


def _print_champion(name: str, warehouse: Warehouse) -> None:
    champions = warehouse.read(tables.CALIBRATORS, name).filter(status="champion")
    if champions.is_empty():
        return
    champion = champions.row(0, named=True)
    pinned = " It is pinned until `calibrant promote`." if champion["pinned"] else ""
    print_result(
        f"Champion: version {champion['version']}, {champion['candidate']}, fitted on "
        f"{champion['labelled_rows']:,} labelled answers at {champion['fitted_at']:%Y-%m-%d %H:%M} UTC.{pinned}"
    )
    thresholds = warehouse.read(tables.THRESHOLDS, name).filter("in_use", version=champion["version"])
    if thresholds.height:
        threshold = thresholds.row(0, named=True)
        print_result(describe_threshold(threshold), "yellow" if threshold["reason"] else None)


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
