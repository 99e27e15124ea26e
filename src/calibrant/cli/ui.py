"""`calibrant ui` and `calibrant daemon`: run Dagster's daemon, with or without its web interface."""

from calibrant.config.project import Project
from calibrant.pipelines.automation import build_definitions
from calibrant.pipelines.launching import serve
from calibrant.steps.experiments import list_experiments


def start_dagster(project: Project, port: int | None) -> None:
    build_definitions(project.root)  # a mistake in the schedule is easier to see here than in Dagster's log
    serve(project, list(list_experiments(project).experiments), port)
