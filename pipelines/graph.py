"""The assets and their jobs, put together for one project."""

from pathlib import Path

import dagster as dg

from calibrant.assets import ASSETS
from calibrant.resources.experiment import experiment_resource, warehouse_resource
from calibrant.resources.models import tools_resource
from calibrant.resources.parquet import parquet_io_manager
from calibrant.tables import HEDGING_TABLES, PIPELINE, TRAINING_TABLES
from calibrant.tools import Tools

JOB, TRAIN, HEDGE = "calibrate", "train", "hedge"
JOBS = {
    JOB: (PIPELINE, "Bring an experiment's stale tables up to date."),
    TRAIN: ((*PIPELINE, *TRAINING_TABLES), "The same, and train its model to state its confidence."),
    HEDGE: ((*PIPELINE, *HEDGING_TABLES), "Bring an experiment up to date, and word its answers."),
}


def build_graph(root: Path, tools: Tools | None = None) -> dg.Definitions:
    """Given `tools`, successive runs share them, and a model loads once for all its experiments."""
    return dg.Definitions(
        assets=ASSETS,
        jobs=[
            dg.define_asset_job(name, [table.name for table in built], description=description)
            for name, (built, description) in JOBS.items()
        ],
        resources={
            "experiment": experiment_resource(root),
            "warehouse": warehouse_resource,
            "tools": tools or tools_resource,
            "io_manager": parquet_io_manager,
        },
        executor=dg.in_process_executor,  # the default would pay every import again for each step
    )
