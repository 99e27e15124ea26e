"""`calibrant train`."""

from typing import Any

from calibrant import tables
from calibrant.experiments import list_experiments
from calibrant.pipelines.display import say, show
from calibrant.pipelines.graph import TRAIN
from calibrant.pipelines.launching import launcher
from calibrant.pipelines.status import show_results
from calibrant.project import Project
from calibrant.store.warehouse import Warehouse
from calibrant.teaching import local_model


def train(project: Project, name: str, doubt: dict[str, Any]) -> None:
    """`doubt` has the settings that were given as flags."""
    changes = {"doubt": doubt} if doubt else {}
    local_model(list_experiments(project.with_settings(changes)).find(name))
    say(f"{name}: training")
    with launcher(project) as dagster:
        # A job that has already finished is found by its folder, and only put back in use.
        dagster.run(name, rebuild=[tables.PPO_RUNS], job=TRAIN, settings=changes)
    warehouse = Warehouse(project.warehouse_path)
    show_results(name, "trained", warehouse, with_unavailable=False)
    run = warehouse.read(tables.PPO_RUNS, name).filter("in_use").row(0, named=True)
    show(f"Run {run['run']} ({run['objective']}, on {run['device']}) kept step {run['best_step']} of {run['steps']}.")
    show(f"The PEFT adapter is in {warehouse.root / run['adapter_path']}")
