"""Save calibrator versions, and save them again after a change that needs no fit.

A service may be reading a folder, so none is ever changed. A version that changes gets a new folder.
"""

import shutil
from collections.abc import Callable

import polars as pl

from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest
from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.erasing import has_text, without_text
from calibrant.calibration.migrations import restore_version
from calibrant.calibration.saved import save
from calibrant.steps.experiments import Experiment
from calibrant.steps.fit_settings import serving_settings
from calibrant.store.calibrator_registry import KEPT, STATUS, VERSION, amend
from calibrant.store.warehouse import Warehouse
from calibrant.tables import CALIBRATORS

Change = Callable[[CalibratorVersion], CalibratorVersion | None]  # returns None to leave a version as it is


def save_version(warehouse: Warehouse, experiment: str, version: CalibratorVersion, fingerprint: str) -> str:
    """Save a calibrator in a folder of its own, and return that folder's path within the warehouse."""
    path = f"calibrators/{experiment}/v{version.version}-{fingerprint[:8]}"
    with atomic_write(warehouse.root / path) as draft:
        save(version, draft)
    return path


def rewrite_versions(
    warehouse: Warehouse, experiment: str, calibrators: pl.DataFrame, change: Change, which: pl.Expr = KEPT
) -> pl.DataFrame:
    """Apply a change to saved versions, and return `calibrators` with their new paths."""
    for number, path in calibrators.filter(which).select("version", "path").iter_rows():
        folder = warehouse.root / path
        changed = change(restore_version(folder)) if folder.exists() else None
        if changed:
            new_path = save_version(warehouse, experiment, changed, digest(path))
            calibrators = amend(calibrators, VERSION.eq(number), path=new_path)
    return calibrators


def delete_unlisted_folders(warehouse: Warehouse, experiment: str, calibrators: pl.DataFrame) -> None:
    """Delete the experiment's calibrator folders that the table does not list as kept."""
    if calibrators.is_empty():  # if the table is lost, the folders are all that is left
        return
    kept = {warehouse.root / path for path in calibrators.filter(KEPT)["path"]}
    for folder in set((warehouse.root / "calibrators" / experiment).glob("*")) - kept:
        shutil.rmtree(folder)


def apply_serving_settings(warehouse: Warehouse, experiment: Experiment, calibrators: pl.DataFrame) -> pl.DataFrame:
    """Save the champion again if its serving settings are out of date, and return `calibrators` with its new path."""
    wanted = serving_settings(experiment)

    def update(champion: CalibratorVersion) -> CalibratorVersion | None:
        decisions = champion.decisions.model_copy(update={"opinion_cost": None, **wanted["decisions"]})
        settings = wanted | {"decisions": decisions}
        is_current = all(getattr(champion, name) == value for name, value in settings.items())
        return None if is_current else champion.model_copy(update=settings)

    return rewrite_versions(warehouse, experiment.name, calibrators, update, STATUS == "champion")


def remove_text(warehouse: Warehouse, experiment: str, calibrators: pl.DataFrame) -> pl.DataFrame:
    """Save again, without its training text, every version that has any. Delete the folders that had it."""
    updated = rewrite_versions(
        warehouse, experiment, calibrators, lambda version: without_text(version) if has_text(version) else None
    )
    if not updated.equals(calibrators):
        # The table must name the new folders before the old ones go, in case the run is killed in between.
        warehouse.amend(CALIBRATORS, experiment, updated, "store_text", "The training text was removed.")
    delete_unlisted_folders(warehouse, experiment, updated)
    return updated
