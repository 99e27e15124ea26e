"""`calibrant backfill`: run one dataset against every model."""

from calibrant.cli.display import print_status
from calibrant.cli.run import run
from calibrant.config.project import CONFIG, Project
from calibrant.errors import CalibrantError, suggest
from calibrant.steps.experiments import ExperimentList, list_experiments


def backfill(project: Project, dataset: str, dry_run: bool, retry_failed: bool) -> None:
    if dataset not in project.settings.datasets:
        raise CalibrantError(f"There is no dataset {dataset!r}. {suggest(dataset, project.settings.datasets)}")
    experiments = list_experiments(project).of_dataset(dataset)
    used = {experiment.model_name for experiment in experiments}
    if left_out := [model for model in project.settings.models if model not in used]:
        why = "has recorded answers" if experiments[0].name == dataset else f"names its own models in {CONFIG}"
        print_status(f"{dataset} {why}, so these are left out: {', '.join(left_out)}.")
    run(project, ExperimentList({experiment.name: experiment for experiment in experiments}, {}), dry_run, retry_failed)
