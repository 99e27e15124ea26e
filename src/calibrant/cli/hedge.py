"""`calibrant hedge`: reword an experiment's answers to match their confidence, and show a few."""

import math

import polars as pl

from calibrant import tables
from calibrant.cli.display import print_result, print_status
from calibrant.cli.output import print_table
from calibrant.cli.status import print_remarks
from calibrant.config.project import Project
from calibrant.hedging.tables import REWRITES
from calibrant.pipelines.launching import launcher
from calibrant.steps.experiments import list_experiments
from calibrant.steps.graph import all_steps
from calibrant.steps.status import remarks
from calibrant.steps.step import HEDGE
from calibrant.store.warehouse import Warehouse

SHOWN_METRICS = ["generalised_ece", "faithfulness_divergence", "auroc", "brier"]
SHOWN_REWRITES = 5


def hedge(project: Project, name: str) -> None:
    list_experiments(project).find(name)  # refuses an unknown name before Dagster starts
    print_status(f"{name}: wording")
    with launcher(project) as dagster:
        dagster.run(name, job=HEDGE)
    warehouse = Warehouse(project.warehouse_path)
    rewrites = warehouse.read(REWRITES, name)
    for (strategy,), rows in sorted(rewrites.drop_nulls("rewritten").partition_by("strategy", as_dict=True).items()):
        paths = ", ".join(f"{count:,} {path}" for path, count in sorted(rows["path"].value_counts().rows()))
        print_result(f"{name}, {strategy}: {paths}", "bold")
        print_table(_spread_of_targets(rows))
    figures = _test_figures(warehouse.read(tables.METRICS, name))
    if figures.height:
        print_result(f"\nOn test rows. The texts are as read back by the {rewrites['reader'][0]}.", "bold")
        by_method = figures.pivot("metric", index=["method", "n"], values="value")
        print_table(by_method.select("method", "n", *SHOWN_METRICS))
    print_remarks(remarks(name, warehouse, [step.table for step in all_steps() if step.job == HEDGE]))
    print_result("Every text is in the table rewrites.")


def _spread_of_targets(rewrites: pl.DataFrame) -> pl.DataFrame:
    """Pick a few rewrites, from the least confident to the most."""
    target = pl.col("target_alpha") / (pl.col("target_alpha") + pl.col("target_beta"))
    ordered = rewrites.select(target.alias("target"), "rewritten").sort("target")
    return ordered.gather_every(math.ceil(ordered.height / SHOWN_REWRITES))


def _test_figures(metrics: pl.DataFrame) -> pl.DataFrame:
    figures = metrics.filter(pl.col("slice").is_null(), pl.col("metric").is_in(SHOWN_METRICS), split="test")
    is_of_hedging = (pl.col("metric") == "generalised_ece").any().over("method")
    return figures.filter(is_of_hedging)
