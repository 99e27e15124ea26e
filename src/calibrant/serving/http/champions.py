"""The champions that a server has loaded. A new one is loaded beside the old, and then takes its place at once."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from calibrant.cascades.cascade import Cascade
from calibrant.cascades.tables import CASCADE_VERSIONS
from calibrant.config.project import CONFIG, find_warehouse
from calibrant.errors import CalibrantError, first_line
from calibrant.hedging.tables import HEDGE_LEXICON
from calibrant.serving.calibrator import Calibrator, load, open_cascade, open_champion
from calibrant.store.warehouse import Warehouse
from calibrant.tables import CALIBRATORS

logger = logging.getLogger(__name__)

Champion = Calibrator | Cascade


class _Wanted(NamedTuple):
    identity: Any  # changes when the champion must be loaded again
    load: Callable[[], Any]


class Champions:
    """Those of a project's experiments and cascades, or the one in a saved calibrator's folder, under its name."""

    def __init__(self, folder: Path, is_saved_calibrator: bool = False) -> None:
        self._folder = folder
        self._is_saved_calibrator = is_saved_calibrator
        self._identities: dict[str, Any] = {}
        self._files: list[Any] | None = None
        self.loaded: dict[str, Champion] = {}  # replaced whole, so a request never sees it half changed
        self.problems: dict[str, str] = {}  # why a champion could not be loaded. Any earlier one goes on serving

    def refresh(self) -> None:
        """Load whatever has changed. This costs almost nothing if nothing has."""
        if self._is_saved_calibrator:
            self._load(self._wanted_from_folder(), {})
            return
        root = find_warehouse(self._folder) if (self._folder / CONFIG).exists() else self._folder
        warehouse = Warehouse(root)
        watched = (CALIBRATORS, CASCADE_VERSIONS, HEDGE_LEXICON)
        files = _states(path for table in watched for path in (root / "tables" / table.name).glob("*.parquet"))
        if files != self._files or self.problems:
            problems: dict[str, str] = {}
            self._load(self._wanted(warehouse, problems), problems)
            self._files = files

    def _load(self, all_wanted: dict[str, _Wanted], problems: dict[str, str]) -> None:
        loaded: dict[str, Champion] = {}
        for name, wanted in all_wanted.items():
            try:
                is_current = name in self.loaded and self._identities[name] == wanted.identity
                loaded[name] = self.loaded[name] if is_current else wanted.load()
                self._identities[name] = wanted.identity
                if not is_current:
                    logger.info("%s: serving version %s", name, loaded[name].version)
            except Exception as error:  # such as a folder that was pruned a moment ago
                problems[name] = str(error) if isinstance(error, CalibrantError) else first_line(error)
        for name in problems.keys() - self.problems.keys():
            logger.warning("%s cannot be loaded: %s", name, problems[name])
        self.loaded = {name: self.loaded[name] for name in problems if name in self.loaded} | loaded
        self.problems = problems

    def _wanted_from_folder(self) -> dict[str, _Wanted]:
        files = _states(self._folder.glob("*"))

        def load_whole() -> Champion:
            calibrator: Calibrator = load(self._folder)
            if _states(self._folder.glob("*")) != files:  # it may have some files of each version
                raise CalibrantError("it was being replaced.")
            return calibrator

        return {self._folder.name: _Wanted(files, load_whole)}

    @staticmethod
    def _wanted(warehouse: Warehouse, problems: dict[str, str]) -> dict[str, _Wanted]:
        wanted, cascades = {}, []
        for name in warehouse.experiments():
            try:
                for path in warehouse.read(CALIBRATORS, name).filter(status="champion")["path"]:
                    identity = path, warehouse.fingerprint(HEDGE_LEXICON, name)
                    wanted[name] = _Wanted(identity, partial(open_champion, warehouse, name))
                cascades += (
                    warehouse.read(CASCADE_VERSIONS, name).filter(status="champion").sort("fitted_at").to_dicts()
                )
            except CalibrantError as error:
                problems[name] = str(error)
        for cascade in cascades:
            name, stages = (
                cascade["cascade_name"],
                [wanted[stage].identity for stage in cascade["route"] if stage in wanted],
            )
            wanted[name] = _Wanted((cascade["fitted_at"], stages), partial(open_cascade, warehouse, name))
        return wanted


def _states(paths: Iterable[Path]) -> list[Any]:
    """Return something that changes when any of the files is replaced."""
    return [(path, (state := path.stat()).st_ino, state.st_mtime_ns) for path in sorted(paths)]
