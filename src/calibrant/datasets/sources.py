"""Finding the files that a path or glob names, on this machine or on the Hugging Face hub."""

import glob
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from calibrant._internal.hashing import digest_file
from calibrant.errors import CalibrantError, first_line

HUB_PREFIX = "hf://"
EXCEL_LOCK_PREFIX = "~$"  # Excel keeps such a file beside a workbook that is open


class NoFilesError(CalibrantError):
    """A path or glob matches no file."""


class Source(NamedTuple):
    """A file to read."""

    path: Path  # where it is on this machine
    name: str  # what messages and lineage call it: its path from the project, or its address

    def fingerprint(self) -> str:
        """Return a hash that changes when the file does."""
        return digest_file(self.path)


def find_files(root: Path, pattern: str, in_folder: Sequence[str] = ()) -> list[Source]:
    """Return the files that a path or glob names, in natural order. Raise `NoFilesError` if there are none.

    If the path is a folder, the globs of `in_folder` are tried in turn, and the first that matches anything is used.
    """
    if pattern.startswith(HUB_PREFIX):
        root, name_prefix, local_pattern = _download(pattern)
        searched_from = ""
    else:
        name_prefix = ""
        local_pattern = pattern
        searched_from = f" (from {root})"
    local_path = Path(local_pattern).expanduser()
    path = root / local_path
    wanted = pattern
    if path.is_dir():
        if not in_folder:
            raise CalibrantError(f"{pattern} is a folder. Name its files, as in '{pattern.rstrip('/')}/*.csv'.")
        files = _first_glob_that_matches(path, in_folder)
        wanted = f"{pattern.rstrip('/')}/{in_folder[0]}"
    elif path.is_file():
        files = [path]
    else:
        files = _glob_files(root, str(local_path))
    if not files:
        raise NoFilesError(f"No file matches {wanted}{searched_from}. Check the path.")
    return [Source(file, name_prefix + _relative_if_within(file, root)) for file in files]


def find_companion(source: Source, patterns: Sequence[str]) -> Source | None:
    """Return the first file that one of the globs matches, relative to the source's folder, or None."""
    folder = source.path.parent
    files = _first_glob_that_matches(folder, patterns)
    if not files:
        return None
    folder_name = source.name.removesuffix(source.path.name)
    return Source(files[0], folder_name + str(files[0].relative_to(folder)))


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


def _relative_if_within(file: Path, root: Path) -> str:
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
