"""`calibrant run`: bring experiments up to date, one failure not stopping the rest."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Protocol

from calibrant import tables
from calibrant.errors import CalibrantError, first_line, suggest
from calibrant.experiments import Experiment, Listing, list_experiments
from calibrant.freshness import stale_tables
from calibrant.pipelines.display import say, show
from calibrant.pipelines.status import show_results
from calibrant.project import CONFIG, Project
from calibrant.settings import Model
from calibrant.store.catalog import publish_catalog
from calibrant.store.warehouse import Warehouse
from calibrant.teaching import find_adapter

ASKING = (tables.GENERATIONS, tables.ANSWERS, tables.SCORES, tables.DOUBT_SCORES)  # the steps that may call a model


class Launch(Protocol):
    def __call__(
        self, experiment: str, rebuild: Sequence[tables.Table] = (), only: Sequence[tables.Table] = ()
    ) -> None: ...


def choose(listing: Listing, names: Sequence[str]) -> Listing:
    """The named experiments, or all. A dataset's name stands for all of its experiments."""
    if not (listing.experiments or listing.problems):
        raise CalibrantError("The project has no datasets. Add one with `calibrant add FILE --name NAME`.")
    if not names:
        return listing
    chosen = [experiment for name in names for experiment in listing.of_dataset(name) or [listing.find(name)]]
    return Listing({experiment.name: experiment for experiment in chosen}, {})


def choose_dataset(project: Project, name: str) -> Listing:
    """A dataset's experiments: one for each model, unless it names its own or has recorded answers."""
    if name not in project.settings.datasets:
        raise CalibrantError(f"There is no dataset {name!r}. {suggest(name, project.settings.datasets)}")
    experiments = list_experiments(project).of_dataset(name)
    if others := [model for model in project.settings.models if model not in (e.model_name for e in experiments)]:
        why = "has recorded answers" if experiments[0].name == name else f"names its own models in {CONFIG}"
        say(f"{name} {why}, so these are left out: {', '.join(others)}.")
    return Listing({experiment.name: experiment for experiment in experiments}, {})


def run(project: Project, listing: Listing, retry_failed: bool = False) -> None:
    raise_for(update(project, listing, retry_failed), total := len(listing.experiments) + len(listing.problems))
    if total > 1:
        show(f"All {total} experiments are up to date.")


def update(
    project: Project, listing: Listing, retry_failed: bool = False, launch: Launch | None = None
) -> dict[str, str]:
    """Returns the cause of each failure. Without `launch`, runs go to the project's own Dagster instance."""
    warehouse = Warehouse(project.warehouse_path)
    publish_catalog(warehouse)
    failures = dict(listing.problems)
    # In the order of their models, so that each loads once.
    experiments = sorted(listing.experiments.values(), key=lambda each: each.model_name or "")
    rebuild, updated = ASKING if retry_failed else (), set()
    with ExitStack() as stack:

        def start(name: str, only: Sequence[tables.Table] = ()) -> None:
            from calibrant.pipelines.launching import launcher  # a run with nothing to do needs no Dagster

            nonlocal launch
            say(f"{name}: {'answering' if only else 'running'}")
            launch = launch or stack.enter_context(launcher(project)).run
            launch(name, rebuild, only)
            updated.add(name)

        # A local judge or an adapter would push the answering model out after each dataset, so all answer first.
        for experiment in experiments if len(experiments) > 1 and any(map(_swaps_models, experiments)) else ():
            with noting(failures, experiment.name):
                if experiment.model and (retry_failed or "generations" in stale_tables(experiment, warehouse)):
                    start(experiment.name, only=[tables.EXAMPLES, tables.GENERATIONS])
        for experiment in (each for each in experiments if each.name not in failures):
            with noting(failures, name := experiment.name):
                if retry_failed or stale_tables(experiment, warehouse):
                    start(name)
                # Recorded answers try every method unasked, and only `status` lists all that they cannot have.
                asked = bool(experiment.model or experiment.dataset.methods)
                show_results(name, "updated" if name in updated else "already up to date", warehouse, asked)
    return failures


def _swaps_models(experiment: Experiment) -> bool:
    judge = experiment.judge.model
    has_local_judge = isinstance(judge, Model) and judge.engine != "openai" and judge != experiment.model
    with suppress(CalibrantError):  # its own run will tell of that
        return has_local_judge or bool(find_adapter(experiment)[0])
    return False


@contextmanager
def noting(failures: dict[str, str], name: str) -> Iterator[None]:
    try:
        yield
    except CalibrantError as error:
        failures[name] = str(error)
    except Exception as error:  # such as a GPU out of memory: the next model may still fit
        failures[name] = f"{type(error).__name__}: {first_line(error)} The run's log in `calibrant ui` has the trace."


def raise_for(failures: dict[str, str], total: int) -> None:
    if failures:
        summary = [f"{len(failures)} of {total} failed."] if total > 1 else []
        raise CalibrantError("\n".join([*summary, *(f"{name}: {why}" for name, why in failures.items())]))
