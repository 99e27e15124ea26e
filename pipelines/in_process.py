"""Run a job in this process, such that Dagster's interface can terminate the run and execute it again.

`execute_in_process` offers neither. Its runs name no code location, and nothing listens for their cancellation.
"""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dagster as dg
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin

from calibrant.errors import CalibrantError
from calibrant.resources.liveness import CANCELLED, is_cancelled

IN_PROCESS_TAG = "calibrant/in_process"  # holds the run's own id, since a re-execution inherits its tags
# As workspace.yaml names it, with the name that Dagster gives to any `Definitions`.
PROJECT_LOCATION = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("calibrant"), "__repository__")
POLL_SECONDS = 0.5
INTERRUPTS = (KeyboardInterrupt, dg.DagsterExecutionInterruptedError)


class RunLauncher(dg.DefaultRunLauncher):
    """Dagster's usual launcher, which also knows that a run of `execute` stops as soon as it is asked to."""

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if not run or run.is_finished or run.tags.get(IN_PROCESS_TAG) != run_id:
            return bool(super().terminate(run_id))  # type: ignore[no-untyped-call]
        self._instance.report_run_canceling(run)
        return True


def execute(
    job: dg.JobDefinition,
    instance: dg.DagsterInstance,
    run_id: str,
    run_config: dict[str, Any],
    tags: dict[str, str],
    assets: Sequence[dg.AssetKey],
    parent: dg.DagsterRun | None,
) -> None:
    """Run the job, or only its `assets`, and raise what a step raises. The run stops if its `parent` does.

    A run that is cancelled alone raises `CalibrantError`. Any other interruption raises `KeyboardInterrupt`.
    """
    selection = frozenset(assets) or None
    location = parent.remote_job_origin.repository_origin if parent and parent.remote_job_origin else PROJECT_LOCATION
    run = instance.create_run_for_job(
        job.get_subset(asset_selection=selection),
        run_id=run_id,
        run_config=run_config,
        tags={**tags, IN_PROCESS_TAG: run_id},
        asset_selection=selection,
        remote_job_origin=RemoteJobOrigin(location, job.name),
    )
    was_asked_to_stop, has_ended = threading.Event(), threading.Event()

    def mark_as_cancelling(entry: dg.EventLogEntry) -> None:
        """Dagster fails a run that is interrupted, unless it has heard by then that this was wanted."""
        event = entry.dagster_event
        error = event.step_failure_data.error if event and event.is_step_failure else None
        if error and error.cls_name in [kind.__name__ for kind in INTERRUPTS]:
            has_ended.set()
            if is_cancelled(instance, run_id):
                was_asked_to_stop.set()
            else:
                instance.report_run_canceling(run)

    instance.add_event_listener(run_id, mark_as_cancelling)
    try:
        with _interrupting(instance, [run_id, *([parent.run_id] if parent else [])], was_asked_to_stop, has_ended):
            execute_run(InMemoryJob(job), run, instance, raise_on_error=True)
    except INTERRUPTS:
        stored = instance.get_run_by_id(run_id)
        if stored and stored.status != dg.DagsterRunStatus.CANCELED:  # it was interrupted between two steps
            instance.report_run_canceled(run)
        if was_asked_to_stop.is_set() and not (parent and is_cancelled(instance, parent.run_id)):
            raise CalibrantError(CANCELLED) from None
        raise KeyboardInterrupt from None


@contextmanager
def _interrupting(
    instance: dg.DagsterInstance, run_ids: Sequence[str], was_asked: threading.Event, has_ended: threading.Event
) -> Iterator[None]:
    """Interrupt the block when one of the runs is cancelled, as Dagster does to a process that it has started."""
    # Only the main thread gets signals. Elsewhere, the run stops before its next step.
    if instance.is_ephemeral or threading.current_thread() is not threading.main_thread():
        yield
        return
    thread_id = threading.get_ident()

    def watch() -> None:
        while not has_ended.wait(POLL_SECONDS):
            if any(is_cancelled(instance, run_id) for run_id in run_ids) and not has_ended.is_set():
                was_asked.set()
                signal.pthread_kill(thread_id, signal.SIGINT)
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        has_ended.set()
        watcher.join()
