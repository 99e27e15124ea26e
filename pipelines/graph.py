"""The assets and their jobs, put together for one project."""

from pathlib import Path

import dagster as dg

from calibrant.assets import ASSETS
from calibrant.engines.model_pool import ModelPool
from calibrant.resources.experiment import experiment_resource, warehouse_resource
from calibrant.resources.models import model_pool_resource
from calibrant.resources.parquet import parquet_io_manager
from calibrant.tables import HEDGING_TABLES, PIPELINE, TRAINING_TABLES

JOB, TRAIN, HEDGE = "calibrate", "train", "hedge"
JOBS = {
    JOB: (PIPELINE, "Bring an experiment's stale tables up to date."),
    TRAIN: ((*PIPELINE, *TRAINING_TABLES), "The same, and train its model to state its confidence."),
    HEDGE: ((*PIPELINE, *HEDGING_TABLES), "Bring an experiment up to date, and word its answers."),
}


def build_graph(root: Path, model_pool: ModelPool | None = None) -> dg.Definitions:
    """Given `model_pool`, successive runs share them, and a model loads once for all its experiments."""
    return dg.Definitions(
        assets=ASSETS,
        jobs=[
            dg.define_asset_job(name, [table.name for table in built], description=description)
            for name, (built, description) in JOBS.items()
        ],
        resources={
            "experiment": experiment_resource(root),
            "warehouse": warehouse_resource,
            "model_pool": model_pool or model_pool_resource,
            "io_manager": parquet_io_manager,
        },
        executor=dg.in_process_executor,  # the default would pay every import again for each step
    )
