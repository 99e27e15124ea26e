"""The night under Dagster's daemon.

The schedule requests a run for each experiment that is due. As each ends, a sensor tells of its alarms or its failure.
After the last, the sensor requests the job `night_report`, whose run shows the result of the whole night.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import dagster as dg

from calibrant.config.project import Project
from calibrant.datasets.sheet import without_cells
from calibrant.engines.model_pool import ModelPool
from calibrant.operations.alerts import Alerts, announce, unmended
from calibrant.operations.nightly import (
    close_night,
    describe_outcome,
    due_experiments,
    load_for_night,
    night_name,
    nightly,
)
from calibrant.pipelines.launching import Launcher
from calibrant.resources.liveness import CANCELLED, mark_alive
from calibrant.resources.names import NIGHT_SIZE_TAG, NIGHT_TAG, PARTITION_TAG, RESULT_TAG, SCHEDULE_TAG, Names
from calibrant.steps.experiments import list_experiments
from calibrant.steps.step import CALIBRATE

ALARM = "Alarm: "
# The sensor for each way in which a run can end.
SENSORS = {
    "night_run_succeeded": dg.DagsterRunStatus.SUCCESS,
    "night_run_failed": dg.DagsterRunStatus.FAILURE,
    "night_run_cancelled": dg.DagsterRunStatus.CANCELED,
}
# Whatever the deployment's defaults, these jobs need no process of their own and store no result.
PLAIN_JOB: dict[str, Any] = {"resource_defs": {"io_manager": dg.mem_io_manager}, "executor_def": dg.in_process_executor}


def request_night(root: Path, names: Names, tick: dg.ScheduleEvaluationContext) -> Iterator[Any]:
    project = load_for_night(root)
    due = due_experiments(project)
    if not due:
        yield dg.SkipReason(
            f"Every experiment is fresh. {_describe_quiet(unmended(project, _all_experiments(project)))}"
        )
        return
    names.register(tick.instance, due)
    night = night_name(tick.scheduled_execution_time)
    tags = {NIGHT_TAG: night, NIGHT_SIZE_TAG: str(len(due))}
    for name in due:
        yield dg.RunRequest(f"{night} {name}", tags=tags, partition_key=name)


def night_sensors(root: Path, names: Names, calibrate_job: Any, report_job: Any) -> list[dg.SensorDefinition]:
    def tell(context: dg.RunStatusSensorContext) -> dg.RunRequest | None:
        """Posts a scheduled run's alarms or failure to the webhook, and closes the night after its last run."""
        # A SkipReason would end the tick, and leave the other runs that have ended waiting for the next.
        run, instance = context.dagster_run, context.instance
        if run.tags.get(SCHEDULE_TAG) != names.of("nightly_schedule") or NIGHT_TAG not in run.tags:
            return None
        experiment, night = run.tags[PARTITION_TAG], run.tags[NIGHT_TAG]
        project = load_for_night(root)
        alerts = announce(project, [experiment], _failures(instance, [run]))
        for alarm in alerts.alarms.get(experiment, []):
            instance.report_engine_event(ALARM + without_cells(alarm), run)
        # Last, since another sensor may close the night as soon as it sees this tag.
        instance.add_run_tags(run.run_id, {RESULT_TAG: _result(alerts, unmended(project, [experiment]))})
        if "webhook" in alerts.failures:  # the night's report tries again
            context.log.error(alerts.failures["webhook"])
        runs = _runs_of_night(instance, names.of(CALIBRATE), night)
        told = {other.tags[PARTITION_TAG] for other in runs if RESULT_TAG in other.tags}
        if len(told) < int(run.tags[NIGHT_SIZE_TAG]) or _runs_of_night(instance, report_job.name, night):
            return None
        return dg.RunRequest(night, tags={NIGHT_TAG: night})

    return [
        dg.run_status_sensor(
            name=names.of(name),
            description=tell.__doc__,
            run_status=status,
            monitored_jobs=[calibrate_job],
            request_job=report_job,
            minimum_interval_seconds=15,
            default_status=dg.DefaultSensorStatus.RUNNING,
        )(tell)
        for name, status in SENSORS.items()
    ]


def night_report_job(root: Path, names: Names) -> dg.JobDefinition:
    @dg.op(name=names.of("report_on_night"))
    def report_on_night(context: dg.OpExecutionContext) -> None:
        project = load_for_night(root)
        night = context.run.tags.get(NIGHT_TAG) or night_name(datetime.now(UTC))
        runs = _runs_of_night(context.instance, names.of(CALIBRATE), night)
        experiments = [run.tags[PARTITION_TAG] for run in runs]
        with mark_alive(project.warehouse_path, context.run.run_id):
            untold = close_night(project, experiments, failures={})
        # The sensor has told of the rest already.
        failures = _failures(context.instance, runs) | untold.failures
        _show_result(context, project, runs, Alerts(failures, _alarms(context.instance, runs) | untold.alarms))

    @dg.job(name=names.of("night_report"), **PLAIN_JOB)
    def job() -> None:
        """Write the report, and show the night's result. It fails if there was an alarm or a failure."""
        report_on_night()

    return job


def nightly_job(root: Path, names: Names) -> dg.JobDefinition:
    @dg.op(name=names.of("recalibrate"))
    def recalibrate(context: dg.OpExecutionContext) -> None:
        project, night = load_for_night(root), night_name(datetime.now(UTC))
        context.instance.add_run_tags(context.run.run_id, {NIGHT_TAG: night})
        with mark_alive(project.warehouse_path, context.run.run_id), closing(ModelPool(project)) as model_pool:
            alerts = nightly(project, Launcher(project, model_pool, context.instance, names, night, context.run).run)
        _show_result(context, project, _runs_of_night(context.instance, names.of(CALIBRATE), night), alerts)

    @dg.job(name=names.of("nightly"), **PLAIN_JOB)
    def job() -> None:
        """Run a whole night now, one experiment after another. It fails if there was an alarm or a failure."""
        recalibrate()

    return job


def _runs_of_night(instance: dg.DagsterInstance, job: str, night: str) -> Sequence[dg.DagsterRun]:
    return instance.get_runs(dg.RunsFilter(job_name=job, tags={NIGHT_TAG: night}), ascending=True)


def _failures(instance: dg.DagsterInstance, runs: Sequence[dg.DagsterRun]) -> dict[str, str]:
    """Return why each experiment's last run did not succeed, if it did not."""
    last_runs = {run.tags[PARTITION_TAG]: run for run in runs}
    return {name: _cause(instance, run) for name, run in last_runs.items() if not run.is_success}


def _alarms(instance: dg.DagsterInstance, runs: Sequence[dg.DagsterRun]) -> dict[str, list[str]]:
    """Return the alarms that the sensor has written into the runs' logs."""
    alarms: dict[str, list[str]] = {}
    for run in runs:
        for event in instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ENGINE_EVENT):
            if event.message.startswith(ALARM):
                alarms.setdefault(run.tags[PARTITION_TAG], []).append(event.message.removeprefix(ALARM))
    return alarms


def _cause(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    if run.status == dg.DagsterRunStatus.CANCELED:
        return CANCELLED
    event_types = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.RUN_FAILURE}
    first = instance.all_logs(run.run_id, of_type=event_types)[0].get_dagster_event()
    if not first.is_step_failure:
        return first.message or "Its run failed."
    failure = first.step_failure_data
    if failure.user_failure_data and failure.user_failure_data.description:
        return failure.user_failure_data.description
    error = failure.error and (failure.error.cause or failure.error)
    return f"{error.message.strip().splitlines()[0] if error else 'A step failed.'} The run's log has the trace."


def _result(alerts: Alerts, earlier_alarms: Sequence[str]) -> str:
    if alerts.failures:
        return "failed"
    if alerts.alarms:
        return "alarm"
    return "unmended" if earlier_alarms else "ok"


def _all_experiments(project: Project) -> list[str]:
    return list(list_experiments(project).experiments)


def _describe_quiet(earlier_alarms: Sequence[str]) -> str:
    if not earlier_alarms:
        return "There is no alarm."
    return without_cells("\n".join(["These earlier alarms are still unmended:", *earlier_alarms]))


def _show_result(
    context: dg.OpExecutionContext, project: Project, runs: Sequence[dg.DagsterRun], alerts: Alerts
) -> None:
    """Say what became of each calibrator, link to the night's other runs, and fail this one if a person is needed."""
    instance = context.instance
    earlier_alarms = [line for line in unmended(project, _all_experiments(project)) if line not in alerts.lines]
    instance.add_run_tags(context.run.run_id, {RESULT_TAG: _result(alerts, earlier_alarms)})

    links = {run.tags[PARTITION_TAG]: dg.MetadataValue.dagster_run(run.run_id) for run in runs}
    outcomes = [_outcome(project, instance, run) for run in runs]
    if earlier_alarms or not alerts.lines:
        outcomes.append(_describe_quiet(earlier_alarms))
    summary = without_cells("\n".join([*alerts.lines, *outcomes]))
    (context.log.warning if earlier_alarms or alerts.lines else context.log.info)(summary)
    if alerts.lines:
        raise dg.Failure(summary, metadata=links, allow_retries=False)
    context.add_output_metadata({**links, "summary of the night": summary})


def _outcome(project: Project, instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    name, record = run.tags[PARTITION_TAG], instance.get_run_record_by_id(run.run_id)
    started = datetime.fromtimestamp((record and record.start_time) or time.time(), UTC)
    return f"{name}: {describe_outcome(project, name, started)}"
