"""What Dagster's daemon runs: the schedules, and a sensor that registers experiments as partitions."""

from contextlib import closing
from pathlib import Path
from typing import Any

import dagster as dg

from calibrant.assets.step_asset import EXPERIMENTS
from calibrant.config import Settings
from calibrant.config.project import CONFIG, load_project
from calibrant.engines.model_pool import ModelPool
from calibrant.errors import CalibrantError
from calibrant.operations.nightly import load_for_night, nightly
from calibrant.pipelines.graph import build_graph
from calibrant.pipelines.launching import Launcher
from calibrant.resources.liveness import fail_dead_runs, mark_alive
from calibrant.steps.experiments import list_experiments
from calibrant.steps.step import TRAIN


def build_definitions(root: Path) -> dg.Definitions:
    try:
        settings = load_project(root).settings
    except CalibrantError:
        settings = Settings()  # so that a run is launched all the same, and fails where people see it
    schedules = [_schedule("nightly", "nightly", settings.nightly.cron, settings, job=_nightly_job(root))]
    if settings.doubt.cron:
        requests = [dg.RunRequest(partition_key=name) for name in settings.doubt.scheduled]
        target = {"job_name": TRAIN, "execution_fn": lambda _: (request for request in requests)}
        schedules.append(_schedule(TRAIN, "doubt", settings.doubt.cron, settings, **target))
    automation = dg.Definitions(schedules=schedules, sensors=[_registrar(root)])
    return dg.Definitions.merge(build_graph(root), automation)


def _nightly_job(root: Path) -> dg.JobDefinition:
    @dg.op
    def recalibrate(context: dg.OpExecutionContext) -> None:
        """Each stale experiment gets a run of its own, in this process, so that a model loads once for all."""
        project = load_for_night(root)
        with mark_alive(project.warehouse_path, context.run.run_id), closing(ModelPool(project)) as model_pool:
            alerts = nightly(project, launch=Launcher(project, model_pool, context.instance).run)
        for line in alerts.lines:
            context.log.warning(line)
        if alerts.failures:
            raise dg.Failure("\n".join(alerts.lines), allow_retries=False)

    # The default IO manager would pickle the op's result.
    @dg.job(name="nightly", resource_defs={"io_manager": dg.mem_io_manager}, executor_def=dg.in_process_executor)
    def job() -> None:
        """Bring every experiment up to date, and report alarms and failures."""
        recalibrate()

    return job


def _schedule(name: str, section: str, cron: str, settings: Settings, **target: Any) -> dg.ScheduleDefinition:
    try:
        return dg.ScheduleDefinition(
            name=f"{name}_schedule",
            cron_schedule=cron,
            execution_timezone=settings.nightly.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
            **target,
        )
    except dg.DagsterInvalidDefinitionError as error:
        raise CalibrantError(
            f"{CONFIG}, {section}.cron: {cron!r} is no schedule. Give five fields, such as '0 2 * * *'."
        ) from error


def _registrar(root: Path) -> dg.SensorDefinition:
    @dg.sensor(minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
    def register_experiments(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Keeps the partitions in step with calibrant.yaml, and marks killed runs as failed. Nothing is run."""
        fail_dead_runs(root / "warehouse", context.instance)
        try:
            listing = list_experiments(load_project(root))
        except CalibrantError as error:
            return dg.SensorResult(skip_reason=str(error))
        known = EXPERIMENTS.get_partition_keys(dynamic_partitions_store=context.instance)
        new = [name for name in listing.experiments if name not in known]
        gone = [name for name in known if not listing.may_have(name)]
        requests = EXPERIMENTS.build_add_request(new), EXPERIMENTS.build_delete_request(gone)
        return dg.SensorResult(
            dynamic_partitions_requests=[request for request in requests if request.partition_keys],
            skip_reason="\n".join(listing.problems.values()) or None,
        )

    return register_experiments
