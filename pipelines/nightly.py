"""The nightly job: bring everything up to date, write the report, and tell people what needs them."""

from collections.abc import Sequence

from calibrant.alerts import News, announce
from calibrant.errors import CalibrantError
from calibrant.experiments import list_experiments
from calibrant.pipelines.reporting import REPORT, refresh_report
from calibrant.pipelines.running import Launch, choose, noting, update
from calibrant.project import Project


def nightly(project: Project, names: Sequence[str] = (), launch: Launch | None = None) -> News:
    try:
        listing = choose(list_experiments(project), names)
        experiments, failures = list(listing.experiments), update(project, listing, launch=launch)
        with noting(failures, REPORT):
            refresh_report(project)
    except (CalibrantError, OSError) as error:  # people must hear of this too
        experiments, failures = [], {project.root.name: str(error)}
    return announce(project, experiments, failures)
