"""The folder in which `calibrant serve` keeps what it scored and the labels that it was sent, as JSON Lines."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import polars as pl
from filelock import BaseFileLock, FileLock

from calibrant._internal.files import atomic_write
from calibrant.config import Dataset

LABELS = "labels"  # the subfolder of feedback
TAIL_BYTES = 2**16


class ServedFolder(NamedTuple):
    path: Path

    @classmethod
    def of(cls, root: Path, dataset: Dataset) -> "ServedFolder":
        assert dataset.log_served
        return cls(root / Path(dataset.log_served).expanduser())

    def lock(self) -> BaseFileLock:
        """Hold this to write. Several servers may share the folder, and `forget` rewrites its files."""
        return FileLock(self.path / ".lock")

    def logs(self) -> list[Path]:
        return sorted(self.path.glob("*.jsonl"))

    def append(self, name: str, lines: str) -> None:
        """Add lines to a file, and return only once they are on the disk."""
        path = self.path / name
        is_new = not path.exists()
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab+", buffering=0) as file:
            whole = _length_of_whole_lines(file)
            file.truncate(whole)  # any rest is from a write that was killed, and so never acknowledged
            content = lines.encode()
            if file.write(content) != len(content):
                file.truncate(whole)
                raise OSError(f"there is no room for {path.name}")
            os.fsync(file.fileno())
        if is_new:
            _sync_folders([path.parent, path.parent.parent])

    def erase(self, ids: Collection[str]) -> int:
        """Remove the rows and labels that have these ids, and any line that a kill cut short. Return how many rows."""
        erased = 0
        with self.lock():
            for path in (*self.logs(), *(self.path / LABELS).glob("*.jsonl")):
                *lines, torn = path.read_bytes().split(b"\n")
                kept = [line for line, line_id in zip(lines, ids_of(lines), strict=True) if line_id not in ids]
                erased += (len(lines) - len(kept)) * (path.parent == self.path)
                if not kept:
                    path.unlink()
                elif torn or len(kept) < len(lines):
                    with atomic_write(path) as draft:
                        draft.write_bytes(b"\n".join([*kept, b""]))
        return erased


def ids_of(lines: Sequence[bytes]) -> pl.Series:
    """Return the id on each line, or null for a line that is broken."""
    return pl.Series("id", [line.decode(errors="replace") for line in lines], pl.String).str.json_path_match("$.id")


def _length_of_whole_lines(file: IO[bytes]) -> int:
    end = file.seek(0, os.SEEK_END)
    while end:
        start = max(end - TAIL_BYTES, 0)
        file.seek(start)
        if (last := file.read(end - start).rfind(b"\n")) >= 0:
            return start + last + 1
        end = start
    return 0


def _sync_folders(folders: Sequence[Path]) -> None:
    for folder in folders if os.name == "posix" else ():
        descriptor = os.open(folder, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
