"""`calibrant status`: print each experiment's freshness, champion, figures and warnings."""

from typing import Any

import polars as pl
from rich import box
from rich.table import Table

from calibrant import tables
from calibrant.cli.display import out, print_result
from calibrant.config.project import Project
from calibrant.errors import CalibrantError
from calibrant.metrics.headlines import (
    SPLIT_NAMES,
    conclude,
    describe_accuracy,
    describe_features,
    describe_split,
    describe_unmeasured,
    metric_row,
    overall_accuracy,
    percent,
    percent_range,
    reported_split,
)
from calibrant.steps.experiments import Experiment, describe_waiting, list_experiments
from calibrant.steps.status import Remarks, describe_threshold, freshness, remarks
from calibrant.store.warehouse import Warehouse
from calibrant.tables.listing import TABLES

KEY = (
    "AUROC: how often a right answer gets a higher confidence than a wrong one; 50% is chance. "
    "ECE: the typical gap between a confidence and the real chance of being right. Brackets hold 95% intervals."
)


def status(project: Project) -> None:
    warehouse = Warehouse(project.warehouse_path)
    configured = list_experiments(project)
    for name, experiment in configured.experiments.items():
        try:
            print_results(name, freshness(experiment, warehouse), warehouse, with_unavailable=True)
        except CalibrantError as error:  # such as a damaged file, which must not hide the other experiments
            print_result(f"{error}\n", "red")
    for name in configured.waiting:
        print_result(describe_waiting(name))
    for name, problem in configured.problems.items():
        print_result(f"{name}: cannot run. {problem}\n", "red")
    for name in warehouse.experiments():
        if not configured.may_have(name):
            print_result(describe_unconfigured(name))
    if not (configured.experiments or configured.problems or configured.waiting):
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
    accuracy = overall_accuracy(warehouse.read(tables.ACCURACY, name))
    if accuracy and accuracy["labels"]:
        print_result(describe_accuracy(accuracy), "yellow" if accuracy["reason"] else None)
    systems = warehouse.read(tables.ACCURACY, name).filter(pl.col("slice").str.starts_with("system="))
    for system in systems.drop_nulls("estimate").iter_rows(named=True) if systems.height > 1 else ():
        interval = percent_range(system["low"], system["high"])
        print_result(f"With {system['slice']}, it is right {percent(system['estimate'])} of the time ({interval}).")
    metrics = warehouse.read(tables.METRICS, name).filter(pl.col("slice").is_null(), pl.col("n") > 0)
    if metrics.height:
        out.print(_figures(metrics))
        held = describe_unmeasured(warehouse.scan(tables.ARRIVALS, name))
        for line in (KEY, describe_split(metrics), held):
            if line:
                print_result(line)
    for sentence in describe_features(lambda table: warehouse.read(table, name)):
        print_result(sentence)
    print_remarks(remarks(name, warehouse, TABLES.values(), quiet=[] if with_unavailable else [tables.SCORES]))
    print_result()


def print_remarks(remarks: Remarks) -> None:
    for note in remarks.notes:
        print_result(note)
    for warning in remarks.warnings:
        print_result(warning, "yellow")


def _print_champion(name: str, warehouse: Warehouse) -> None:
    champions = warehouse.read(tables.CALIBRATORS, name).filter(status="champion")
    if champions.is_empty():
        return
    champion = champions.row(0, named=True)
    pinned = " It is pinned until `calibrant promote`." if champion["pinned"] else ""
    count = champion["labelled_rows"]
    how = f"{champion['candidate']}, fitted on {count:,} labelled answers" if count else "made without labels"
    print_result(
        f"Champion: version {champion['version']}, {how} at {champion['fitted_at']:%Y-%m-%d %H:%M} UTC.{pinned}"
    )
    thresholds = warehouse.read(tables.THRESHOLDS, name).filter("in_use", version=champion["version"])
    for threshold in thresholds.iter_rows(named=True):
        print_result(describe_threshold(threshold), "yellow" if threshold["reason"] else None)


def _figures(metrics: pl.DataFrame) -> Table:
    split = reported_split(metrics)
    table = Table(
        "method",
        f"{SPLIT_NAMES[split]} answers",
        "AUROC",
        "ECE",
        "its confidence is",
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    methods = metrics.filter(split=split)["method"].unique()
    for method in sorted(methods, key=lambda method: (method == "calibrated", method == "published", method)):
        auroc, ece = (metric_row(metrics, method, metric) for metric in ("auroc", "ece"))
        conclusion = conclude(metrics, method)
        cells = [f"{auroc['n']:,}", _figure(auroc), _figure(ece), conclusion.words if conclusion else "no probability"]
        table.add_row(method, *cells, style="bold" if method == "calibrated" else None)
    return table


def _figure(row: dict[str, Any]) -> str:
    interval = percent_range(row["low"], row["high"])
    return f"{percent(row['value'])} ({interval})" if interval else percent(row["value"])
