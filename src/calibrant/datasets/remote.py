"""Files at a URL. They are fetched when they are read, and no copy is kept."""

import glob
import hashlib
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from http import HTTPStatus
from pathlib import PurePosixPath
from typing import IO, Any

from calibrant._internal.hashing import digest
from calibrant._internal.urls import open_url, reaching

# What storages call the mark that changes with a file's content, the best first.
VERSION_KEYS = ("ETag", "etag", "md5Hash", "sha", "mtime", "last_modified", "Last-Modified", "modify", "created")
OBJECT_STORES = {"s3", "gs", "abfs"}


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
    """Return what a path or glob names. Only the storage's own word that something is missing counts as that.

    fsspec's `glob` passes over a folder that it fails to list, whose files would then seem to have been deleted.
    """
    if not glob.has_magic(pattern):
        try:
            return [file_system.info(pattern)]
        except FileNotFoundError as error:
            _raise_unless_missing(error)
            return []
    if "**" in pattern and not OBJECT_STORES.isdisjoint(file_system.protocol):
        return list(file_system.glob(pattern, detail=True).values())  # one flat listing, which fails as a whole
    parts = pattern.split("/")
    first = next(index for index, part in enumerate(parts) if glob.has_magic(part))
    return list({info["name"]: info for info in _matches(file_system, "/".join(parts[:first]), parts[first:])}.values())


def _matches(file_system: Any, folder: str, parts: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield what lies below the folder and matches the parts of a glob, with one part for each level."""
    try:
        listing = file_system.ls(f"{folder}/", detail=True)
    except FileNotFoundError as error:
        _raise_unless_missing(error)
        return
    part, *rest = parts
    if part == "**":
        yield from _matches(file_system, folder, rest or ["*"])
    for info in listing:
        path = info["name"].rstrip("/")
        if path == folder or not fnmatchcase(path.rpartition("/")[2], part):
            continue
        if info["type"] == "directory" and (rest or part == "**"):
            yield from _matches(file_system, path, parts if part == "**" else rest)
        elif not rest:
            yield info


def _raise_unless_missing(error: FileNotFoundError) -> None:
    """fsspec reports any failure of a web server as a missing file, with the real one as its cause."""
    cause = error.__cause__
    is_from_web_client = type(cause).__module__.startswith("aiohttp") or isinstance(cause, TimeoutError)
    if cause and is_from_web_client and getattr(cause, "status", None) not in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        raise cause


def _join(folder: str, pattern: str) -> str:
    while pattern.startswith("../"):
        folder, pattern = folder.rpartition("/")[0], pattern.removeprefix("../")
    return f"{folder}/{pattern}"


def _describe(file_system: Any, info: dict[str, Any]) -> RemoteFile:
    path = info["name"]
    mark = next((str(info[key]) for key in VERSION_KEYS if info.get(key)), None)
    version = digest([mark, info["size"]]) if mark else hashlib.sha256(file_system.cat_file(path)).hexdigest()
    return RemoteFile(file_system.unstrip_protocol(path), version, file_system, path)
