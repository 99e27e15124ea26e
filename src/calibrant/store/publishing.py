"""Copy an experiment's tables and champion to a URL, in the warehouse's own layout, and fetch a champion from there.

A file appears under its name only when it is whole. A champion's folder goes first, and the table `calibrators`, which
names it, goes last. So a reader finds the old champion or the new one, wherever the copying stops.
"""

import json
from contextlib import nullcontext, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from calibrant._internal.hashing import digest_file
from calibrant._internal.urls import open_url, reaching
from calibrant.store.warehouse import FORMAT_FILE, PLACEHOLDER, SHARED, Warehouse
from calibrant.tables import CALIBRATORS
from calibrant.tables.listing import TABLES

VIEWS = "views.sql"
Hashes = dict[str, str | None]  # by a file's path within the warehouse. None while it is being replaced


class Publication:
    """The copy of a warehouse at a URL."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._file_system, self._root = open_url(url)

    def is_current(self, warehouse: Warehouse, experiment: str) -> bool:
        with reaching(self.url):
            published = self._published(experiment)
            return published == _files_of(warehouse, experiment, published)

    def update(self, warehouse: Warehouse, experiment: str) -> int:
        """Copy the files that have changed, delete those that are gone, and return how many were copied.

        The caller holds the experiment's lock.
        """
        from calibrant.store.catalog import published_views  # a service only downloads, and needs no DuckDB

        with reaching(self.url):
            with nullcontext() if experiment == SHARED else warehouse.lock(SHARED):
                self._mirror(warehouse, SHARED)
                views = published_views(warehouse, self.url).encode()
                if self.read(VIEWS) != views:
                    self._write(VIEWS, views, SHARED)
            return self._mirror(warehouse, experiment)

    def withdraw(self, experiment: str) -> None:
        """Delete all that was copied for an experiment."""
        with reaching(self.url):
            self._delete([_record(experiment), *self._published(experiment)])

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""
        with reaching(self.url), suppress(FileNotFoundError):
            return bytes(self._file_system.cat_file(f"{self._root}/{path}"))
        return None

    def experiments(self) -> list[str]:
        with reaching(self.url):
            return [PurePosixPath(path).stem for path in self._file_system.glob(f"{self._root}/{_record('*')}")]

    def download(self, paths: list[str], folder: Path) -> None:
        """Copy those of the files that exist to the same paths under a local folder."""
        for path in paths:
            target = (folder / path).resolve()
            if target.is_relative_to(folder.resolve()) and (content := self.read(path)) is not None:
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content)

    def _mirror(self, warehouse: Warehouse, experiment: str) -> int:
        published = self._published(experiment)
        wanted = _files_of(warehouse, experiment, published)
        if published == wanted:
            return 0
        changed = [path for path in wanted if published.get(path) != wanted[path]]
        # Recorded first, so that whatever a killed run leaves behind is replaced or deleted by the next.
        self._write(_record(experiment), json.dumps(published | dict.fromkeys(changed)).encode(), experiment)
        for path in changed:
            self._write(path, (warehouse.root / path).read_bytes(), experiment)
        self._delete([path for path in published if path not in wanted])
        self._write(_record(experiment), json.dumps(wanted).encode(), experiment)
        return len(changed)

    def _delete(self, paths: list[str]) -> None:
        """Delete the files from last to first, so that a file goes before those that it names."""
        for path in reversed(paths):
            with suppress(FileNotFoundError):
                self._file_system.rm_file(f"{self._root}/{path}")

    def _published(self, experiment: str) -> Hashes:
        """Return the files that were copied for an experiment. No other file is ever deleted."""
        with suppress(TypeError, ValueError):  # if the record is missing or damaged, everything is copied again
            recorded: dict[str, Any] = json.loads(self.read(_record(experiment)) or b"{}")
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


def _record(experiment: str) -> str:
    return f"published/{experiment}.json"


def _files_of(warehouse: Warehouse, experiment: str, published: Hashes) -> Hashes:
    """Return the files that the copy should have for an experiment, in the order in which to copy them."""
    paths: list[Path] = []
    if experiment == SHARED:
        paths += [warehouse.root / FORMAT_FILE, *(warehouse.path(table, PLACEHOLDER) for table in TABLES.values())]
    for path in warehouse.read(CALIBRATORS, experiment).filter(status="champion")["path"]:
        paths += sorted((warehouse.root / path).glob("*"))
    # An earlier champion stays for as long as the warehouse has it, since a service may be loading it.
    paths += [warehouse.root / path for path in published if path.startswith("calibrators/")]
    for table in sorted(TABLES.values(), key=lambda table: table is CALIBRATORS):
        if experiment == SHARED or not table.shared:
            paths += warehouse.parts(table, experiment).values()
    return {path.relative_to(warehouse.root).as_posix(): digest_file(path) for path in paths if path.is_file()}
