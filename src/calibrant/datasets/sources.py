"""Finding the files that a path or glob names, on this machine, at a URL or on the Hugging Face hub."""

import glob
import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from calibrant._internal.hashing import digest_file
from calibrant._internal.urls import is_url
from calibrant.datasets.remote import RemoteFile, glob_remote, is_remote_folder
from calibrant.errors import CalibrantError, StorageError, first_line

HUB_PREFIX = "hf://"
EXCEL_LOCK_PREFIX = "~$"  # Excel keeps such a file beside a workbook that is open


class NoFilesError(CalibrantError):
    """A path or glob matches no file."""


class DataFile(NamedTuple):
    """A file to read."""

    path: Path | RemoteFile
    name: str  # what messages and lineage call it: its path from the project, or its address
    is_served: bool = False  # written by `calibrant serve` or `calibrant review`
    encoding: str | None = None  # of its text, if that is not UTF-8

    @property
    def extension(self) -> str:
        """In lower case, and without a final `.gz`: that of `Logs.CSV.gz` is `.csv`."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    def fingerprint(self) -> str:
        """Return a hash that changes when the file does."""
        return self.path.version if isinstance(self.path, RemoteFile) else digest_file(self.path)


def find_files(root: Path, pattern: str, in_folder: Sequence[str] = ()) -> list[DataFile]:
    """Return the files that a path or glob names, in natural order. Raise `NoFilesError` if there are none.

    If the path is a folder, the globs of `in_folder` are tried in turn, and the first that matches anything is used.
    """
    if is_url(pattern) and not pattern.startswith(HUB_PREFIX):
        return _find_remote(pattern, in_folder)
    if pattern.startswith(HUB_PREFIX):
        root, name_prefix, local_pattern = _download(pattern)
        searched_from = ""
    else:
        name_prefix = ""
        local_pattern = pattern
        searched_from = "" if Path(pattern).is_absolute() else f" (from {root})"
    local_path = Path(local_pattern).expanduser()
    path = root / local_path
    wanted = pattern
    if path.is_dir():
        if not in_folder:
            raise _folder_error(pattern)
        files = _first_glob_that_matches(path, in_folder)
        wanted = f"{pattern.rstrip('/')}/{in_folder[0]}"
    elif path.is_file():
        files = [path]
    else:
        files = _glob_files(root, str(local_path))
    if not files:
        raise NoFilesError(f"No file matches {wanted}{searched_from}. Check the path.")
    return [DataFile(file, name_prefix + name_of(file, root)) for file in files]


def is_deleted(root: Path, name: str) -> bool:
    """Whether a source that is no longer listed is gone, and not just left out by the settings.

    Raise if its folder cannot be read, since Python's `glob` passes over such a folder. At a URL, a listing that
    fails has raised already.
    """
    if is_url(name):
        return True
    path = root / name
    try:
        with os.scandir(path.parent) as entries:
            return all(entry.name != path.name for entry in entries)
    except (FileNotFoundError, NotADirectoryError):
        return True
    except OSError as error:
        raise StorageError(f"Cannot list the folder of {name}: {error.strerror}. Nothing was changed.") from error


def find_companion(source: DataFile, patterns: Sequence[str]) -> DataFile | None:
    """Return the first file that one of the globs matches, relative to the source's folder, or None."""
    if isinstance(source.path, RemoteFile):
        folder_url = source.name.rpartition("/")[0]
        return next(iter(_as_sources(glob_remote(folder_url, patterns))), None) if patterns else None
    folder = source.path.parent
    files = _first_glob_that_matches(folder, patterns)
    if not files:
        return None
    folder_name = source.name.removesuffix(source.path.name)
    return source._replace(path=files[0], name=folder_name + str(files[0].relative_to(folder)))


def _find_remote(url: str, in_folder: Sequence[str]) -> list[DataFile]:
    is_folder = is_remote_folder(url)
    if is_folder and not in_folder:
        raise _folder_error(url)
    if sources := _as_sources(glob_remote(url, in_folder if is_folder else ())):
        return sources
    wanted = f"{url.rstrip('/')}/{in_folder[0]}" if is_folder else url
    raise NoFilesError(f"No file matches {wanted}. Check the URL.")


def _as_sources(files: list[RemoteFile]) -> list[DataFile]:
    sources = [DataFile(file, file.url) for file in files if not file.name.startswith(EXCEL_LOCK_PREFIX)]
    return sorted(sources, key=lambda source: natural_order(source.name))


def _folder_error(folder: str) -> CalibrantError:
    return CalibrantError(f"{folder} is a folder. Name its files, as in '{folder.rstrip('/')}/*.csv'.")


def _first_glob_that_matches(folder: Path, patterns: Sequence[str]) -> list[Path]:
    """Return the files of the first pattern that has any."""
    for pattern in patterns:
        if files := _glob_files(folder, pattern):
            return files
    return []


def _glob_files(folder: Path, pattern: str) -> list[Path]:
    # The pattern may be absolute, which Path.glob refuses.
    paths = (folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    files = [path for path in paths if path.is_file() and not path.name.startswith(EXCEL_LOCK_PREFIX)]
    return sorted(files, key=lambda path: natural_order(str(path)))


def natural_order(name: str) -> list[Any]:
    """Return a sort key that reads digits as numbers, so that `review-10.csv` follows `review-9.csv`."""
    parts = re.split(r"(\d+)", name)
    return [[int(part) if position % 2 else part for position, part in enumerate(parts)], name]


def name_of(file: Path, root: Path) -> str:
    """Return what tables call a local file: its path from the project, if it lies within that."""
    return str(file.relative_to(root) if file.is_relative_to(root) else file)


@cache  # so that a command sees one revision throughout, even if the repository changes meanwhile
def _download(address: str) -> tuple[Path, str, str]:
    """Fetch the files of an `hf://` address into the hub's cache.

    Return the repository's local folder, the repository's address, and the path or glob within the repository.
    """
    import huggingface_hub as hub

    try:
        uri = hub.parse_hf_uri(address)
        path_in_repo = uri.path_in_repo
        patterns = None
        if path_in_repo:
            # The hub matches with fnmatch, where `**/` needs at least one folder. The path may also be a folder.
            patterns = [path_in_repo, path_in_repo.replace("**/", ""), f"{path_in_repo.rstrip('/')}/*"]
        folder = hub.snapshot_download(uri.id, repo_type=uri.type, revision=uri.revision, allow_patterns=patterns)
    except (OSError, ValueError) as error:
        raise CalibrantError(
            f"Cannot fetch {address}: {first_line(error)}\n"
            "Write it as hf://datasets/OWNER/NAME/FILE, and set HF_TOKEN if it is private."
        ) from error
    repository_address = address.removesuffix(path_in_repo).rstrip("/") + "/"
    return Path(str(folder)), repository_address, path_in_repo
