"""A sheet, which is a file's rows before any conversion, and the errors that point to one of its rows."""

import re
from dataclasses import dataclass

import polars as pl

from calibrant.errors import CalibrantError

# Two extra columns say where each row came from, for error messages. They are dropped once the examples are finished.
FILE = "__file"
ROW = "__row"
MAX_CELL_CHARS = 1_000_000
MAX_NESTING = 16  # levels of lists and objects within one cell
MAX_QUOTED_CHARS = 60  # of a bad value, in an error message


def plain(header: str) -> str:
    """Return a header in snake case, so that its spellings compare equal: ` Score Stated (%)` is `score_stated`."""
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def row_error(file: str, row: int, problem: str) -> CalibrantError:
    """Return an error that names a file and a row, for the caller to raise."""
    return CalibrantError(f"{file}, row {row}: {problem}")


def refuse_rows(rows: pl.DataFrame, bad: pl.Expr | pl.Series, problem: str, value: pl.Expr | None = None) -> None:
    """Raise an error that names the first row for which `bad` is true, if there is one. Null counts as false.

    `rows` must have the columns FILE and ROW. A `{}` in `problem` is replaced by that row's `value`.
    """
    bad_rows = rows.filter(bad)
    if bad_rows.is_empty():
        return
    if value is not None:
        quoted = str(bad_rows.head(1).select(value).item())
        if len(quoted) > MAX_QUOTED_CHARS:
            quoted = quoted[:MAX_QUOTED_CHARS] + "…"
        problem = problem.replace("{}", repr(quoted), 1)
    if bad_rows.height > 1:
        problem += f" ({bad_rows.height:,} rows are like this.)"
    raise row_error(bad_rows[FILE][0], bad_rows[ROW][0], problem)


@dataclass(frozen=True)
class Sheet:
    """The rows of one file under the file's own headers, before any is matched to a field or converted."""

    name: str  # the file's name, as error messages give it
    rows: pl.DataFrame  # the file's own columns, plus FILE and ROW

    @classmethod
    def of(cls, name: str, frame: pl.DataFrame) -> "Sheet":
        """Return a frame as a sheet. Its rows are numbered from 1, unless it has a ROW column already."""
        if ROW not in frame.columns:
            frame = frame.with_columns(pl.int_range(1, pl.len() + 1).alias(ROW))
        return cls(name, frame.with_columns(pl.repeat(name, pl.len()).alias(FILE)))

    @property
    def headers(self) -> list[str]:
        return [header for header in self.rows.columns if header not in (FILE, ROW)]
