"""The nightly job: bring everything up to date, write the report, and report alarms and failures."""

from collections.abc import Sequence

from calibrant.config.project import Project
from calibrant.errors import CalibrantError
from calibrant.operations.alerts import Alerts, announce
from calibrant.operations.reporting import REPORT, refresh_report
from calibrant.operations.update import Launch, OnSuccess, record_failure, update
from calibrant.steps.experiments import list_experiments


def nightly(project: Project, launch: Launch, names: Sequence[str] = (), on_success: OnSuccess | None = None) -> Alerts:
    """Run the night for the named experiments, or all, and return what people were told."""
    try:
        chosen = list_experiments(project).choose(names)
        failures = update(project, chosen, launch, on_success=on_success)
    except (CalibrantError, OSError) as error:  # the webhook must hear of this too
        return announce(project, [], {project.root.name: str(error)})
    with record_failure(failures, REPORT):
        refresh_report(project)
    return announce(project, list(chosen.experiments), failures)
