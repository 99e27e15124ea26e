"""Tell a live run from one whose process was killed, which Dagster would count as running for ever."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout


@contextmanager
def mark_alive(warehouse: Path, run_id: str) -> Iterator[None]:
    """Hold a lock for the run. If the process is killed, the lock's file is left behind unlocked."""
    path = warehouse / "locks" / "runs" / run_id
    with FileLock(path, is_singleton=True) as lock:
        try:
            yield
        finally:
            if lock.lock_counter == 1:
                path.unlink(missing_ok=True)


def fail_dead_runs(warehouse: Path, instance: dg.DagsterInstance) -> None:
    """Mark killed runs as failed. Otherwise they keep their places in the queue, and no scheduled run starts."""
    for path in (warehouse / "locks" / "runs").glob("*"):
        with suppress(Timeout), FileLock(path, is_singleton=False).acquire(blocking=False):
            if (run := instance.get_run_by_id(path.name)) and not run.is_finished:
                instance.report_run_failed(run, "Its process was killed. Finished work is kept.")
            path.unlink(missing_ok=True)
