"""Free disk space: old calibrator versions, removed experiments, and what killed runs left behind."""

import shutil
import time
from collections.abc import Iterable
from contextlib import ExitStack

import polars as pl
from filelock import Timeout

from calibrant._internal.files import DRAFT_PREFIX
from calibrant.config.project import Project
from calibrant.errors import CalibrantError
from calibrant.operations.publish import withdraw
from calibrant.steps.saved_versions import delete_unlisted_folders
from calibrant.store.calibrator_registry import KEPT, STATUS, VERSION, amend
from calibrant.store.warehouse import Warehouse
from calibrant.tables import CALIBRATORS, LINEAGE
from calibrant.tables.listing import TABLES

DAY = 86_400


def lock_idle(warehouse: Warehouse, experiments: Iterable[str]) -> ExitStack:
    """Take the experiments' locks, or refuse at once if any of them is running."""
    with ExitStack() as locks:
        for name in sorted(set(experiments)):
            try:
                locks.enter_context(warehouse.lock(name).acquire(blocking=False))
            except Timeout:
                raise CalibrantError(f"{name} is running. Try again when it has finished.") from None
        return locks.pop_all()


def remove_results(project: Project, experiment: str) -> None:
    """Delete an experiment's results, under its lock. Lineage goes last, so an interrupted removal can be redone."""
    withdraw(project, experiment)
    warehouse = Warehouse(project.warehouse_path)
    for table in TABLES.values():
        if table is not LINEAGE and not table.shared:
            for path in warehouse.parts(table, experiment).values():
                path.unlink()
    for folder in warehouse.folders(experiment):
        if folder.exists():
            shutil.rmtree(folder)
    warehouse.path(LINEAGE, experiment).unlink(missing_ok=True)


def old_versions(warehouse: Warehouse, experiment: str, keep: int) -> list[int]:
    """Return the versions to prune: all but the champion, held ones, the last `keep` retired ones and the latest."""
    history = warehouse.read(CALIBRATORS, experiment).filter(KEPT)
    is_old_retired = pl.when(STATUS == "retired").then(VERSION.rank(descending=True).over(STATUS) > keep)
    is_old_rejected = (STATUS == "rejected") & (VERSION.max() > VERSION)
    return history.filter(is_old_retired.fill_null(False) | is_old_rejected)["version"].to_list()


def prune_versions(warehouse: Warehouse, experiment: str, versions: list[int]) -> None:
    """Delete the versions' folders, and any that no row names, under the experiment's lock. Their rows stay."""
    history = amend(warehouse.read(CALIBRATORS, experiment), VERSION.is_in(versions), pruned=True)
    if versions:
        warehouse.amend(CALIBRATORS, experiment, history, "prune", f"A person pruned {len(versions)} old versions.")
    delete_unlisted_folders(warehouse, experiment, history)


def remove_drafts(warehouse: Warehouse, min_age_seconds: float = DAY) -> None:
    """Delete temporary files. By default only those older than a day, which are left over from killed runs."""
    for path in list(warehouse.root.rglob(f"{DRAFT_PREFIX}*")):
        if path.exists() and time.time() - path.stat().st_mtime >= min_age_seconds:
            shutil.rmtree(path)
