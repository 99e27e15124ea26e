"""Find a dataset's rows by their ids: those that a night has taken in, and those that a server has logged since.

Only a hash of each id stays in memory, and nothing is read before the first request that names one.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from calibrant.datasets.served import ServedFolder, ids_of
from calibrant.store.warehouse import Warehouse
from calibrant.tables import EXAMPLES

INDEX_SCHEMA = {"hash": pl.UInt64, "file": pl.UInt32, "offset": pl.UInt64}


class _Progress(NamedTuple):
    number: int  # stands for the file in the index
    inode: int
    size: int  # of the lines that are in the index


class LoggedRows:
    """The rows in the server's own files. Use it under the folder's lock."""

    def __init__(self, folder: ServedFolder) -> None:
        self._folder = folder
        self._files: dict[Path, _Progress] = {}
        self._index = pl.DataFrame(schema=INDEX_SCHEMA)

    def find(self, ids: pl.Series) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Yield the file and the record of each row that has one of the ids."""
        self._catch_up()
        paths, wanted = list(self._files), set(ids)
        for _, number, offset in self._index.filter(pl.col("hash").is_in(ids.hash().implode())).iter_rows():
            with paths[number].open("rb") as file:
                file.seek(offset)
                record = json.loads(file.readline())
            if record["id"] in wanted:
                yield paths[number], record

    def _catch_up(self) -> None:
        """Index the lines that were added since the last call, by this server or another."""
        states = {path: path.stat() for path in self._folder.logs()}
        if any(
            path not in states or states[path].st_ino != seen.inode or states[path].st_size < seen.size
            for path, seen in self._files.items()
        ):
            self._files, self._index = {}, self._index.clear()  # a file was deleted or rewritten
        for path, state in states.items():
            seen = self._files.get(path, _Progress(len(self._files), state.st_ino, 0))
            if state.st_size > seen.size:
                with path.open("rb") as file:
                    file.seek(seen.size)
                    *lines, _torn = file.read().split(b"\n")
                *offsets, end = accumulate((len(line) + 1 for line in lines), initial=seen.size)
                columns = {"hash": ids_of(lines).hash(), "file": [seen.number] * len(lines), "offset": offsets}
                self._index.extend(pl.DataFrame(columns, INDEX_SCHEMA))
                seen = seen._replace(size=end)
            self._files[path] = seen


class StoredRows:
    """The rows of an experiment's `examples`."""

    def __init__(self, warehouse: Path, experiment: str) -> None:
        self._root, self._experiment = warehouse, experiment
        self._hashes: dict[tuple[Path, int], pl.Series] = {}  # by each part's file and the time it was written

    def find(self, ids: pl.Series, columns: Sequence[str]) -> pl.DataFrame:
        found, hashes = [EXAMPLES.empty().select(columns)], {}
        for path in Warehouse(self._root).parts(EXAMPLES, self._experiment).values():
            state = path, path.stat().st_mtime_ns
            is_known = state in self._hashes
            hashes[state] = self._hashes[state] if is_known else _read(path, ["example_id"]).to_series().hash()
            if hashes[state].is_in(ids.hash().implode()).any():
                found.append(_read(path, columns).filter(pl.col("example_id").is_in(ids.implode())))
        self._hashes = hashes
        return pl.concat(found)


def _read(path: Path, columns: Sequence[str]) -> pl.DataFrame:
    with path.open("rb") as file:  # a run may replace the file meanwhile
        return pl.read_parquet(file, columns=list(columns))
