"""Let a person choose the champion, by rolling back or promoting."""

from collections.abc import Callable

import polars as pl

from calibrant import tables
from calibrant.calibration.champion import find_champion
from calibrant.cascades.tables import CASCADE_VERSIONS
from calibrant.config.project import Project
from calibrant.errors import CalibrantError, suggest
from calibrant.steps.experiments import list_experiments
from calibrant.steps.graph import downstream_of
from calibrant.steps.saved_versions import apply_serving_settings
from calibrant.store.warehouse import Warehouse

# Takes `calibrators` and a version, and returns the changed table and a message.
Choice = Callable[[pl.DataFrame, int | None], tuple[pl.DataFrame, str]]


def choose_champion(project: Project, name: str, version: int | None, choice: Choice, command: str) -> str:
    """Change the table `calibrators`, which services read at once, and return the message for the user."""
    warehouse = Warehouse(project.warehouse_path)
    known = warehouse.experiments()
    if name not in known:
        raise CalibrantError(f"There are no results for {name!r}. {suggest(name, known)}")
    experiment = list_experiments(project).experiments.get(name)
    with warehouse.lock(name):
        calibrators, message = choice(warehouse.read(tables.CALIBRATORS, name), version)
        find_champion(warehouse, calibrators)  # raises if the version cannot be read, so that it does not take over
        if experiment:
            calibrators = apply_serving_settings(warehouse, experiment, calibrators)
        warehouse.amend(tables.CALIBRATORS, name, calibrators, command, f"calibrant {command}: {message}")
    return message


def choose_cascade(project: Project, name: str, version: int | None, choice: Choice, command: str) -> str:
    """As `choose_champion`, for a cascade's policy."""
    warehouse, first_stage = Warehouse(project.warehouse_path), project.settings.cascades[name].stages[0]
    with warehouse.lock(first_stage):
        versions = warehouse.read(CASCADE_VERSIONS, first_stage)
        history, message = choice(
            versions.filter(cascade_name=name).with_columns(pruned=False, suspect_labels=0), version
        )
        versions = versions.remove(cascade_name=name).vstack(history.select(versions.columns))
        warehouse.amend(CASCADE_VERSIONS, first_stage, versions, command, f"calibrant {command}: {message}")
    return message


def tables_to_follow(project: Project, name: str) -> list[tables.Table]:
    """Return the tables to rebuild after a choice. They read no new file or other experiment, and call no model."""
    experiment = list_experiments(project).experiments.get(name)
    steps = (step for step in downstream_of(tables.ARRIVALS) if not step.calls)
    return [step.table for step in steps if not (experiment and step.linked_tables(experiment))]
