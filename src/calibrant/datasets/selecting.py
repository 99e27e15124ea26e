"""Keeping only some rows of a mixed log, by the setting `where`."""

import polars as pl

from calibrant.config import Dataset
from calibrant.datasets.cells import Cells
from calibrant.datasets.layout import MAX_HEADERS_LISTED, find_header
from calibrant.datasets.paths import with_paths
from calibrant.datasets.sheet import Sheet
from calibrant.errors import CalibrantError


def select_rows(sheet: Sheet, dataset: Dataset) -> Sheet:
    """Return the rows that have a wanted value, in any letter case, under every header. Null asks for an empty cell."""
    if not dataset.where or sheet.rows.is_empty():
        return sheet
    searched = with_paths(sheet, dataset, paths=list(dataset.where))
    is_wanted = pl.repeat(True, sheet.rows.height, eager=True)
    for name, wanted in dataset.where.items():
        values = [value.lower() if value else None for value in (wanted if isinstance(wanted, list) else [wanted])]
        if header := find_header(searched.headers, name, sheet.name):
            cells = Cells(searched.rows, header).text().str.to_lowercase()
            is_wanted &= cells.is_in(pl.Series(values, dtype=pl.String).implode(), nulls_equal=True)
        elif None not in values:
            headers = ", ".join(sheet.headers[:MAX_HEADERS_LISTED])
            raise CalibrantError(
                f"{sheet.name} has no column {name!r}, which the setting where names. It has: {headers}."
            )
    return Sheet(sheet.name, sheet.rows.filter(is_wanted))
