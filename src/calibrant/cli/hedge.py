"""`calibrant hedge`."""

import polars as pl

from calibrant import tables
from calibrant.cli.display import print_result, print_status
from calibrant.cli.output import show_table
from calibrant.config.project import Project
from calibrant.pipelines.graph import HEDGE
from calibrant.pipelines.launching import launcher
from calibrant.steps.experiments import list_experiments
from calibrant.steps.status import remarks
from calibrant.store.warehouse import Warehouse

SHOWN, SAMPLES = ["generalised_ece", "faithfulness_divergence", "auroc", "brier"], 5


def hedge(project: Project, name: str) -> None:
    list_experiments(project).find(name)
    print_status(f"{name}: wording")
    with launcher(project) as dagster:
        dagster.run(name, job=HEDGE)
    warehouse = Warehouse(project.warehouse_path)
    rewrites, metrics = (warehouse.read(table, name) for table in (tables.REWRITES, tables.METRICS))
    for (strategy,), rows in sorted(rewrites.drop_nulls("rewritten").partition_by("strategy", as_dict=True).items()):
        paths = ", ".join(f"{count:,} {path}" for path, count in sorted(rows["path"].value_counts().rows()))
        print_result(f"{name}, {strategy}: {paths}", "bold")
        rows = rows.with_columns(target=pl.col("target_alpha") / (pl.col("target_alpha") + pl.col("target_beta")))
        show_table(rows.sort("target").gather_every(-(-rows.height // SAMPLES)).select("target", "rewritten"))
    tested = metrics.filter(pl.col("slice").is_null(), pl.col("metric").is_in(SHOWN), split="test")
    if (tested := tested.filter((pl.col("metric") == SHOWN[0]).any().over("method"))).height:
        print_result(f"\nOn test rows. The texts are as read back by the {rewrites['reader'][0]}.", "bold")
        show_table(tested.pivot("metric", index=["method", "n"], values="value").select("method", "n", *SHOWN))
    for remark in remarks(name, warehouse, tables.HEDGING_TABLES):
        print_result(remark, "yellow")
    print_result("Every text is in the table rewrites.")
