"""`calibrant train`: teach an experiment's model to state its confidence."""

from typing import Any

from calibrant.cli.display import print_result, print_status
from calibrant.cli.status import print_results
from calibrant.config.project import Project
from calibrant.doubt.preparing import local_model
from calibrant.doubt.tables import PPO_RUNS
from calibrant.pipelines.launching import launcher
from calibrant.steps.experiments import list_experiments
from calibrant.steps.memory import describe_memory
from calibrant.steps.step import TRAIN
from calibrant.store.warehouse import Warehouse


def train(project: Project, name: str, doubt: dict[str, Any], dry_run: bool) -> None:
    """Run the job `train`. `doubt` has the settings that were given as flags."""
    changes = {"doubt": doubt} if doubt else {}
    changed = project.with_settings(changes)
    model, settings = local_model(list_experiments(changed).find(name)), changed.settings
    is_on_cluster = settings.doubt.launch == "ray" and bool(settings.doubt.ray_address or settings.ray.address)
    print_status(describe_memory(model, settings.doubt, is_on_cluster))
    if dry_run:
        return
    print_status(f"{name}: training")
    with launcher(project) as dagster:
        # A job that has already finished is found by its folder, and only put back in use.
        dagster.run(name, rebuild=[PPO_RUNS], job=TRAIN, settings=changes)
    warehouse = Warehouse(project.warehouse_path)
    print_results(name, "trained", warehouse, with_unavailable=False)
    run = warehouse.read(PPO_RUNS, name).filter("in_use").row(0, named=True)
    print_result(
        f"Run {run['run']} ({run['objective']}, on {run['device']}) kept step {run['best_step']} of {run['steps']}."
    )
    print_result(f"The PEFT adapter is in {warehouse.root / run['adapter_path']}")
