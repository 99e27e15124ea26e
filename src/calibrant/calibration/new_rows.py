"""Read the rows that a calibrator is asked about, so that none of them bears on how another is read."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from calibrant.calibration.inputs import Inputs
from calibrant.calibration.rows import Rows
from calibrant.config import Dataset
from calibrant.datasets.cells import Cells
from calibrant.datasets.layout import find_layout
from calibrant.datasets.plain_tables import with_nested_fields
from calibrant.datasets.reading import read_new_rows
from calibrant.datasets.sheet import FILE, ROW, Sheet, refuse_rows

UNKNOWN_CATEGORY = "(unknown)"


class NewRows(NamedTuple):
    """Rows that came with the same columns."""

    sheet: Sheet  # as the user gave them
    examples: pl.DataFrame  # with their row numbers as ids
    fields: list[str]  # the fields that they have

    def refuse(self, bad: pl.Expr, problem: str, value: pl.Expr | None = None) -> None:
        """As `refuse_rows`, for the examples."""
        places = {FILE: pl.lit(self.sheet.name), ROW: pl.col("example_id").cast(pl.Int64)}
        refuse_rows(self.examples.with_columns(**places), bad, problem, value)

    def as_given(self, rows: Rows, dataset: Dataset) -> dict[str, list[str | None]]:
        """Return each field's cells for these rows, as they were written and before any scaling."""
        places = self.sheet.rows[ROW].search_sorted(rows.frame["example_id"].cast(pl.Int64))
        fields = find_layout(self.sheet.headers, dataset, self.sheet.name).fields
        return {
            field: Cells(self.sheet.rows, header).text().gather(places).to_list() for field, header in fields.items()
        }


def read_sheet_for(sheet: Sheet, inputs: Inputs) -> list[NewRows]:
    """Read a sheet as the calibrator's training rows were read, in one part for each set of keys that its rows have."""
    dataset = inputs.dataset
    if not inputs.own_embeddings:
        dataset = dataset.model_copy(update={"columns": dataset.columns | {"embedding": None}})
    return [NewRows(part, *read_new_rows(part, dataset, inputs.implied_task)) for part in alike(sheet, dataset)]


def alike(sheet: Sheet, dataset: Dataset) -> Iterator[Sheet]:
    """Yield the sheet in parts whose rows have the same keys, and the same paths within them."""
    for part in sheet.split_by_keys():
        with_found = with_nested_fields(part, dataset)
        yield from [part] if with_found is part else with_found.split_by_keys()


def all_examples(parts: list[NewRows]) -> pl.DataFrame:
    return pl.concat(part.examples for part in parts).sort("example_id")
