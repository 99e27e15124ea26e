"""Files at a URL. They are fetched when they are read, and no copy is kept."""

import glob
import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO, Any

from calibrant._internal.hashing import digest
from calibrant._internal.urls import open_url, reaching

# What storages call the mark that changes with a file's content, the best first.
VERSION_KEYS = ("ETag", "etag", "md5Hash", "sha", "mtime", "last_modified", "Last-Modified", "modify", "created")


@dataclass(frozen=True)
class RemoteFile:
    """One version of a file at a URL. It has as much of a `Path` as readers need."""

    url: str
    version: str  # a hash that changes when the file does
    file_system: Any = field(compare=False, repr=False)
    path: str

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix

    def open(self, _mode: str) -> IO[bytes]:
        # Fetched whole, so that a connection that breaks midway cannot pass for a damaged file.
        with reaching(self.url):
            return io.BytesIO(self.file_system.cat_file(self.path))


def is_remote_folder(url: str) -> bool:
    file_system, path = open_url(url)
    with reaching(url):
        return not glob.has_magic(path) and any(info["type"] == "directory" for info in _list(file_system, path))


def glob_remote(url: str, patterns: Sequence[str] = ()) -> list[RemoteFile]:
    """Return the files that a URL or glob names. With `patterns`, it is a folder, and the first that matches counts."""
    file_system, path = open_url(url)
    with reaching(url):
        for full_pattern in [_join(path, pattern) for pattern in patterns] or [path]:
            if files := [info for info in _list(file_system, full_pattern) if info["type"] == "file"]:
                return [_describe(file_system, info) for info in files]
    return []


def _list(file_system: Any, pattern: str) -> list[dict[str, Any]]:
    if glob.has_magic(pattern):
        return list(file_system.glob(pattern, detail=True).values())
    try:
        return [file_system.info(pattern)]
    except FileNotFoundError:
        return []


def _join(folder: str, pattern: str) -> str:
    while pattern.startswith("../"):
        folder, pattern = folder.rpartition("/")[0], pattern.removeprefix("../")
    return f"{folder}/{pattern}"


def _describe(file_system: Any, info: dict[str, Any]) -> RemoteFile:
    path = info["name"]
    mark = next((str(info[key]) for key in VERSION_KEYS if info.get(key)), None)
    version = digest([mark, info["size"]]) if mark else hashlib.sha256(file_system.cat_file(path)).hexdigest()
    return RemoteFile(file_system.unstrip_protocol(path), version, file_system, path)
