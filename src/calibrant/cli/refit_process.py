"""A process that refits for the review page. It starts with the page, so no refit waits for imports.

In a process of its own, a fit cannot hold up the labelling.
"""

import multiprocessing
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from calibrant import tables
from calibrant._internal.garbage import collecting_rarely
from calibrant.cli.display import show_library_logs
from calibrant.cli.launching import lazy_launch
from calibrant.cli.status import print_run_results
from calibrant.config import Model
from calibrant.config.project import Project, load_project
from calibrant.engines.model_pool import ModelPool
from calibrant.errors import CalibrantError
from calibrant.operations.repair import repair_tables
from calibrant.operations.reporting import refresh_report
from calibrant.operations.update import record_failure
from calibrant.steps.building import Builder
from calibrant.steps.experiments import list_experiments
from calibrant.steps.graph import all_steps, upstream_of
from calibrant.store.warehouse import Warehouse

READ_BY_PAGE = (tables.DRIFT, tables.CONFIDENCES, tables.THRESHOLDS)
SLOW_TO_IMPORT = ("calibration.fit_version", "calibration.level", "steps.promotion", "monitoring.drift")

Task = Callable[[Project, Sequence[str]], None]  # takes the names of experiments


class RefitProcess:
    """Use it from one thread at a time, and close it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._start()

    def refit(self, names: Sequence[str]) -> None:
        """Build the tables that the page reads."""
        self._ask(_refit, names)

    def finish(self, names: Sequence[str]) -> None:
        """Build the other tables and the report, in a run that Dagster records and that publishes."""
        self._ask(_finish, names)

    def close(self) -> None:
        self._process.terminate()
        self._process.join()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, self._root))
        with theirs:
            self._process.start()

    def _ask(self, task: Task, names: Sequence[str]) -> None:
        if not self._process.is_alive():
            self._start()
        try:
            self._connection.send((task, names))
            failure = self._connection.recv()
        except (EOFError, OSError):
            failure = "Its process stopped, perhaps for want of memory. Try again, or use `calibrant run`."
        if failure:
            raise CalibrantError(failure)


def _serve(connection: Connection, root: Path) -> None:
    with suppress(EOFError, KeyboardInterrupt, OSError):  # the page has gone
        show_library_logs()
        for module in SLOW_TO_IMPORT:
            import_module(f"calibrant.{module}")
        all_steps()
        while True:
            task, names = connection.recv()
            failures: dict[str, str] = {}
            with record_failure(failures, "task"), collecting_rarely():
                task(load_project(root), names)
            connection.send(failures.get("task"))


def _refit(project: Project, names: Sequence[str]) -> None:
    """Dagster takes seconds over a run. It is needed only to wait for the GPU, or to build other experiments."""
    warehouse, steps = Warehouse(project.warehouse_path), upstream_of(READ_BY_PAGE)
    for experiment in map(list_experiments(project).find, names):
        models = [model for step in steps for model in step.language_models(experiment)]
        may_need_gpu = any(not isinstance(model, Model) or model.engine != "openai" for model in models)
        if may_need_gpu or any(step.linked_tables(experiment) for step in steps):
            with lazy_launch(project) as launch:
                launch(experiment.name, only=[step.table for step in steps])
            continue
        repair_tables(experiment, warehouse)
        with warehouse.lock(experiment.name), closing(ModelPool(project)) as model_pool:
            builder = Builder(experiment, warehouse, model_pool, run_id="review")
            for step in steps:
                if not builder.is_fresh(step):
                    builder.build(step)


def _finish(project: Project, names: Sequence[str]) -> None:
    with lazy_launch(project) as launch:
        for name in names:
            launch(name)
            print_run_results(list_experiments(project).find(name), was_updated=True)
    refresh_report(project)
