"""Reading a file as a sheet or as records. Its extension picks the parser."""

import gzip
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import polars as pl

from calibrant.datasets.lines import read_lines
from calibrant.datasets.records import Records, document_records, line_records, read_json, read_json_lines
from calibrant.datasets.rejections import STRICT, Rejections
from calibrant.datasets.remote import RemoteFile
from calibrant.datasets.sheet import KEYS, MAX_CELL_CHARS, ROW, Sheet
from calibrant.datasets.spreadsheets import read_delimited, read_xlsx
from calibrant.errors import CalibrantError, first_line

# A parser takes the open file, its name for messages, the headers to look for, the most rows to read, and
# where to put the rows that it cannot parse.
Parser = Callable[[IO[bytes], str, Collection[str], int | None, Rejections], pl.DataFrame]


def _read_parquet(
    file: IO[bytes], _name: str, _expected: Collection[str], limit: int | None, _rejections: Rejections
) -> pl.DataFrame:
    return pl.read_parquet(file, n_rows=limit)


PARSERS: dict[str, Parser] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".parquet": _read_parquet,
    ".xlsx": read_xlsx,
}


def file_extension(path: Path | RemoteFile) -> str:
    """Return the extension in lower case, ignoring a final `.gz`: that of `Logs.CSV.gz` is `.csv`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_file(path: Path | RemoteFile, name: str) -> Iterator[IO[bytes]]:
    """Open a file for reading bytes, unzipping a `.gz`. A failure to read within the block names the file."""
    try:
        with path.open("rb") as file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if path.suffix.lower() == ".gz" else file
    except (EOFError, OSError, zlib.error, pl.exceptions.PolarsError) as error:
        raise CalibrantError(f"{name} cannot be read: {first_line(error)}. Save or fetch it again.") from error


def read_sheet(
    path: Path | RemoteFile,
    name: str,
    expected: Collection[str],
    limit: int | None = None,
    rejections: Rejections = STRICT,
) -> Sheet:
    """Read up to `limit` rows of a file, and drop the empty ones.

    `expected` lists the headers that the file may have, which help to find a header row that has a title above it.
    """
    parser = PARSERS.get(file_extension(path))
    if file_extension(path) == ".eval":
        raise CalibrantError(f"{name} looks like a log of inspect_ai. Try --format inspect.")
    if parser is None:
        raise CalibrantError(f"{name} has an unknown extension. Use one of {', '.join(PARSERS)}, or those with .gz.")
    with open_file(path, name) as file:
        frame = parser(file, name, expected, limit, rejections)
    schema = frame.drop(ROW, KEYS, strict=False).schema
    if not schema:
        raise CalibrantError(f"{name} is empty.")
    sheet = Sheet.of(name, frame)
    is_filled = [
        pl.nth(index).str.contains(r"\S").fill_null(False) if column.dtype == pl.String else pl.nth(index).is_not_null()
        for index, column in enumerate(sheet.rows)
        if column.name in schema
    ]
    return refuse_long_cells(Sheet(name, sheet.rows.filter(pl.any_horizontal(is_filled))), rejections)


def refuse_long_cells(sheet: Sheet, rejections: Rejections) -> Sheet:
    """Return the sheet without the rows that have a text beyond the limit, which go to `rejections`."""
    texts = [sheet.rows[header] for header in sheet.headers if sheet.rows[header].dtype == pl.String]
    too_long = [
        (row, text.name) for text in texts for row in sheet.rows[ROW].filter(text.str.len_chars() > MAX_CELL_CHARS)
    ]
    for row, header in too_long:
        rejections.reject_row(sheet.name, row, f"{header} is longer than the limit of {MAX_CELL_CHARS:,} characters.")
    return Sheet(sheet.name, rejections.drop_from(sheet.rows)) if too_long else sheet


def read_records(
    path: Path | RemoteFile, name: str, expected: Collection[str], rejections: Rejections = STRICT
) -> Records:
    """Yield each row of a file as its number and a dict. Unlike in a sheet, nested JSON stays as dicts and lists."""
    parser = PARSERS.get(file_extension(path))
    if parser is read_json:
        with open_file(path, name) as file:
            yield from document_records(file, name, rejections)
    elif parser is read_json_lines:
        with open_file(path, name) as file:
            yield from line_records(read_lines(file, name, rejections=rejections), name, rejections)
    else:
        sheet = read_sheet(path, name, expected)
        records = sheet.rows.select(sheet.headers).iter_rows(named=True)
        yield from zip(sheet.rows[ROW], records, strict=True)
