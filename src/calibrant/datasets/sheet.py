"""A sheet, which is a file's rows before any conversion, and the errors that point to one of its rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from calibrant.errors import CalibrantError

# Two extra columns say where each row came from, for error messages. They are dropped once the examples are finished.
FILE = "__file"
ROW = "__row"
# Rows that came as records also say which headers each had, so that an absent key can be told from a null.
KEYS = "__keys"
KEY_SEPARATOR = "\x1f"
MAX_CELL_CHARS = 1_000_000
MAX_NESTING = 16  # levels of lists and objects within one cell
MAX_QUOTED_CHARS = 60  # of a bad value, in an error message
QUOTED = re.compile(r"""(?<!\S)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")  # as `repr` writes a text


def plain(header: str) -> str:
    """Return a header in snake case, so that its spellings compare equal: ` Score Stated (%)` is `score_stated`."""
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def path_root(header: str) -> str:
    """Return the column that a path such as `input.messages[-1].text` starts from."""
    return re.split(r"[.\[]", header, maxsplit=1)[0]


class BadRowsError(CalibrantError):
    """Some rows cannot be used. The message names the first, and `reasons` has them all.

    `rows` must have the columns FILE and ROW. In `problem`, `{}` stands for each row's `value` in quotes, and `{!s}`
    for it as it is. With `whole_files`, the other rows of their files cannot be trusted either.
    """

    def __init__(
        self, rows: pl.DataFrame, problem: str, value: pl.Expr | None = None, whole_files: bool = False
    ) -> None:
        self.rows = rows
        self.whole_files = whole_files
        self._problem = problem
        self._value = value
        file, row, reason = next(self.reasons())
        others = f" ({rows.height:,} rows are like this.)" if rows.height > 1 else ""
        super().__init__(f"{file}, row {row}: {reason}{others}")

    def reasons(self) -> Iterator[tuple[str, int, str]]:
        """Yield the file, the row number and the reason of each row."""
        if self._value is None:
            yield from self.rows.select(FILE, ROW, pl.lit(self._problem)).iter_rows()
            return
        for file, row, value in self.rows.select(FILE, ROW, self._value.alias("value")).iter_rows():
            if "{!s}" in self._problem:
                yield file, row, self._problem.replace("{!s}", value, 1)
            else:
                yield file, row, self._problem.replace("{}", _quoted(value), 1)


def _quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= MAX_QUOTED_CHARS else text[:MAX_QUOTED_CHARS] + "…")


def without_cells(message: str) -> str:
    """Return a message without the cells that it quotes of bad rows, for a log that `forget` cannot reach."""
    lines = message.splitlines()
    return "\n".join(QUOTED.sub("(a cell)", line) if re.search(r"\b[Rr]ow \d", line) else line for line in lines)


def row_error(file: str, row: int, problem: str) -> BadRowsError:
    """Return an error that names a file and a row, for the caller to raise."""
    return BadRowsError(pl.DataFrame({FILE: [file], ROW: [row]}), problem)


def refuse_rows(rows: pl.DataFrame, bad: pl.Expr | pl.Series, problem: str, value: pl.Expr | None = None) -> None:
    """Raise a `BadRowsError` for the rows for which `bad` is true, if there are any. Null counts as false."""
    if isinstance(bad, pl.Series) and not bad.any():
        return
    bad_rows = rows.filter(bad)
    if bad_rows.height:
        raise BadRowsError(bad_rows, problem, value)


@dataclass(frozen=True)
class Sheet:
    """The rows of one file under the file's own headers, before any is matched to a field or converted."""

    name: str  # the file's name, as error messages give it
    rows: pl.DataFrame  # the file's own columns, plus FILE and ROW, and perhaps KEYS

    @classmethod
    def of(cls, name: str, frame: pl.DataFrame) -> "Sheet":
        """Return a frame as a sheet. Its rows are numbered from 1, unless it has a ROW column already."""
        if ROW not in frame.columns:
            frame = frame.with_columns(pl.int_range(1, pl.len() + 1).alias(ROW))
        return cls(name, frame.with_columns(pl.repeat(name, pl.len()).alias(FILE)))

    @property
    def headers(self) -> list[str]:
        return [header for header in self.rows.columns if header not in (FILE, ROW, KEYS)]

    def lacks(self, columns: str) -> CalibrantError:
        """Return the error for absent columns. Each record has its own keys, so it then names a row."""
        if KEYS in self.rows:
            return BadRowsError(self.rows, f"it lacks {columns}")
        return CalibrantError(f"{self.name} lacks {columns}")

    def beside(self, records: pl.DataFrame) -> "Sheet":
        """Return the sheet with further columns, which `records_to_frame` made of a record for each of its rows."""
        own_keys = pl.col(KEYS) if KEYS in self.rows else pl.lit(KEY_SEPARATOR.join(self.headers))
        keys = pl.concat_str(own_keys, records[KEYS], separator=KEY_SEPARATOR).alias(KEYS)
        return Sheet(self.name, self.rows.with_columns(*records.drop(ROW, KEYS), keys))

    def split_by_keys(self) -> list["Sheet"]:
        """Return a sheet for each set of keys that the rows came with. It has only those columns."""
        if KEYS not in self.rows:
            return [self]
        sheets = []
        for (joined,), rows in self.rows.partition_by(KEYS, as_dict=True).items():
            keys = set(joined.split(KEY_SEPARATOR))
            sheets.append(Sheet(self.name, rows.drop(header for header in self.headers if header not in keys)))
        return sheets
