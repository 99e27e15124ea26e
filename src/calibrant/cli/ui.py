"""`calibrant ui` and `calibrant daemon`: run Dagster's daemon, with or without its web interface."""

from calibrant.config.project import Project
from calibrant.pipelines import definitions_for
from calibrant.pipelines.launching import serve
from calibrant.steps.experiments import list_experiments


def start_dagster(project: Project, port: int | None) -> None:
    definitions_for(project.root)  # a mistake in the schedule is easier to see here than in Dagster's log
    serve(project, list(list_experiments(project).experiments), port)
