"""The default reader: a table with one example in each row, whose headers name the fields."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from calibrant.config import Dataset
from calibrant.datasets.cells import Cells
from calibrant.datasets.chats import with_chat_fields
from calibrant.datasets.fields import FileRows, read_fields
from calibrant.datasets.files import read_table
from calibrant.datasets.identity import FILE_SEPARATOR
from calibrant.datasets.layout import Layout, check_layout, find_layout
from calibrant.datasets.paths import suggest_paths, with_paths
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.selecting import select_rows
from calibrant.datasets.sheet import FILE, ROW, Sheet, refuse_rows
from calibrant.datasets.sources import DataFile
from calibrant.errors import CalibrantError

LAYOUT_SAMPLE_ROWS = 1000  # JSON has no header row, so its columns are the keys of this many records
TOTALS_WORDS = r"(?i)^(?:(?:grand |sub ?)?totals?|sum|average|avg|mean|summe|gesamt|totale|合计|合計)\W*$"
MIN_ROWS_TO_TELL_SCALE = 10


def read_tables(sources: Sequence[DataFile], dataset: Dataset, rejections: Rejections) -> Iterator[FileRows]:
    """Yield the rows of each file that is not set aside."""
    for source in sources:
        with rejections.reading(source.name):
            sheet, layout = _open_table(source, dataset, rejections)
            rows = (sheet if source.is_served else select_rows(sheet, dataset)).rows
            if rejections.forgotten_ids and "id" in layout.fields:
                rows = rows.remove(_ids(sheet, layout, dataset).is_in(rejections.forgotten_ids))
            yield FileRows(
                rejections.convert(source.name, rows, partial(_convert, source, layout, dataset)), layout=layout
            )


def read_ids(sources: Sequence[DataFile], dataset: Dataset) -> Iterator[pl.DataFrame]:
    """Yield the `example_id`, `question`, `file` and `row` of each row that has an id, however bad its other cells."""
    rejections = Rejections(max_share=1)
    for source in sources:
        with rejections.reading(source.name):
            sheet, layout = _open_table(source, dataset, rejections)
            if "id" in layout.fields:
                question = Cells(sheet.rows, layout.fields["question"]).text()
                yield sheet.rows.select(example_id=_ids(sheet, layout, dataset), question=question, file=FILE, row=ROW)


def _ids(sheet: Sheet, layout: Layout, dataset: Dataset) -> pl.Series:
    prefix = sheet.name + FILE_SEPARATOR if dataset.ids == "per_file" else ""
    return prefix + Cells(sheet.rows, layout.fields["id"]).text()


def table_layout(sources: Sequence[DataFile], dataset: Dataset) -> Layout:
    """Return the layout of the first file that has a usable one, reading only its first rows."""
    rejections = Rejections(max_share=1)
    for source in sources:
        with rejections.reading(source.name):
            return _open_table(source, dataset, rejections, max_rows=LAYOUT_SAMPLE_ROWS)[1]
    raise CalibrantError(rejections.files[sources[0].name])


def with_nested_fields(sheet: Sheet, dataset: Dataset) -> Sheet:
    """Return the sheet with a column for each field that lies within another: at the end of a path, or in a chat."""
    return with_chat_fields(with_paths(sheet, dataset), dataset)


def _open_table(
    source: DataFile, dataset: Dataset, rejections: Rejections, max_rows: int | None = None
) -> tuple[Sheet, Layout]:
    """Read a file, match its headers to fields, and check that it has the fields that a run needs."""
    sheet = with_nested_fields(read_table(source, dataset, rejections, max_rows), dataset)
    if source.is_served:  # the server has checked its rows, and has added columns of its own
        return sheet, find_layout(sheet.headers, dataset.for_served_rows(), sheet.name)
    layout = find_layout(sheet.headers, dataset, sheet.name)
    try:
        check_layout(layout, dataset, sheet.name)
    except CalibrantError as error:
        if "question" in layout.fields or not (suggestion := suggest_paths(sheet)):
            raise
        raise CalibrantError(f"{error}\n{suggestion}") from error
    return sheet, layout


def _convert(source: DataFile, layout: Layout, dataset: Dataset, rows: pl.DataFrame) -> pl.DataFrame:
    sheet = Sheet(source.name, rows)
    if not source.is_served:
        _refuse_totals(sheet, layout)
        _refuse_other_scales(sheet, layout, dataset)
    return read_fields(sheet, layout, dataset, are_apart=source.is_served)


def _refuse_totals(sheet: Sheet, layout: Layout) -> None:
    """Raise for a spreadsheet's row of totals: one with a word such as "Total" at its start, and no real answer."""
    last_rows = sheet.rows.tail(3)
    headers = dict.fromkeys([sheet.headers[0], layout.fields["question"]])
    is_totals = pl.any_horizontal(Cells(last_rows, header).text().str.contains(TOTALS_WORDS) for header in headers)
    for field in ("answer", "gold", "completion"):
        if field in layout.fields and layout.fields[field] not in headers:
            is_totals &= ~Cells(last_rows, layout.fields[field]).text().str.contains(r"\p{L}").fill_null(False)
    refuse_rows(last_rows, is_totals, "it looks like a row of totals. Remove it.")


def _refuse_other_scales(sheet: Sheet, layout: Layout, dataset: Dataset) -> None:
    """Raise if a score's `scale` is 10 or more, but this file's values are all fractions from 0 to 1."""
    for name, declared in dataset.scores.items():
        is_large_scale = isinstance(declared.scale, float | int) and declared.scale >= 10
        if name not in layout.scores or not is_large_scale or declared.scale_for(sheet.name):
            continue
        text = Cells(sheet.rows, layout.scores[name]).text()
        values = text.str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls()
        has_fractions = values.is_between(0, 1, closed="none").any()
        if len(values) >= MIN_ROWS_TO_TELL_SCALE and has_fractions and values.is_between(0, 1).all():
            raise CalibrantError(
                f"{sheet.name}: every {layout.scores[name].strip()} is between 0 and 1, but its scale is "
                f"{declared.scale:g}. Give this file a scale of its own, with the setting "
                f"scores.{name}.scale_by_file: {{'{sheet.name}': 1}}."
            )
