"""The nightly job: bring everything up to date, write the report, and tell people what needs them."""

from collections.abc import Callable, Sequence

from calibrant.config.project import Project
from calibrant.errors import CalibrantError
from calibrant.operations.alerts import Alerts, announce
from calibrant.operations.reporting import REPORT, refresh_report
from calibrant.operations.update import Launch, record_failure, update
from calibrant.steps.experiments import Experiment, list_experiments


def nightly(
    project: Project,
    launch: Launch,
    names: Sequence[str] = (),
    on_success: Callable[[Experiment, bool], None] | None = None,
) -> Alerts:
    try:
        listing = list_experiments(project).choose(names)
        experiments, failures = list(listing.experiments), update(project, listing, launch, on_success=on_success)
        with record_failure(failures, REPORT):
            refresh_report(project)
    except (CalibrantError, OSError) as error:  # people must hear of this too
        experiments, failures = [], {project.root.name: str(error)}
    return announce(project, experiments, failures)
