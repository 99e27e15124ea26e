"""Copy an experiment's tables and champion to a URL, in the warehouse's own layout, and fetch a champion from there.

A file appears under its name only when it is whole. A champion's folder goes first, and the table `calibrators`, which
names it, goes last. So a reader finds the old champion or the new one, wherever the copying stops.

Each table's file also goes to `snapshots`, under a name that has its hash. `views.sql` names those of one night, and is
replaced when all have arrived. So its reader sees one night or the other.
"""

import json
import re
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from calibrant._internal.hashing import digest_file
from calibrant._internal.urls import open_url, reaching
from calibrant.store.warehouse import FORMAT_FILE, PLACEHOLDER, SHARED, Warehouse
from calibrant.tables import CALIBRATORS
from calibrant.tables.listing import TABLES

VIEWS = "views.sql"
SNAPSHOTS = "snapshots"
RETIRED = "retired"  # in place of the hash of last night's snapshot, which a reader may still be using
Hashes = dict[str, str | None]  # by a file's path within the warehouse. None while it is being replaced or deleted


class Publication:
    """The copy of a warehouse at a URL."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._file_system, self._root = open_url(url)

    def is_current(self, warehouse: Warehouse, experiment: str) -> bool:
        with reaching(self.url):
            published = self._published(experiment)
            is_copied = _in_use(published) == _hashes(_files_of(warehouse, experiment, published))
            return is_copied and self.read(VIEWS) == self._views()

    def update(self, warehouse: Warehouse, experiment: str, erasing: bool = False) -> int:
        """Copy the files that have changed, delete those that are gone, and return how many were copied.

        When `erasing`, last night's snapshots go too. The caller holds the experiment's lock.
        """
        with reaching(self.url):
            with _shared_lock(warehouse, experiment):
                self._copy(warehouse, SHARED)
            count = self._copy(warehouse, experiment)
            with _shared_lock(warehouse, experiment):
                self._switch_views()
                self._tidy(SHARED, erasing)
            self._tidy(experiment, erasing)
            return count

    def withdraw(self, warehouse: Warehouse, experiment: str) -> None:
        """Delete all that was copied for an experiment."""
        with reaching(self.url):
            if published := self._published(experiment):
                self._record(experiment, dict.fromkeys(published))
                with _shared_lock(warehouse, experiment):
                    self._switch_views()
            self._delete([_record_path(experiment), *published])

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""
        with reaching(self.url), suppress(FileNotFoundError):
            return bytes(self._file_system.cat_file(f"{self._root}/{path}"))
        return None

    def experiments(self) -> list[str]:
        with reaching(self.url):
            return [PurePosixPath(path).stem for path in self._file_system.glob(f"{self._root}/{_record_path('*')}")]

    def download(self, paths: list[str], folder: Path) -> None:
        """Copy those of the files that exist to the same paths under a local folder."""
        for path in paths:
            target = (folder / path).resolve()
            if target.is_relative_to(folder.resolve()) and (content := self.read(path)) is not None:
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content)

    def _copy(self, warehouse: Warehouse, experiment: str) -> int:
        """Copy the changed files. In the record, last night's snapshots are then RETIRED, and what is gone is None."""
        published = self._published(experiment) or self._stray_snapshots(experiment)
        files = _files_of(warehouse, experiment, published)
        wanted = _hashes(files)
        if _in_use(published) == wanted:
            return 0
        changed = [path for path in wanted if published.get(path) != wanted[path]]
        # Recorded first, so that whatever a killed run leaves behind is replaced or deleted by the next.
        self._record(experiment, published | dict.fromkeys(changed))
        for path in changed:
            self._write(path, files[path].read_bytes(), experiment)
        retired = dict.fromkeys(_snapshots(published), RETIRED)
        self._record(experiment, dict.fromkeys(published) | retired | wanted)
        return sum(not path.startswith(SNAPSHOTS) for path in changed)

    def _stray_snapshots(self, experiment: str) -> Hashes:
        """Return those that a lost record named. They hold users' text, which `forget` must be able to reach."""
        own = re.compile(rf"{SNAPSHOTS}/\w+/{re.escape(experiment)}(@\d+)?\.[0-9a-f]{{16}}\.parquet$")
        found = map(own.search, self._file_system.glob(f"{self._root}/{SNAPSHOTS}/*/*.parquet"))
        return dict.fromkeys(match[0] for match in found if match)

    def _switch_views(self) -> None:
        """Point `views.sql` at the snapshots that the records now name."""
        if self.read(VIEWS) != (views := self._views()):
            self._write(VIEWS, views, SHARED)

    def _views(self) -> bytes:
        from calibrant.store.catalog import published_views  # a service only downloads, and needs no DuckDB

        files = []
        for name in sorted(self.experiments()):
            published = self._published(name)
            # An earlier release's copy has no snapshots until it is next published.
            tables = [path for path in published if published[path] and path.startswith("tables/") and name != SHARED]
            files += _snapshots(published) or tables
        return published_views(self.url, sorted(files)).encode()

    def _tidy(self, experiment: str, erasing: bool) -> None:
        published = self._published(experiment)
        if gone := [path for path, state in published.items() if state is None or (erasing and state == RETIRED)]:
            self._delete(gone)
            self._record(experiment, {path: published[path] for path in published if path not in gone})

    def _record(self, experiment: str, hashes: Hashes) -> None:
        self._write(_record_path(experiment), json.dumps(hashes).encode(), experiment)

    def _delete(self, paths: list[str]) -> None:
        """Delete the files from last to first, so that a file goes before those that it names."""
        for path in reversed(paths):
            with suppress(FileNotFoundError):
                self._file_system.rm_file(f"{self._root}/{path}")

    def _published(self, experiment: str) -> Hashes:
        """Return the files that were copied for an experiment. No other file is ever deleted."""
        with suppress(TypeError, ValueError):  # if the record is missing or damaged, everything is copied again
            recorded: dict[str, Any] = json.loads(self.read(_record_path(experiment)) or b"{}")
            return {path: recorded[path] for path in recorded if ".." not in PurePosixPath(path).parts}
        return {}

    def _write(self, path: str, content: bytes, writer: str) -> None:
        draft, target = f"{self._root}/published/{writer}.draft", f"{self._root}/{path}"
        if _is_object_store(self._file_system):
            self._file_system.pipe_file(target, content)
            return
        for file in (draft, target):
            self._file_system.makedirs(file.rpartition("/")[0], exist_ok=True)
        self._file_system.pipe_file(draft, content)
        self._file_system.mv(draft, target)


def _is_object_store(file_system: Any) -> bool:
    """An object store has no folders, and shows an object only once all of it has arrived."""
    protocols = {file_system.protocol} if isinstance(file_system.protocol, str) else set(file_system.protocol)
    return not protocols.isdisjoint({"s3", "gcs", "abfs", "memory"})


def _shared_lock(warehouse: Warehouse, experiment: str) -> AbstractContextManager[object]:
    """Return the lock on what all experiments share, unless the caller holds just that one."""
    return nullcontext() if experiment == SHARED else warehouse.lock(SHARED)


def _record_path(experiment: str) -> str:
    return f"published/{experiment}.json"


def _in_use(published: Hashes) -> Hashes:
    return {path: state for path, state in published.items() if state != RETIRED}


def _snapshots(published: Hashes) -> list[str]:
    return [path for path, state in _in_use(published).items() if state and path.startswith(SNAPSHOTS)]


def _hashes(files: dict[str, Path]) -> Hashes:
    return {path: digest_file(source) for path, source in files.items()}


def _files_of(warehouse: Warehouse, experiment: str, published: Hashes) -> dict[str, Path]:
    """Return the source of each file that the copy should have for an experiment, in the order of copying."""
    paths: list[Path] = []
    if experiment == SHARED:
        paths += [warehouse.root / FORMAT_FILE, *(warehouse.path(table, PLACEHOLDER) for table in TABLES.values())]
    for path in warehouse.read(CALIBRATORS, experiment).filter(status="champion")["path"]:
        paths += sorted((warehouse.root / path).glob("*"))
    # An earlier champion stays for as long as the warehouse has it, since a service may be loading it.
    paths += [warehouse.root / path for path in published if path.startswith("calibrators/")]
    snapshots = {}
    for table in sorted(TABLES.values(), key=lambda table: table is CALIBRATORS):
        if experiment == SHARED or not table.shared:
            for path in warehouse.parts(table, experiment).values():
                paths.append(path)
                snapshots[f"{SNAPSHOTS}/{table.name}/{path.stem}.{digest_file(path)[:16]}.parquet"] = path
    return snapshots | {path.relative_to(warehouse.root).as_posix(): path for path in paths if path.is_file()}
