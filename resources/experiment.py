"""The experiment that a run is for, and its warehouse."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import dagster as dg

from calibrant.config.project import load_project
from calibrant.operations.repair import repair_tables
from calibrant.resources.liveness import mark_alive
from calibrant.steps.experiments import Experiment, list_experiments
from calibrant.store.catalog import publish_catalog
from calibrant.store.warehouse import SHARED, DamagedFileError, Warehouse

PARTITION_TAG = "dagster/partition"
SETTINGS_TAG = "calibrant/settings"  # JSON that changes keys of calibrant.yaml's sections, for this run alone


def experiment_resource(root: Path) -> dg.ResourceDefinition:
    @dg.resource(description="The run's partition, as calibrant.yaml describes it when the run starts.")
    def experiment(context: dg.InitResourceContext) -> Experiment:
        tags = context.run.tags if context.run else {}
        project = load_project(root).with_settings(json.loads(tags.get(SETTINGS_TAG, "{}")))
        if PARTITION_TAG not in tags:  # a run of shared tables alone, which ask only for its project
            return Experiment(SHARED, project, dataset_name="", model_name=None)
        return list_experiments(project).find(tags[PARTITION_TAG])

    return experiment


@dg.resource(required_resource_keys={"experiment"}, description="The project's tables.")
def warehouse_resource(context: dg.InitResourceContext) -> Iterator[Warehouse]:
    experiment: Experiment = context.resources.experiment
    warehouse = Warehouse(experiment.project.warehouse_path)
    if experiment.name != SHARED:
        repair_tables(experiment, warehouse)
    with suppress(DamagedFileError):  # another experiment's, whose own run will report it
        publish_catalog(warehouse)
    # A second run of this experiment waits here, and then finds the tables fresh.
    with mark_alive(warehouse.root, context.run.run_id if context.run else "none"), warehouse.lock(experiment.name):
        yield warehouse
