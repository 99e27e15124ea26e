"""Put the assets, their jobs and their resources together for one project."""

from pathlib import Path

import dagster as dg

from calibrant.assets.published import published_asset
from calibrant.assets.step_asset import step_asset
from calibrant.engines.model_pool import ModelPool
from calibrant.resources.names import Names
from calibrant.resources.parquet import TableIOManager
from calibrant.resources.project import ProjectResource
from calibrant.steps.graph import all_steps, steps_of
from calibrant.steps.step import CALIBRATE, HEDGE, TRAIN

JOBS = {
    CALIBRATE: "Bring an experiment's stale tables up to date.",
    TRAIN: "Bring an experiment up to date, and train its model to state its confidence.",
    HEDGE: "Bring an experiment up to date, and reword its answers to match their confidence.",
}


def build_graph(
    root: Path, names: Names, publishes: bool = False, model_pool: ModelPool | None = None
) -> dg.Definitions:
    """Build the definitions. Runs share the `model_pool` if one is given, so that a model is loaded only once."""
    last = [published_asset(names)] if publishes else []
    jobs = [
        dg.define_asset_job(
            names.of(job),
            [*(names.asset(step.name) for step in steps_of(job)), *(asset.key for asset in last)],
            description=description,
            executor_def=dg.in_process_executor,  # a process for each step would repeat every import and model load
        )
        for job, description in JOBS.items()
    ]
    resources = {
        names.project_resource: ProjectResource(folder=root, model_pool=model_pool),
        names.io_manager: TableIOManager(folder=str(root)),
    }
    assets = [*(step_asset(step, names) for step in all_steps()), *last]
    return dg.Definitions(assets=assets, jobs=jobs, resources=resources)
