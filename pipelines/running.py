"""`calibrant run`: bring experiments up to date, one failure not stopping the rest."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from rich.table import Table

from calibrant import tables
from calibrant.errors import CalibrantError, first_line, suggest
from calibrant.estimate import estimate
from calibrant.experiments import Experiment, Listing, list_experiments
from calibrant.freshness import stale_tables
from calibrant.pipelines.display import out, say, show
from calibrant.pipelines.status import show_results
from calibrant.project import CONFIG, Project
from calibrant.store.catalog import publish_catalog
from calibrant.store.warehouse import Warehouse
from calibrant.tools import Tools

Launch = Callable[[str, Sequence[tables.Table]], None]  # of an experiment, with the tables to build even if fresh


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
    _raise_for(update(project, listing, retry_failed), total := len(listing.experiments) + len(listing.problems))
    if total > 1:
        show(f"All {total} experiments are up to date.")


def update(
    project: Project, listing: Listing, retry_failed: bool = False, launch: Launch | None = None
) -> dict[str, str]:
    """Returns the cause of each failure. Without `launch`, runs go to the project's own Dagster instance."""
    warehouse = Warehouse(project.warehouse_path)
    publish_catalog(warehouse)
    failures = dict(listing.problems)
    with ExitStack() as stack:
        # In the order of their models, so that each loads once.
        for experiment in sorted(listing.experiments.values(), key=lambda each: each.model_name or ""):
            try:
                if stale := list(stale_tables(experiment, warehouse)) or retry_failed:
                    say(f"{experiment.name}: running")
                    from calibrant.pipelines.launching import launcher  # a run with nothing to do needs no Dagster

                    launch = launch or stack.enter_context(launcher(project)).run
                    launch(experiment.name, [tables.GENERATIONS, tables.ANSWERS] if retry_failed else [])
                # Recorded answers try every method unasked, and only `status` lists all that they cannot have.
                asked = bool(experiment.model or experiment.dataset.methods)
                show_results(experiment.name, "updated" if stale else "already up to date", warehouse, asked)
            except CalibrantError as error:
                failures[experiment.name] = str(error)
            except Exception as error:  # such as a GPU out of memory: the next model may still fit
                trace = "The run's log in `calibrant ui` has the trace."
                failures[experiment.name] = f"{type(error).__name__}: {first_line(error)} {trace}"
    return failures


def dry_run(project: Project, listing: Listing) -> None:
    table = Table("experiment", "stale tables", "calls", "prompt tokens, about", "reply tokens, at most", box=None)
    failures = dict(listing.problems)
    with closing(Tools(project)) as tools:
        for experiment in listing.experiments.values():
            try:
                table.add_row(experiment.name, *(f"{count:,}" for count in _cost(experiment, tools)))
            except CalibrantError as error:
                failures[experiment.name] = str(error)
    out.print(table)
    _raise_for(failures, len(listing.experiments) + len(listing.problems))


def _cost(experiment: Experiment, tools: Tools) -> list[int]:
    stale = stale_tables(experiment, Warehouse(experiment.project.warehouse_path))
    if tables.ANSWERS.name not in stale:
        return [len(stale), 0, 0, 0]
    return [len(stale), *vars(estimate(experiment, tools)).values()]


def _raise_for(failures: dict[str, str], total: int) -> None:
    if failures:
        summary = [f"{len(failures)} of {total} failed."] if total > 1 else []
        raise CalibrantError("\n".join([*summary, *(f"{name}: {why}" for name, why in failures.items())]))
