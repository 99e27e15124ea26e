"""Load the champion: the calibrator version that an experiment has in use."""

import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.migrations import restore_version
from calibrant.store.warehouse import Warehouse


def find_champion(
    warehouse: Warehouse, calibrators: pl.DataFrame, missing_ok: bool = False
) -> CalibratorVersion | None:
    """Return the version that the table `calibrators` marks as the champion, or None if there is none.

    A version's folder never changes once it is written, so this is safe while a run promotes another version.
    With `missing_ok`, a champion whose folder has been deleted also gives None.
    """
    paths = calibrators.filter(status="champion")["path"]
    if paths.is_empty():
        return None
    folder = warehouse.root / paths[0]
    if missing_ok and not folder.exists():
        return None
    return restore_version(folder)
