"""How each experiment stands: its freshness, its champion, its figures and its troubles."""

from collections.abc import Collection, Iterable
from typing import Any

import polars as pl
from rich import box
from rich.table import Table

from calibrant import tables
from calibrant.checks import CHECKS
from calibrant.errors import CalibrantError
from calibrant.experiments import Experiment, Listing
from calibrant.freshness import stale_tables
from calibrant.pipelines.display import out, show
from calibrant.store.warehouse import Warehouse
from calibrant.versions import find_champion, staleness

SAID_ALREADY = ("has_champion", "target_certified")
SHOWN = {
    "accuracy": "accuracy",
    "auroc": "AUROC (95% interval)",
    "ece": "ECE",
    "ece_floor": "its floor",
    "brier": "Brier",
}


def show_status(listing: Listing, warehouse: Warehouse) -> None:
    for name, experiment in listing.experiments.items():
        show_results(name, _freshness(experiment, warehouse), warehouse, with_unavailable=True)
    for name, problem in listing.problems.items():
        show(f"{name}: cannot run. {problem}\n", "red")
    for name in warehouse.experiments():
        if not listing.may_have(name):
            show(f"{name}: no longer in calibrant.yaml. Its results are kept until `calibrant prune`.")
    if not (listing.experiments or listing.problems):
        show("The project has no datasets. Add one with `calibrant add FILE --name NAME`.")


def show_results(name: str, state: str, warehouse: Warehouse, with_unavailable: bool) -> None:
    show(f"{name}: {state}", "bold")
    for champion in warehouse.read(tables.CALIBRATORS, name).filter(status="champion").iter_rows(named=True):
        show(
            f"Champion: version {champion['version']}, {champion['candidate']}, fitted on "
            f"{champion['labelled_rows']:,} labelled answers at {champion['fitted_at']:%Y-%m-%d %H:%M} UTC."
            + " It is pinned until `calibrant promote`."
            * champion["pinned"]
        )
        thresholds = warehouse.read(tables.THRESHOLDS, name).filter("in_use", version=champion["version"])
        for row in thresholds.iter_rows(named=True):
            show(_guarantee(row), "yellow" if row["reason"] else None)
    metrics = warehouse.scan(tables.METRICS, name).filter(pl.col("slice").is_null(), pl.col("n") > 0).collect()
    if metrics.height:
        split = "test" if "test" in metrics["split"] else "train"
        out.print(_figures(metrics.filter(split=split), split))
        if split == "train":
            show("No test row has a label, so these figures are from training rows.", "yellow")
    for remark in remarks(name, warehouse, tables.TABLES.values(), [] if with_unavailable else [tables.SCORES]):
        show(remark, "yellow")
    show()


def _guarantee(row: dict[str, Any]) -> str:
    promise = f"at most {row['target_error'] * 100:g}% wrong with {row['confidence'] * 100:g}% confidence"
    if row["reason"]:
        return f"No threshold can be certified for {promise}: {row['reason']}. Every answer is escalated."
    return f"Answering from {row['threshold']:.3f} covers {row['coverage']:.0%} of questions, {promise}."


def _freshness(experiment: Experiment, warehouse: Warehouse) -> str:
    try:
        stale = stale_tables(experiment, warehouse)
    except CalibrantError as error:
        return f"cannot run. {error}"
    if tables.EXAMPLES.name not in warehouse.current(experiment.name) and len(stale) == len(tables.PIPELINE):
        return "stale (never run)"
    causes = [f"{table}: {why}" for table, why in stale.items() if not why.endswith("is stale")]
    if tables.GENERATIONS.name in stale:
        champion = find_champion(warehouse, warehouse.read(tables.CALIBRATORS, experiment.name), missing_ok=True)
        if champion and (why := staleness(champion.inputs, experiment)):
            causes.insert(0, f"the champion is stale: {why}")
    return f"stale ({'; '.join(causes[:3])})" if stale else "fresh"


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


def remarks(
    name: str, warehouse: Warehouse, of: Iterable[tables.Table], quiet: Collection[tables.Table] = ()
) -> list[str]:
    """Each step's own note, but for the `quiet` ones, and what its checks find."""
    writes = warehouse.current(name)
    written = [table for table in of if table.name in writes]
    notes = dict.fromkeys(writes[table.name].note for table in written if table not in quiet)
    checked = [check for check in CHECKS if check.table in written and check.name not in SAID_ALREADY]
    return [*filter(None, [*notes, *(check.problem(warehouse.scan(check.table, name)) for check in checked)])]
