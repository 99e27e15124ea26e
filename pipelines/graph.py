"""Put the assets, their jobs and their resources together for one project."""

from pathlib import Path

import dagster as dg

from calibrant.assets.step_asset import step_asset
from calibrant.engines.model_pool import ModelPool
from calibrant.resources.experiment import experiment_resource, warehouse_resource
from calibrant.resources.models import model_pool_resource
from calibrant.resources.parquet import parquet_io_manager
from calibrant.steps.graph import all_steps, steps_of
from calibrant.steps.step import CALIBRATE, HEDGE, TRAIN

JOBS = {
    CALIBRATE: "Bring an experiment's stale tables up to date.",
    TRAIN: "Bring an experiment up to date, and train its model to state its confidence.",
    HEDGE: "Bring an experiment up to date, and reword its answers to match their confidence.",
}


def build_graph(root: Path, model_pool: ModelPool | None = None) -> dg.Definitions:
    """Build the definitions. Runs share the `model_pool` if one is given, so that a model is loaded only once."""
    return dg.Definitions(
        assets=[step_asset(step) for step in all_steps()],
        jobs=[
            dg.define_asset_job(job, [step.name for step in steps_of(job)], description=description)
            for job, description in JOBS.items()
        ],
        resources={
            "experiment": experiment_resource(root),
            "warehouse": warehouse_resource,
            "model_pool": model_pool or model_pool_resource,
            "io_manager": parquet_io_manager,
        },
        executor=dg.in_process_executor,  # the default would repeat every import for each step
    )
