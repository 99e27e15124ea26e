"""`calibrant run`: bring experiments up to date, one failure not stopping the rest."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache

from calibrant import tables
from calibrant.cli.display import print_result, print_status
from calibrant.cli.status import show_results
from calibrant.config.project import CONFIG, Project
from calibrant.errors import CalibrantError, suggest
from calibrant.operations.update import Launch, update
from calibrant.steps.experiments import Experiment, ExperimentList, list_experiments
from calibrant.store.warehouse import Warehouse


def choose_dataset(project: Project, name: str) -> ExperimentList:
    """A dataset's experiments: one for each model, unless it names its own or has recorded answers."""
    if name not in project.settings.datasets:
        raise CalibrantError(f"There is no dataset {name!r}. {suggest(name, project.settings.datasets)}")
    experiments = list_experiments(project).of_dataset(name)
    if others := [model for model in project.settings.models if model not in (e.model_name for e in experiments)]:
        why = "has recorded answers" if experiments[0].name == name else f"names its own models in {CONFIG}"
        print_status(f"{name} {why}, so these are left out: {', '.join(others)}.")
    return ExperimentList({experiment.name: experiment for experiment in experiments}, {})


def run(project: Project, listing: ExperimentList, retry_failed: bool = False) -> None:
    with lazy_launch(project) as launch:
        failures = update(project, listing, launch, retry_failed, result_printer)
    raise_for(failures, total := len(listing.experiments) + len(listing.problems))
    if total > 1:
        print_result(f"All {total} experiments are up to date.")


@contextmanager
def lazy_launch(project: Project) -> Iterator[Launch]:
    """Give a function that launches runs. Only its first call starts Dagster, which takes seconds."""
    with ExitStack() as stack:

        @cache
        def start_dagster() -> Launch:
            from calibrant.pipelines.launching import launcher

            return stack.enter_context(launcher(project)).run

        def launch(experiment: str, rebuild: Sequence[tables.Table] = (), only: Sequence[tables.Table] = ()) -> None:
            start_dagster()(experiment, rebuild, only)

        yield launch


def result_printer(experiment: Experiment, was_updated: bool) -> None:
    asked = bool(experiment.model or experiment.dataset.methods)
    state = "updated" if was_updated else "already up to date"
    show_results(experiment.name, state, Warehouse(experiment.project.warehouse_path), asked)


def raise_for(failures: dict[str, str], total: int) -> None:
    if failures:
        summary = [f"{len(failures)} of {total} failed."] if total > 1 else []
        raise CalibrantError("\n".join([*summary, *(f"{name}: {why}" for name, why in failures.items())]))
