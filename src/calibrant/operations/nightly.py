"""The night: bring everything up to date, write the report, and tell of alarms and failures."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from calibrant.config.project import Project, load_project
from calibrant.errors import CalibrantError
from calibrant.operations.alerts import Alerts, announce, announce_broken_config, has_untold_alarms
from calibrant.operations.publish import awaits_publishing
from calibrant.operations.reporting import REPORT, refresh_report
from calibrant.operations.update import Launch, OnSuccess, record_failure, update
from calibrant.scoring.registry import find_methods
from calibrant.steps.experiments import Experiment, list_experiments
from calibrant.steps.freshness import stale_tables
from calibrant.store.warehouse import Warehouse
from calibrant.tables import CALIBRATORS

OUTCOMES = {"champion": "was promoted", "retired": "was promoted", "rejected": "was rejected", "held": "is held"}


def night_name(start: datetime) -> str:
    return f"{start.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def load_for_night(root: Path) -> Project:
    """Load the project. If its calibrant.yaml is broken, tell the webhook before raising."""
    try:
        project = load_project(root)
        find_methods(project.settings.methods)
        return project
    except CalibrantError as error:
        announce_broken_config(root, error)
        raise


def nightly(project: Project, launch: Launch, names: Sequence[str] = (), on_success: OnSuccess | None = None) -> Alerts:
    """Run the night for the named experiments, or all, one after another. Return what people were told."""
    failures: dict[str, str] = {}
    experiments: list[str] = []
    with record_failure(failures, project.root.name):  # the webhook must hear of any failure
        chosen = list_experiments(project).choose(names)
        experiments = list(chosen.experiments)
        failures |= update(project, chosen, launch, on_success=on_success)
    return close_night(project, experiments, failures)


def close_night(project: Project, experiments: list[str], failures: dict[str, str]) -> Alerts:
    """Write the report, and tell of the failures and of any alarm that has not been told yet."""
    failures = dict(failures)
    if experiments:
        with record_failure(failures, REPORT):
            refresh_report(project)
    return announce(project, experiments, failures)


def describe_outcome(project: Project, name: str, since: datetime) -> str:
    """Say which versions of an experiment's calibrator were fitted since then, and what became of each."""
    try:
        versions = Warehouse(project.warehouse_path).read(CALIBRATORS, name)
    except CalibrantError as error:
        return str(error)
    fitted = versions.filter(pl.col("fitted_at") >= since).select("version", "status", "reason")
    sentences = [f"Version {version} {OUTCOMES[status]}: {reason}." for version, status, reason in fitted.iter_rows()]
    champions = versions.filter(status="champion")["version"]
    if champions.is_empty():
        sentences.append("There is no champion yet.")
    elif champions[0] not in fitted["version"]:
        sentences.append(f"Version {champions[0]} stays the champion.")
    return " ".join(sentences if fitted.height else ["Nothing was fitted.", *sentences])


def due_experiments(project: Project) -> list[str]:
    """Return what needs a run tonight. That includes a dataset with a problem, so that its run fails with the cause."""
    listing = list_experiments(project)
    return [*listing.problems, *(name for name, experiment in listing.experiments.items() if _is_due(experiment))]


def _is_due(experiment: Experiment) -> bool:
    try:
        warehouse = Warehouse(experiment.project.warehouse_path)
        if stale_tables(experiment, warehouse) or has_untold_alarms(warehouse, experiment.name):
            return True
        return awaits_publishing(experiment.project, experiment.name)
    except CalibrantError:
        return True
