"""Bring experiments up to date. One experiment's failure does not stop the others."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

from calibrant import tables
from calibrant.config import Model
from calibrant.config.project import Project
from calibrant.errors import CalibrantError, first_line
from calibrant.steps.experiments import Experiment, ExperimentList
from calibrant.steps.freshness import stale_tables
from calibrant.steps.training import find_adapter
from calibrant.store.catalog import publish_catalog
from calibrant.store.warehouse import Warehouse

logger = logging.getLogger(__name__)
ASKING = (tables.GENERATIONS, tables.ANSWERS, tables.SCORES, tables.DOUBT_SCORES)  # the steps that may call a model


class Launch(Protocol):
    def __call__(
        self, experiment: str, rebuild: Sequence[tables.Table] = (), only: Sequence[tables.Table] = ()
    ) -> None: ...


def update(
    project: Project,
    listing: ExperimentList,
    launch: Launch,
    retry_failed: bool = False,
    on_success: Callable[[Experiment, bool], None] | None = None,
) -> dict[str, str]:
    """Returns the cause of each failure."""
    warehouse = Warehouse(project.warehouse_path)
    publish_catalog(warehouse)
    failures = dict(listing.problems)
    experiments = sorted(listing.experiments.values(), key=lambda each: each.model_name or "")
    rebuild, updated = ASKING if retry_failed else (), set()

    def start(name: str, only: Sequence[tables.Table] = ()) -> None:
        logger.info("%s: %s", name, "answering" if only else "running")
        launch(name, rebuild, only)
        updated.add(name)

    for experiment in experiments if len(experiments) > 1 and any(map(_swaps_models, experiments)) else ():
        with record_failure(failures, experiment.name):
            if experiment.model and (retry_failed or "generations" in stale_tables(experiment, warehouse)):
                start(experiment.name, only=[tables.EXAMPLES, tables.GENERATIONS])
    for experiment in (each for each in experiments if each.name not in failures):
        with record_failure(failures, name := experiment.name):
            if retry_failed or stale_tables(experiment, warehouse):
                start(name)
            if on_success:
                on_success(experiment, name in updated)
    return failures


def _swaps_models(experiment: Experiment) -> bool:
    judge = experiment.judge.model
    has_local_judge = isinstance(judge, Model) and judge.engine != "openai" and judge != experiment.model
    with suppress(CalibrantError):  # its own run will tell of that
        return has_local_judge or bool(find_adapter(experiment)[0])
    return False


@contextmanager
def record_failure(failures: dict[str, str], name: str) -> Iterator[None]:
    try:
        yield
    except CalibrantError as error:
        failures[name] = str(error)
    except Exception as error:  # such as a GPU out of memory: the next model may still fit
        failures[name] = f"{type(error).__name__}: {first_line(error)} The run's log in `calibrant ui` has the trace."
