"""Start Dagster for a project: a run in this process, or the daemon and web interface."""

import json
import logging
import os
import sqlite3
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NoReturn
from uuid import uuid4

import dagster as dg
from dagster._core.instance.ref import InstanceRef
from sqlalchemy.exc import DatabaseError

from calibrant._internal.files import atomic_write
from calibrant.config.project import Project, format_yaml, parse_yaml
from calibrant.engines.model_pool import ModelPool
from calibrant.errors import CalibrantError
from calibrant.operations.scaffolding import dagster_file
from calibrant.pipelines.event_log import EventLog
from calibrant.pipelines.graph import build_graph
from calibrant.pipelines.in_process import RunLauncher, execute
from calibrant.resources.liveness import fail_dead_runs, mark_alive
from calibrant.resources.names import NIGHT_TAG, PARTITION_TAG, SETTINGS_TAG, Names
from calibrant.steps.step import CALIBRATE
from calibrant.store.warehouse import Warehouse
from calibrant.tables import Table

logger = logging.getLogger(__name__)

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # the interface has the full log
USE_DG_INSTEAD = "ignore:Function `dev_command` is superseded"  # advice for us, which users cannot act on


class Launcher:
    """Runs jobs in this process, so that they share their models.

    With a `night`, the runs are tagged with it. The `parent` is the run that starts them, if one does.
    """

    def __init__(
        self,
        project: Project,
        model_pool: ModelPool,
        instance: dg.DagsterInstance,
        names: Names,
        night: str | None,
        parent: dg.DagsterRun | None = None,
    ) -> None:
        self._project = project
        self._names = names
        self._night = night
        self._parent = parent
        self._graph = build_graph(project.root, names, bool(project.settings.publish), model_pool)
        self._instance = instance

    def run(
        self,
        experiment: str,
        rebuild: Sequence[Table] = (),
        only: Sequence[Table] = (),
        job: str = CALIBRATE,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """Run a job for one experiment.

        `rebuild` names tables to build even if they are fresh, and `only` limits the job to some of its tables.
        `settings` changes keys of calibrant.yaml for this run alone.
        """
        names = self._names
        names.register(self._instance, [experiment])
        tags = {PARTITION_TAG: experiment} | ({NIGHT_TAG: self._night} if self._night else {})
        if settings:
            tags[SETTINGS_TAG] = json.dumps(settings)
        options = {"config": {"rebuild": [table.name for table in rebuild]}}
        run_config = {**QUIET, "resources": {names.project_resource: options}}
        selection = [names.asset(table.name) for table in only]
        run_id = str(uuid4())
        try:
            with mark_alive(self._project.warehouse_path, run_id):
                definition = self._graph.resolve_job_def(names.of(job))
                execute(definition, self._instance, run_id, run_config, tags, selection, self._parent)
        except dg.Failure as error:
            if isinstance(error.__cause__, CalibrantError):
                raise error.__cause__ from None
            raise


@contextmanager
def launcher(project: Project, night: str | None = None) -> Iterator[Launcher]:
    with closing(ModelPool(project)) as model_pool, _instance(project) as instance:
        try:
            yield Launcher(project, model_pool, instance, Names(), night)
        finally:
            if model_pool.budget_tracker.spent.calls:
                logger.info("Spent %s.", model_pool.budget_tracker.spent)


def serve(project: Project, experiments: list[str], port: int | None) -> NoReturn:
    """Replace this process with Dagster's daemon. Given a port, serve the web interface too."""
    with _instance(project) as instance:
        Names().register(instance, experiments)
    os.chdir(_home(project))  # else Dagster warns of a second dagster.yaml
    environment = {**os.environ, "DAGSTER_HOME": str(_home(project)), "CALIBRANT_PROJECT": str(project.root)}
    workspace = dagster_file(project.root, "workspace.yaml")
    daemon = [str(Path(sysconfig.get_path("scripts")) / "dagster-daemon"), "run"]
    interface = ["-W", USE_DG_INSTEAD, "-m", "dagster", "dev", "--host", "127.0.0.1", "--port", str(port)]
    command = interface if port else daemon
    os.execve(sys.executable, [sys.executable, *command, "--workspace", str(workspace)], environment)


def _home(project: Project) -> Path:
    return project.warehouse_path / "dagster"


def _instance(project: Project) -> dg.DagsterInstance:
    """Open the project's Dagster instance, which lives in the warehouse and is configured by dagster.yaml."""
    # Two first runs would otherwise create Dagster's databases at once.
    with Warehouse(project.warehouse_path).lock("_dagster"):
        home, settings = _home(project), _instance_settings(project)
        if not home.exists():
            # Dagster does not mend a database whose making was cut short, so it makes them in a draft.
            with atomic_write(home) as draft:
                draft.mkdir()
                (draft / "dagster.yaml").write_bytes(settings)
                with _open(draft) as first:
                    first.all_instigator_state()
        with atomic_write(home / "dagster.yaml") as draft:
            draft.write_bytes(settings)
        instance = _open(home)
    fail_dead_runs(project.warehouse_path, instance)
    return instance


def _instance_settings(project: Project) -> bytes:
    """Return the project's dagster.yaml, with our run launcher unless it names another."""
    settings = parse_yaml(dagster_file(project.root, "dagster.yaml").read_text(encoding="utf-8-sig"), "dagster.yaml")
    if isinstance(settings, dict):  # or else Dagster says what is wrong
        settings.setdefault("run_launcher", {"module": RunLauncher.__module__, "class": RunLauncher.__name__})
    return format_yaml(settings).encode()


def _open(home: Path) -> dg.DagsterInstance:
    try:
        instance = dg.DagsterInstance.from_ref(InstanceRef.from_dir(str(home), overrides=_quicker_event_log(home)))
        instance.get_runs_count()
        instance.get_dynamic_partitions("experiments")
        return instance
    except DatabaseError as error:
        if not isinstance(error.orig, sqlite3.DatabaseError) or isinstance(error.orig, sqlite3.OperationalError):
            raise
        raise CalibrantError(
            f"Dagster's run history in {home} is damaged. Delete that folder. It holds none of your results."
        ) from error
    except dg.DagsterInvalidConfigError as error:
        cause = error.errors[0].message.split("Stack Trace")[0]
        raise CalibrantError(f"dagster.yaml: {' '.join(cause.split())}") from error


def _quicker_event_log(home: Path) -> dict[str, Any]:
    """Return the setting for our event log, unless dagster.yaml says where to store the history."""
    settings = parse_yaml((home / "dagster.yaml").read_text(encoding="utf-8"), "dagster.yaml")
    if not isinstance(settings, dict) or settings.keys() & {"storage", "event_log_storage"}:
        return {}
    config = {"base_dir": str(home / "history" / "runs")}
    return {"event_log_storage": {"module": EventLog.__module__, "class": EventLog.__name__, "config": config}}
