"""Giving room back: old versions, experiments that are no longer configured, and what killed runs left."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from calibrant._internal.files import DRAFTS
from calibrant.store.calibrator_registry import KEPT, STATUS, VERSION, amend
from calibrant.store.warehouse import Warehouse
from calibrant.tables import CALIBRATORS, LINEAGE, TABLES

DAY = 86_400


def remove_results(warehouse: Warehouse, experiment: str) -> None:
    """The caller holds its lock. Lineage goes last, so that a removal that is cut short can be run again."""
    for table in TABLES.values():
        if table is not LINEAGE and not table.shared:
            warehouse.path(table, experiment).unlink(missing_ok=True)
    for folder in warehouse.folders(experiment):
        if folder.exists():
            shutil.rmtree(folder)
    warehouse.path(LINEAGE, experiment).unlink(missing_ok=True)


def old_versions(warehouse: Warehouse, experiment: str, keep: int) -> list[int]:
    """All but the champion, those that are held, the last `keep` retired ones, and the latest."""
    history = warehouse.read(CALIBRATORS, experiment).filter(KEPT)
    is_old = pl.when(STATUS == "retired").then(VERSION.rank(descending=True).over(STATUS) > keep)
    is_old_too = (STATUS == "rejected") & (VERSION.max() > VERSION)
    return history.filter(is_old.fill_null(False) | is_old_too)["version"].to_list()


def prune_versions(warehouse: Warehouse, experiment: str, versions: list[int]) -> None:
    """The caller holds its lock. Their rows stay in `calibrators`. Folders that no row names go too."""
    history = amend(warehouse.read(CALIBRATORS, experiment), VERSION.is_in(versions), pruned=True)
    if versions:
        warehouse.amend(CALIBRATORS, experiment, history, "prune", f"A person pruned {len(versions)} old versions.")
    kept = {warehouse.root / path for path in history.filter(KEPT)["path"]}
    if history.height:  # without the table, the folders are all that is left
        for folder in set((warehouse.root / "calibrators" / experiment).glob("*")) - kept:
            shutil.rmtree(folder)


def abandoned_drafts(warehouse: Warehouse) -> Iterator[Path]:
    """No write takes a day."""
    return (path for path in warehouse.root.rglob(f"{DRAFTS}*") if path.stat().st_mtime < time.time() - DAY)
