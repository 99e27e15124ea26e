"""Write rows to a file or the terminal. Text stays text: no spreadsheet takes it for a formula."""

import json
from collections.abc import Callable
from pathlib import Path

import polars as pl
import polars.selectors as cs
from rich import box
from rich.table import Table

from calibrant.cli.display import out, print_result, printable, shorten
from calibrant.errors import CalibrantError

Writer = Callable[[pl.DataFrame, Path], object]
TABLE_ROWS, TABLE_CELL_CHARS = 200, 300
XLSX_ROWS, XLSX_CELL_CHARS = 1_048_575, 32_767
FORMULA, NUMBER = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])", r"^[-+]?[\d.,]+(?:[eE][-+]?\d+)?%?$"


def as_csv(frame: pl.DataFrame, separator: str = ",") -> str:
    flat = _flattened(frame)
    headers = pl.DataFrame({"header": flat.columns}).select(_defused(pl.col("header"))).to_series()
    safe = flat.with_columns(_defused(pl.col(name)) for name in _texts(flat))
    return safe.rename(dict(zip(flat.columns, headers, strict=True))).write_csv(separator=separator)


def print_table(frame: pl.DataFrame) -> None:
    table = Table(*map(printable, frame.columns), box=box.SIMPLE_HEAD, show_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in _flattened(frame.head(TABLE_ROWS)).iter_rows():
        table.add_row(*map(_cell, row))
    out.print(table)
    if frame.height > TABLE_ROWS:
        print_result(f"These are the first {TABLE_ROWS} of {frame.height:,} rows. --format csv gives them all.")


def _write_xlsx(frame: pl.DataFrame, path: Path) -> None:
    from xlsxwriter import Workbook

    flat = _flattened(frame)
    if flat.height > XLSX_ROWS or any((flat[name].str.len_chars() > XLSX_CELL_CHARS).any() for name in _texts(flat)):
        raise CalibrantError("A workbook cannot hold so many rows or so long a text. Write CSV or Parquet.")
    options = {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True}
    with Workbook(path, {**options, "remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([flat.columns, *flat.iter_rows()]):
            for place, value in enumerate(row):
                # `write` would still take {=...} for an array formula.
                (sheet.write_string if isinstance(value, str) else sheet.write)(number, place, value)


WRITERS: dict[str, Writer] = {
    ".csv": lambda frame, path: path.write_bytes(as_csv(frame).encode()),
    ".tsv": lambda frame, path: path.write_bytes(as_csv(frame, "\t").encode()),
    ".json": pl.DataFrame.write_json,
    ".jsonl": pl.DataFrame.write_ndjson,
    ".ndjson": pl.DataFrame.write_ndjson,
    ".parquet": pl.DataFrame.write_parquet,
    ".xlsx": _write_xlsx,
}


def find_writer(path: Path) -> Writer:
    if (writer := WRITERS.get(path.suffix.lower())) is None:
        raise CalibrantError(f"{path} has an unknown extension. Use one of {', '.join(WRITERS)}.")
    return writer


def _texts(frame: pl.DataFrame) -> list[str]:
    return [name for name, dtype in frame.schema.items() if dtype == pl.String]


def _defused(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    risky = text.str.contains(FORMULA) & ~text.str.contains(NUMBER)
    return pl.when(~risky).then(text).otherwise("'" + text)


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """Turn lists and structures into JSON, and categories into text, for formats whose cells hold one value."""

    def written(column: pl.Series) -> pl.Series:
        cells = [None if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in column.to_list()]
        return pl.Series(column.name, cells, pl.String)

    frame = frame.cast({cs.categorical() | cs.enum(): pl.String})
    return frame.with_columns(written(c) for c in frame if c.dtype.is_nested() or c.dtype == pl.Binary)


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = f"{value:.4f}" if isinstance(value, float) else str(value)
    return printable(shorten(text, TABLE_CELL_CHARS))
