"""Joining labels that arrive later, in files of their own, to the examples by id."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from calibrant.config import Dataset
from calibrant.datasets.cells import Cells
from calibrant.datasets.fields import read_labels
from calibrant.datasets.files import read_sheet
from calibrant.datasets.identity import ID, refuse_repeated_ids
from calibrant.datasets.layout import CORRECTNESS_FIELDS, Layout, describe_headers, expected_headers, find_layout
from calibrant.datasets.sheet import FILE, ROW, plain, refuse_rows
from calibrant.datasets.sources import Source
from calibrant.errors import CalibrantError

OTHER_ID_HEADERS = ("example_id", "custom_id")  # what our own tables and OpenAI's batches call the id


def join_labels(rows: pl.DataFrame, sources: Sequence[Source], dataset: Dataset) -> pl.DataFrame:
    """Return the rows with the files' labels. A later file's label replaces an earlier one; an empty cell does not."""
    has_options = rows["options"].count() > 0
    labels = pl.concat([_read_label_file(source, dataset, has_options) for source in sources], how="diagonal")
    unmatched = labels.join(rows, on="example_id", how="anti", maintain_order="left")
    refuse_rows(unmatched, pl.lit(True), f"no row of {dataset.path} has the id {{}}. Mend or remove the label.", ID)
    if "recorded_correct" in labels and not rows["recorded_answer"].count():
        problem = "correct labels an answer, but the dataset has none. For a model's answers, give gold."
        refuse_rows(labels, pl.col("recorded_correct").is_not_null(), problem)
    for column in labels.drop("example_id", FILE, ROW).columns:
        updates = [ID, pl.col(column)]
        if column == "gold":
            # Gold is checked against the task later, and an error must then point to the file of labels.
            updates += [pl.col(FILE), pl.col(ROW)]
        if column in ("gold", "recorded_correct"):
            updates.append(pl.col(FILE).alias("label_file"))
        latest = labels.select(updates).drop_nulls(column).unique("example_id", keep="last", maintain_order=True)
        rows = rows.update(latest, on="example_id")
    return rows


def _read_label_file(source: Source, dataset: Dataset, has_options: bool) -> pl.DataFrame:
    """Return one file's `example_id` and label columns, then FILE and ROW."""
    sheet = read_sheet(source.path, source.name, {*expected_headers(dataset), *OTHER_ID_HEADERS})
    layout = _with_other_id_header(find_layout(sheet.headers, dataset, sheet.name))
    has_label = any(field in layout.fields for field in CORRECTNESS_FIELDS)
    if "id" not in layout.fields or not has_label:
        raise CalibrantError(f"{sheet.name} needs the columns id, and correct or gold. {describe_headers(layout)}")
    columns = {
        "example_id": Cells(sheet.rows, layout.fields["id"]).text(),
        **read_labels(sheet, layout, dataset, has_options),
    }
    labels = pl.DataFrame(columns).hstack(sheet.rows.select(FILE, ROW))
    refuse_rows(labels, ID.is_null(), "the id is empty. Fill it in or remove the row.")
    refuse_repeated_ids(labels)
    return labels


def _with_other_id_header(layout: Layout) -> Layout:
    """Return the layout with an `example_id` or `custom_id` column as its id, unless it has an id already."""
    headers = [header for header in layout.ignored if plain(header) in OTHER_ID_HEADERS]
    if "id" in layout.fields or not headers:
        return layout
    return replace(layout, fields={"id": headers[0], **layout.fields})
