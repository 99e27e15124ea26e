"""Bring experiments up to date. One experiment's failure does not stop the others."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from calibrant import tables
from calibrant.config import DEFAULT_WAREHOUSE
from calibrant.config.project import Project
from calibrant.errors import CalibrantError, first_line
from calibrant.operations.publish import publish
from calibrant.operations.repair import repair_tables
from calibrant.steps.experiments import Experiment, ExperimentList
from calibrant.steps.freshness import stale_tables
from calibrant.steps.graph import steps_of
from calibrant.steps.step import CALIBRATE, AdaptedModel
from calibrant.store.catalog import CATALOG, publish_catalog
from calibrant.store.warehouse import Warehouse

logger = logging.getLogger(__name__)

OnSuccess = Callable[[Experiment, bool], None]  # takes an experiment, and whether anything had to be run for it


class Launch(Protocol):
    """Runs the job `calibrate` for an experiment. See `Launcher.run`."""

    def __call__(
        self, experiment: str, rebuild: Sequence[tables.Table] = (), only: Sequence[tables.Table] = ()
    ) -> None: ...


def update(
    project: Project,
    chosen: ExperimentList,
    launch: Launch,
    retry_failed: bool = False,
    on_success: OnSuccess | None = None,
) -> dict[str, str]:
    """Run each experiment that is stale, and return the cause of each failure by experiment."""
    warehouse = Warehouse(project.warehouse_path)
    _warn_of_results_left_behind(project, warehouse)
    failures = dict(chosen.problems)
    for experiment in chosen.experiments.values():
        with record_failure(failures, experiment.name):
            repair_tables(experiment, warehouse)
    if not failures.keys() & chosen.experiments.keys():  # or the catalog's error would repeat the experiment's
        with record_failure(failures, CATALOG):
            publish_catalog(warehouse)
    # Those that read others go last. Otherwise they are sorted by model, so that each is loaded once.
    sound = [experiment for experiment in chosen.experiments.values() if experiment.name not in failures]
    experiments = sorted(
        sound, key=lambda each: (bool(each.cascades), bool(each.dataset.second_opinions), each.model_name or "")
    )
    # A failed call is not cached, so rebuilding its table tries it again.
    rebuild = [step.table for step in steps_of(CALIBRATE) if step.calls] if retry_failed else []

    answered = set()
    # A second local model would push the answering model out of memory after each dataset, so all answer first.
    if len(experiments) > 1 and any(_needs_second_local_model(experiment) for experiment in experiments):
        for experiment in experiments:
            with record_failure(failures, experiment.name):
                is_due = retry_failed or tables.GENERATIONS.name in stale_tables(experiment, warehouse)
                if experiment.model and is_due:
                    logger.info("%s: answering", experiment.name)
                    launch(experiment.name, rebuild, only=[tables.EXAMPLES, tables.GENERATIONS])
                    answered.add(experiment.name)

    for experiment in experiments:
        if experiment.name in failures:
            continue
        with record_failure(failures, experiment.name):
            is_due = retry_failed or bool(stale_tables(experiment, warehouse))
            if is_due:
                logger.info("%s: running", experiment.name)
                launch(experiment.name, rebuild)
            else:  # a run publishes by itself
                publish(project, [experiment.name])
            if on_success:
                on_success(experiment, is_due or experiment.name in answered)
    return failures


def _warn_of_results_left_behind(project: Project, warehouse: Warehouse) -> None:
    default = project.root / DEFAULT_WAREHOUSE
    if not warehouse.experiments() and Warehouse(default).experiments():
        logger.warning(
            "%s is empty, so all is built and paid for anew. To keep the results in %s, stop and move them there.",
            warehouse.root,
            default,
        )


def _needs_second_local_model(experiment: Experiment) -> bool:
    try:
        models = [model for step in steps_of(CALIBRATE) for model in step.language_models(experiment)]
    except CalibrantError:  # the experiment's own run will report it
        return False
    return any(
        isinstance(model, AdaptedModel) or (model.engine != "openai" and model != experiment.model) for model in models
    )


@contextmanager
def record_failure(failures: dict[str, str], name: str) -> Iterator[None]:
    """Catch any error of the block, and put its message in `failures` under `name`."""
    try:
        yield
    except CalibrantError as error:
        failures[name] = str(error)
    except Exception as error:  # such as a GPU out of memory: the next model may still fit
        failures[name] = f"{type(error).__name__}: {first_line(error)} The run's log in `calibrant ui` has the trace."
