"""What a format must say of itself: how its files are found, recognised and read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from calibrant.config import Dataset, JudgeKind
from calibrant.datasets.fields import FileRows
from calibrant.datasets.layout import Layout
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sources import DataFile


@dataclass(frozen=True)
class Reader:
    """The declaration of one format."""

    description: str
    """One sentence for the configuration reference."""
    read: Callable[[Sequence[DataFile], Dataset, Rejections], Iterable[FileRows]]
    """Reads the data files in order, and puts what it cannot use in the `Rejections`, or else raises."""
    layout: Callable[[Sequence[DataFile], Dataset], Layout]
    """Says which fields the data files supply. Nearly every command calls it, so it should read little or nothing."""
    folder_patterns: tuple[str, ...] = ()
    """Globs for the data files when the path is a folder; the first that matches is used. If none, it is refused."""
    companion_patterns: tuple[str, ...] = ()
    """Globs, relative to a data file, for a second file that `read` opens. A change to it makes the examples stale."""
    judge: JudgeKind | None = None
    """The judge to use when the dataset names none. If None, it follows from the task."""
    reads_files_apart: bool = False
    """Whether each file can be read alone, with its layout. A night then parses only the new and changed ones."""
    has_own_rubrics: bool = False
    """Whether `read` supplies the rubrics, in which case new rows cannot be given as a plain table."""
    recognises: Callable[[DataFile, dict[str, Any]], bool] | None = None
    """Says whether a file has this format, given the first object in it. `calibrant add` then needs no `--format`."""
