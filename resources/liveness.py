"""Tell a live run from one that was cancelled, or whose process was killed, which Dagster would count as running."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

CANCELLED = "Its run was cancelled. Finished work is kept."


def is_cancelled(instance: dg.DagsterInstance, run_id: str) -> bool:
    run = instance.get_run_by_id(run_id)
    return run is not None and run.status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)


@contextmanager
def mark_alive(warehouse: Path, run_id: str) -> Iterator[None]:
    """Hold a lock for this process's part of the run, and mark it. A kill leaves the mark behind without its lock."""
    mark = warehouse / "locks" / "runs" / f"{run_id}.{os.getpid()}.alive"
    with FileLock(mark.with_suffix(".lock"), is_singleton=True) as lock:
        mark.touch()
        try:
            yield
        finally:
            is_outermost = lock.lock_counter == 1
            if is_outermost:
                mark.unlink(missing_ok=True)
    if is_outermost:
        mark.with_suffix(".lock").unlink(missing_ok=True)


def fail_dead_runs(warehouse: Path, instance: dg.DagsterInstance) -> None:
    """Mark killed runs as failed. Otherwise they keep their places in the queue and their slots in the pools."""
    for mark in (warehouse / "locks" / "runs").glob("*.alive"):
        with suppress(Timeout), FileLock(mark.with_suffix(".lock")).acquire(blocking=False):
            run = instance.get_run_by_id(mark.name.partition(".")[0])
            # The mark may have gone since it was listed. And a run of another instance is for that one to fail.
            if not (run and mark.exists()):
                continue
            if not run.is_finished:
                instance.report_run_failed(run, "Its process was killed. Finished work is kept.")
            if instance.event_log_storage.supports_global_concurrency_limits:
                instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)
            mark.unlink()
