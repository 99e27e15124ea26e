"""Parsers for CSV, TSV and xlsx files. They find the header row, and read every cell under it as text."""

import csv
import zipfile
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import IO, NamedTuple

import polars as pl
import polars.selectors as cs

from calibrant.datasets.lines import read_lines
from calibrant.datasets.regular_rows import take_regular_rows
from calibrant.datasets.rejections import STRICT, Rejections
from calibrant.datasets.sheet import MAX_CELL_CHARS, ROW, plain
from calibrant.datasets.sources import DataFile
from calibrant.errors import CalibrantError, first_line

SEPARATORS = ",;\t|"
FORMULA_ERRORS = ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"]
HEADER_SEARCH_ROWS = 50  # the header must be among this many rows at the top
MAX_HEADER_CHARS = 200  # a cell this long is data, and is not compared with the expected headers
MIN_DATA_SHEET_HEADERS = 2  # a worksheet with fewer expected headers is taken for notes
ROWS_PER_CHUNK = 50_000  # rows held as Python objects at a time, which bounds memory
MAX_WORKBOOK_BYTES = 2**31  # 2 GiB, unpacked

Row = Sequence[str]
NumberedRows = Iterator[tuple[int, Row]]


class _HeaderScore(NamedTuple):
    """How much a row looks like the header. Scores compare as tuples, and higher is better."""

    expected_names: int
    other_names: int  # counted only if it has no expected name


class _Header(NamedTuple):
    score: _HeaderScore
    rows_above: int
    cells: Row


def read_delimited(
    file: IO[bytes], source: DataFile, expected: Collection[str], limit: int | None, rejections: Rejections
) -> pl.DataFrame:
    """Read a CSV or TSV file, with whichever separator gives the best header."""
    lines = read_lines(file, source, rejections=rejections)
    first_lines = list(islice(lines, HEADER_SEARCH_ROWS))
    headers = {separator: _find_header(_lenient_rows(first_lines, separator), expected) for separator in SEPARATORS}
    separator = max(headers, key=lambda separator: headers[separator].score)
    header, lines = headers[separator], chain(first_lines, lines)
    names = _column_names(header.cells) if limit is None and not header.rows_above else []
    regular, lines = take_regular_rows(lines, separator, names)
    rows = delimited_rows(lines, source.name, separator, rejections, rows_before=regular.height)
    if regular.is_empty():
        frame = _to_frame(islice(rows, header.rows_above, None), source.name, limit, rejections)
    else:
        is_header = pl.all_horizontal(pl.nth(index) == cell for index, cell in enumerate(header.cells))
        regular = regular.with_columns(pl.int_range(1, pl.len() + 1).alias(ROW)).remove(is_header)
        frame = regular.vstack(_to_frame(chain([(1, header.cells)], rows), source.name, limit, rejections))
    has_errors = [cells.name for cells in frame.select(cs.string()) if cells.str.starts_with("#").any()]
    return frame.with_columns(cs.by_name(has_errors).replace(FORMULA_ERRORS, ""))  # as they are in a workbook


def read_xlsx(
    file: IO[bytes], source: DataFile, expected: Collection[str], limit: int | None, rejections: Rejections
) -> pl.DataFrame:
    """Read the worksheet that has the best header. Raise if another looks nearly as much like data."""
    name = source.name
    worksheets = _load_worksheets(file, name)
    headers = {tab: _find_header(cells.head(HEADER_SEARCH_ROWS).rows(), expected) for tab, cells in worksheets.items()}
    best = max(headers, key=lambda tab: headers[tab].score)
    ambiguous_from = max(headers[best].score.expected_names - 1, MIN_DATA_SHEET_HEADERS)
    for tab, header in headers.items():
        if tab != best and header.score.expected_names >= ambiguous_from:
            raise CalibrantError(f"{name} has data on the sheets {best!r} and {tab!r}. Save each as a file of its own.")
    rows = enumerate(worksheets[best].iter_rows(), 1)
    rows_from_header = islice(rows, headers[best].rows_above, None)
    return _to_frame(rows_from_header, name, limit, rejections)


def delimited_rows(
    lines: Iterable[str], name: str, separator: str, rejections: Rejections = STRICT, rows_before: int = 0
) -> NumberedRows:
    """Yield each row with its number. As in a spreadsheet, a row with a cell of several lines counts once.

    A quote that is never closed swallows the lines after it. Only its own line is rejected, and those are read again.
    """
    csv.field_size_limit(MAX_CELL_CHARS)
    unread = iter(lines)
    to_read_again: deque[str] = deque()
    lines_of_row: list[str] = []

    def feed() -> Iterator[str]:
        while line := (to_read_again.popleft() if to_read_again else next(unread, "")):
            lines_of_row.append(line)
            yield line

    number = rows_before
    while True:
        try:
            for cells in _csv_reader(feed(), separator, strict=True):
                number += 1
                lines_of_row.clear()
                yield number, cells
            return
        except csv.Error as error:
            if "field limit" in str(error):
                problem = f"a cell is longer than the limit of {MAX_CELL_CHARS:,} characters, or a quote is not closed."
            else:
                problem = 'a quote is not closed where its cell ends. Write a quote within a cell as "".'
            number += 1
            rejections.reject_row(name, number, problem)
            to_read_again.extendleft(reversed(lines_of_row[1:]))
            lines_of_row.clear()


def _load_worksheets(file: IO[bytes], name: str) -> dict[str, pl.DataFrame]:
    """Return all the cells of each worksheet as text, by the name on its tab."""
    import fastexcel  # a light install has none

    try:
        unpacked_bytes = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
        if unpacked_bytes > MAX_WORKBOOK_BYTES:
            raise CalibrantError(f"{name} unpacks to more than the limit of 2 GiB. Save it as CSV or Parquet.")
        file.seek(0)
        workbook = fastexcel.read_excel(file.read())
        return {
            tab: workbook.load_sheet(tab, header_row=None, skip_rows=0, dtypes="string").to_polars().fill_null("")
            for tab in workbook.sheet_names
        }
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise CalibrantError(f"{name} is not a workbook: {first_line(error)}. Save it again as xlsx.") from error


def _csv_reader(lines: Iterable[str], separator: str, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _lenient_rows(lines: list[str], separator: str) -> list[Row]:
    """Return the rows up to the first that cannot be parsed. The separator is only a guess, so that is no error."""
    rows: list[Row] = []
    with suppress(csv.Error):
        for row in _csv_reader(lines, separator, strict=False):
            rows.append(row)
    return rows


def _find_header(rows: Sequence[Row], expected: Collection[str]) -> _Header:
    """Return the first row with the most expected names or, if no row has any, the first with the most names."""
    if not rows:
        return _Header(_HeaderScore(0, 0), rows_above=0, cells=[])
    scores = [_header_score(row, expected) for row in rows]
    best = scores.index(max(scores))
    return _Header(scores[best], rows_above=best, cells=rows[best])


def _header_score(row: Row, expected: Collection[str]) -> _HeaderScore:
    names = {plain(cell) for cell in row if len(cell) < MAX_HEADER_CHARS} - {""}
    expected_names = sum(name in expected or name.startswith("score_") for name in names)
    return _HeaderScore(expected_names, other_names=0 if expected_names else len(names))


def _to_frame(rows: NumberedRows, name: str, limit: int | None, rejections: Rejections) -> pl.DataFrame:
    """Return a frame whose column names come from the first row, with up to `limit` of the other rows."""
    _, header = next(rows, (0, []))
    column_names = _column_names(header)
    if not column_names:
        return pl.DataFrame()
    width = len(column_names)
    schema = pl.Schema({**dict.fromkeys(column_names, pl.String), ROW: pl.Int64})
    data_rows = islice(_data_rows(rows, header, width, name, rejections), limit)
    frames = [pl.DataFrame(schema=schema)]
    while chunk := list(islice(data_rows, ROWS_PER_CHUNK)):
        row_numbers, cells_by_row = zip(*chunk, strict=True)
        columns = list(zip(*cells_by_row, strict=False))[:width]  # some rows have extra, blank cells
        frames.append(pl.DataFrame([*columns, row_numbers], schema=schema, orient="col"))
    return pl.concat(frames)


def _column_names(header: Row) -> list[str]:
    """Return a distinct name for each column, up to the last one that has a header.

    A repeated header gets trailing spaces, which `plain` removes again. So the repeat is an error later, but only if
    it is a header that we read.
    """
    width = max((position for position, cell in enumerate(header, 1) if cell.strip()), default=0)
    names: list[str] = []
    for position, cell in enumerate(header[:width], 1):
        name = cell if cell.strip() else f"column {position}"
        while name in names:
            name += " "
        names.append(name)
    return names


def _data_rows(rows: NumberedRows, header: Row, width: int, name: str, rejections: Rejections) -> NumberedRows:
    """Yield the rows that have `width` cells, not counting blank ones after them. Reject any other with text."""
    for number, cells in rows:
        if len(cells) == width or (len(cells) > width and _is_blank(cells[width:])):
            if cells != header:  # files that were joined end to end repeat their header
                yield number, cells
        elif not _is_blank(cells):
            problem = f"it has {len(cells)} cells under {width} headers."
            remedy = "Complete or remove it, and quote a cell that holds the separator."
            rejections.reject_row(name, number, f"{problem} {remedy}")


def _is_blank(cells: Row) -> bool:
    return not "".join(cells).strip()
