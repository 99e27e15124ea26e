"""The nightly job: bring everything up to date, write the report, and report alarms and failures."""

from collections.abc import Sequence
from pathlib import Path

from calibrant.config.project import Project, load_project
from calibrant.errors import CalibrantError
from calibrant.operations.alerts import Alerts, announce, announce_broken_config
from calibrant.operations.reporting import REPORT, refresh_report
from calibrant.operations.update import Launch, OnSuccess, record_failure, update
from calibrant.steps.experiments import list_experiments


def load_for_night(root: Path) -> Project:
    """Load the project. If its calibrant.yaml is broken, tell the webhook before raising."""
    try:
        return load_project(root)
    except CalibrantError as error:
        announce_broken_config(root, error)
        raise


def nightly(project: Project, launch: Launch, names: Sequence[str] = (), on_success: OnSuccess | None = None) -> Alerts:
    """Run the night for the named experiments, or all, and return what people were told."""
    failures: dict[str, str] = {}
    experiments: list[str] = []
    with record_failure(failures, project.root.name):  # the webhook must hear of any failure
        chosen = list_experiments(project).choose(names)
        experiments = list(chosen.experiments)
        failures |= update(project, chosen, launch, on_success=on_success)
        with record_failure(failures, REPORT):
            refresh_report(project)
    return announce(project, experiments, failures)
