"""A project as Dagster's definitions: its graph, and the schedules and sensors that the daemon runs."""

import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from calibrant._internal.hashing import digest
from calibrant._internal.urls import is_url
from calibrant.config import Settings
from calibrant.config.project import CONFIG, Project, load_project, require_config
from calibrant.errors import CalibrantError
from calibrant.pipelines.graph import build_graph
from calibrant.pipelines.nights import night_report_job, night_sensors, nightly_job, request_night
from calibrant.resources.liveness import fail_dead_runs
from calibrant.resources.names import Names
from calibrant.steps.experiments import list_experiments
from calibrant.steps.step import CALIBRATE, TRAIN

SECONDS_BETWEEN_LISTINGS = 3600


def definitions_for(folder: str | os.PathLike[str], key_prefix: str | None = None) -> dg.Definitions:
    """Return the project in `folder` as definitions that are safe to merge with others.

    With a `key_prefix`, each asset's key is `[key_prefix, table]`, and the names of the jobs, schedules, sensors,
    partitions and resources start with `key_prefix` and an underscore.
    """
    root, names = Path(folder).expanduser().resolve(), Names(key_prefix)
    require_config(root)
    try:
        settings = load_project(root).settings
    except CalibrantError:
        settings = Settings()  # so that the night still comes, and fails where people see it

    def request_training(_context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
        return (dg.RunRequest(partition_key=name) for name in settings.doubt.scheduled)

    def schedule(name: str, job: str, section: str, request: Callable[..., Any]) -> dg.ScheduleDefinition:
        cron = getattr(settings, section).cron
        try:
            return dg.ScheduleDefinition(
                name=names.of(name),
                job_name=names.of(job),
                execution_fn=request,
                cron_schedule=cron,
                execution_timezone=settings.nightly.timezone,
                default_status=dg.DefaultScheduleStatus.RUNNING,
            )
        except dg.DagsterInvalidDefinitionError as error:
            raise CalibrantError(
                f"{CONFIG}, {section}.cron: {cron!r} is no schedule. Give five fields, such as '0 2 * * *'."
            ) from error

    schedules = [schedule("nightly_schedule", CALIBRATE, "nightly", lambda tick: request_night(root, names, tick))]
    if settings.doubt.cron:
        schedules.append(schedule("train_schedule", TRAIN, "doubt", request_training))
    graph, report_job = build_graph(root, names, bool(settings.publish)), night_report_job(root, names)
    calibrate_job = next(job for job in graph.jobs or () if job.name == names.of(CALIBRATE))
    automation = dg.Definitions(
        jobs=[nightly_job(root, names), report_job],
        schedules=schedules,
        sensors=[_registrar(root, names), *night_sensors(root, names, calibrate_job, report_job)],
    )
    return dg.Definitions.merge(graph, automation)


def _registrar(root: Path, names: Names) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.of("register_experiments"),
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def register_experiments(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Keeps the partitions in step with calibrant.yaml, and marks killed runs as failed. Nothing is run."""
        # The cursor has the names that this project has used. Any other partition is someone else's.
        used_names, _, last_stamp = (context.cursor or "[]").partition("\n")
        try:
            project = load_project(root)
            fail_dead_runs(project.warehouse_path, context.instance)
            stamp = _listing_stamp(project)
            if stamp and stamp == last_stamp:
                return dg.SensorResult(
                    skip_reason="The datasets are listed again within the hour, or when they change."
                )
            listing = list_experiments(project)
        except CalibrantError as error:
            return dg.SensorResult(skip_reason=str(error))
        known = names.experiments.get_partition_keys(dynamic_partitions_store=context.instance)
        own = {*json.loads(used_names), *listing.experiments, *listing.problems}
        new = [name for name in listing.experiments if name not in known]
        gone = [name for name in known if name in own and not listing.may_have(name)]
        requests = names.experiments.build_add_request(new), names.experiments.build_delete_request(gone)
        return dg.SensorResult(
            dynamic_partitions_requests=[request for request in requests if request.partition_keys],
            skip_reason="\n".join(listing.problems.values()) or None,
            cursor=f"{json.dumps(sorted(filter(listing.may_have, own)))}\n{stamp}",
        )

    return register_experiments


def _listing_stamp(project: Project) -> str:
    """Return what changes when files at a URL are due to be listed again, since each listing is billed.

    It is empty for a project whose files are all local.
    """
    datasets = project.settings.datasets.values()
    if not any(is_url(path) for dataset in datasets for path in (dataset.path, *dataset.label_globs)):
        return ""
    return digest([project.settings.model_dump(mode="json"), time.time() // SECONDS_BETWEEN_LISTINGS])
