"""Reading a file as a sheet or as records. Its extension picks the parser."""

import gzip
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

import polars as pl

from calibrant.config import Dataset
from calibrant.datasets.layout import expected_headers
from calibrant.datasets.paths import unnest_rows
from calibrant.datasets.records import Records, json_records, json_values, read_json
from calibrant.datasets.rejections import STRICT, Rejections
from calibrant.datasets.sheet import KEYS, MAX_CELL_CHARS, ROW, Sheet
from calibrant.datasets.sources import DataFile
from calibrant.datasets.spreadsheets import read_delimited, read_xlsx
from calibrant.errors import CalibrantError, first_line

# A parser takes the open file, what it is, the headers to look for, the most rows to read, and
# where to put the rows that it cannot parse.
Parser = Callable[[IO[bytes], DataFile, Collection[str], int | None, Rejections], pl.DataFrame]


def _read_parquet(
    file: IO[bytes], _source: DataFile, _expected: Collection[str], limit: int | None, _rejections: Rejections
) -> pl.DataFrame:
    return pl.read_parquet(file, n_rows=limit)


PARSERS: dict[str, Parser] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".parquet": _read_parquet,
    ".xlsx": read_xlsx,
}


@contextmanager
def open_file(source: DataFile) -> Iterator[IO[bytes]]:
    """Open a file for reading bytes, unzipping a `.gz`. A failure to read within the block names the file."""
    try:
        with source.path.open("rb") as file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if source.path.suffix.lower() == ".gz" else file
    except (EOFError, OSError, zlib.error, pl.exceptions.PolarsError) as error:
        raise CalibrantError(f"{source.name} cannot be read: {first_line(error)}. Save or fetch it again.") from error


def read_sheet(source: DataFile, expected: Collection[str], rejections: Rejections = STRICT) -> Sheet:
    """Read a file's rows, and drop the empty ones.

    `expected` lists the headers that the file may have, which help to find a header row that has a title above it.
    """
    return refuse_long_cells(_parse_sheet(source, expected, None, rejections), rejections)


def read_table(
    source: DataFile,
    dataset: Dataset,
    rejections: Rejections = STRICT,
    limit: int | None = None,
    also_expected: Collection[str] = (),
) -> Sheet:
    """Read up to `limit` of the records of a dataset's file. One that holds a list of rows gives a row for each."""
    sheet = _parse_sheet(source, {*expected_headers(dataset), *also_expected}, limit, rejections)
    return refuse_long_cells(unnest_rows(sheet, dataset, rejections.free_numbers(source.name)), rejections)


def _parse_sheet(source: DataFile, expected: Collection[str], limit: int | None, rejections: Rejections) -> Sheet:
    name = source.name
    if source.extension not in PARSERS:
        raise CalibrantError(f"{name} has an unknown extension. Use one of {', '.join(PARSERS)}, or those with .gz.")
    with open_file(source) as file:
        frame = PARSERS[source.extension](file, source, expected, limit, rejections)
    schema = frame.drop(ROW, KEYS, strict=False).schema
    if not schema:
        rejections.require_sound(name)
        raise CalibrantError(f"{name} is empty.")
    sheet = Sheet.of(name, frame)
    is_filled = [
        pl.nth(index).str.contains(r"\S").fill_null(False) if column.dtype == pl.String else pl.nth(index).is_not_null()
        for index, column in enumerate(sheet.rows)
        if column.name in schema
    ]
    return Sheet(name, sheet.rows.filter(pl.any_horizontal(is_filled)))


def refuse_long_cells(sheet: Sheet, rejections: Rejections) -> Sheet:
    """Return the sheet without the rows that have a text beyond the limit, which go to `rejections`."""
    texts = [sheet.rows[header] for header in sheet.headers if sheet.rows[header].dtype == pl.String]
    too_long = [
        (row, text.name) for text in texts for row in sheet.rows[ROW].filter(text.str.len_chars() > MAX_CELL_CHARS)
    ]
    for row, header in too_long:
        rejections.reject_row(sheet.name, row, f"{header} is longer than the limit of {MAX_CELL_CHARS:,} characters.")
    return Sheet(sheet.name, rejections.drop_from(sheet.rows)) if too_long else sheet


def read_records(source: DataFile, expected: Collection[str], rejections: Rejections = STRICT) -> Records:
    """Yield each row of a file as its number and a dict. Unlike in a sheet, nested JSON stays as dicts and lists."""
    if is_json(source):
        with open_file(source) as file:
            yield from json_records(file, source, rejections)
    else:
        sheet = read_sheet(source, expected)
        records = sheet.rows.select(sheet.headers).iter_rows(named=True)
        yield from zip(sheet.rows[ROW], records, strict=True)


def read_documents(source: DataFile, rejections: Rejections) -> Iterator[Any]:
    """Yield a file's JSON document, or each of its array or its lines, as it is. They may nest deeper than records."""
    with open_file(source) as file:
        for _row, document in json_values(file, source, rejections, lambda one: one if type(one) is list else [one]):
            yield document


def is_json(source: DataFile) -> bool:
    return PARSERS.get(source.extension) is read_json
