"""The default reader: a table with one example in each row, whose headers name the fields."""

from collections.abc import Iterator, Sequence

from calibrant.config import Dataset
from calibrant.datasets.fields import FileRows, read_fields
from calibrant.datasets.files import read_sheet
from calibrant.datasets.layout import Layout, check_layout, describe_headers, expected_headers, find_layout
from calibrant.datasets.sheet import Sheet, plain
from calibrant.datasets.sources import Source
from calibrant.errors import CalibrantError

LAYOUT_SAMPLE_ROWS = 1000  # JSON has no header row, so its columns are the keys of this many records


def read_tables(sources: Sequence[Source], dataset: Dataset) -> Iterator[FileRows]:
    """Yield the rows of each file. Each column that the setting `keep` names must be in at least one of the files."""
    kept_columns: set[str] = set()
    row_count = 0
    for source in sources:
        sheet, layout = _open_table(source, dataset)
        kept_columns.update(layout.kept)
        row_count += sheet.rows.height
        yield FileRows(read_fields(sheet, layout, dataset))
    missing = [name for name in dataset.keep if plain(name) not in kept_columns]
    if missing:
        raise CalibrantError(f"{dataset.path} has no column {missing[0]!r} to keep. {describe_headers(layout)}")
    if row_count == 0:
        raise CalibrantError(f"{dataset.path} has a header but no rows.")


def table_layout(sources: Sequence[Source], dataset: Dataset) -> Layout:
    """Return the layout of the first file, reading only its first rows."""
    _, layout = _open_table(sources[0], dataset, max_rows=LAYOUT_SAMPLE_ROWS)
    return layout


def _open_table(source: Source, dataset: Dataset, max_rows: int | None = None) -> tuple[Sheet, Layout]:
    """Read a file, match its headers to fields, and check that it has the fields that a run needs."""
    sheet = read_sheet(source.path, source.name, expected_headers(dataset), max_rows)
    layout = find_layout(sheet.headers, dataset, sheet.name)
    check_layout(layout, dataset, sheet.name)
    return sheet, layout
