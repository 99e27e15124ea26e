"""Set bad rows and files aside, so that the rest of a dataset can still be read.

Readers raise `BadRowsError` for rows that they cannot use. A `Rejections` records those and lets the reading go on
without them, unless it is `STRICT`.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import count, filterfalse
from typing import TypeVar

import polars as pl

from calibrant.datasets.sheet import FILE, ROW, BadRowsError, row_error
from calibrant.errors import CalibrantError, StorageError
from calibrant.tables import INTEGER, TEXT

Result = TypeVar("Result")
# Each pass converts the whole file again, and finds all the rows that have one kind of problem.
MAX_PASSES = 50


class Rejections:
    """The rows and files that were set aside while a dataset was read."""

    def __init__(self, max_share: float | None, forgotten_ids: Collection[str] = ()) -> None:
        """A file with more than `max_share` of bad rows is set aside whole. With None, the first problem is raised."""
        self._max_share = max_share
        self.forgotten_ids = list(forgotten_ids)  # such a row must not even be quoted as a bad one
        self._bad_rows: dict[str, dict[int, str]] = {}  # by file and row, the reason
        self._row_counts: dict[str, int] = {}
        self.files: dict[str, str] = {}  # by name, the reason for each file that is set aside whole

    def reject_row(self, file: str, row: int, problem: str) -> None:
        """Set aside a row that a parser cannot even split into cells."""
        if self._max_share is None:
            raise row_error(file, row, problem)
        self._bad_rows.setdefault(file, {})[row] = problem

    @contextmanager
    def reading(self, file: str) -> Iterator[None]:
        """Set the file aside if the block raises."""
        try:
            yield
        except CalibrantError as error:
            if self._max_share is None or isinstance(error, StorageError):
                raise
            self.files.setdefault(file, str(error))

    def convert(self, file: str, rows: pl.DataFrame, conversion: Callable[[pl.DataFrame], Result]) -> Result:
        """Convert one file's rows, leaving out those that the conversion refuses. Raise if there are too many."""
        if self._max_share is None:
            return conversion(rows)
        self._row_counts.setdefault(file, rows.height + self.count_bad(file))
        self._check_share(file)
        for _ in range(MAX_PASSES):
            if file in self.files:
                raise CalibrantError(self.files[file])
            try:
                return conversion(rows)
            except BadRowsError as error:
                self.add(error)
                rows = self.drop_from(rows)
        raise CalibrantError(self._summary(file))

    def count_rows(self, file: str, size: int) -> None:
        """Note the size of a file that needs no converting, in case some of its rows turn out to be bad."""
        self._row_counts[file] = size

    def count_bad(self, file: str) -> int:
        return len(self._bad_rows.get(file, ()))

    def is_sound(self, file: str) -> bool:
        return file not in self.files and file not in self._bad_rows

    def require_sound(self, file: str) -> None:
        """Raise for the file's first row that is set aside, if it has one."""
        for row, reason in self._bad_rows.get(file, {}).items():
            raise row_error(file, row, reason)

    def free_numbers(self, file: str) -> Iterator[int]:
        """Yield numbers for rows that lie within a file's records. None is that of a record that is set aside."""
        return filterfalse(set(self._bad_rows.get(file, ())).__contains__, count(1))

    def add(self, error: BadRowsError) -> None:
        """Record the error's rows, and set aside any file that now has too many."""
        if self._max_share is None:
            raise error
        files: dict[str, str] = {}
        for file, row, reason in error.reasons():
            if error.whole_files:
                files.setdefault(file, f"{file}, row {row}: {reason}")
            self._bad_rows.setdefault(file, {}).setdefault(row, reason)
        self.files = files | self.files
        for file in error.rows[FILE].unique():
            self._check_share(file)

    def drop_from(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows, which must have FILE and ROW, without those that are set aside."""
        keys = [(file, row) for file, bad_rows in self._bad_rows.items() for row in bad_rows]
        if not keys:
            return rows
        rejected = pl.DataFrame(keys, {FILE: TEXT, ROW: rows.schema[ROW]}, orient="row")
        return rows.join(rejected, on=[FILE, ROW], how="anti", maintain_order="left")

    def to_frame(self) -> pl.DataFrame:
        """Return the `file`, `row` and `reason` of all that is set aside. A whole file has one line, with no row."""
        lines: list[tuple[str, int | None, str]] = [(file, None, reason) for file, reason in self.files.items()]
        for file, bad_rows in self._bad_rows.items():
            if file not in self.files:
                # A row that is kept from an earlier run has no place in today's file, and is numbered below 0.
                lines += [(file, row, reason) for row, reason in bad_rows.items() if row > 0]
        return pl.DataFrame(lines, {"file": TEXT, "row": INTEGER, "reason": TEXT}, orient="row")

    def first_problem(self) -> str | None:
        """Return the message for the first file that is set aside, or else for the first row."""
        rejected = self.to_frame()
        if rejected.is_empty():
            return None
        file, row, reason = rejected.row(0)
        return str(reason) if row is None else f"{file}, row {row}: {reason}"

    def _check_share(self, file: str) -> None:
        """Set the file aside if too many of its rows are bad. One bad row is never too many, however short the file."""
        if self._max_share is None or file not in self._row_counts:
            return
        if self.count_bad(file) > max(self._max_share * self._row_counts[file], 1):
            self.files.setdefault(file, self._summary(file))

    def _summary(self, file: str) -> str:
        bad_rows = self._bad_rows[file]
        row, reason = next(iter(bad_rows.items()))
        return f"{len(bad_rows):,} of the {self._row_counts[file]:,} rows of {file} cannot be used. Row {row}: {reason}"


STRICT = Rejections(max_share=None)
