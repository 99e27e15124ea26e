"""Labels that come in files of their own, joined to the examples by id."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from calibrant.config import Dataset
from calibrant.datasets.cells import Cells
from calibrant.datasets.fields import read_labels
from calibrant.datasets.files import read_sheet
from calibrant.datasets.identity import ID, refuse_repeated_ids
from calibrant.datasets.layout import VERDICT_FIELDS, Layout, expected_headers, find_layout, has_headers
from calibrant.datasets.sheet import FILE, ROW, plain, refuse_rows
from calibrant.datasets.sources import Source
from calibrant.errors import CalibrantError

ID_HEADERS = ("example_id", "custom_id")  # as our own tables and OpenAI's batches name it


def join_labels(rows: pl.DataFrame, sources: Sequence[Source], dataset: Dataset) -> pl.DataFrame:
    """A later file's label replaces an earlier one. An empty cell changes nothing."""
    files = [_read(source, dataset, is_choice=bool(rows["options"].count())) for source in sources]
    labels = pl.concat(files, how="diagonal")
    unknown = labels.join(rows, on="example_id", how="anti", maintain_order="left")
    refuse_rows(unknown, pl.lit(True), f"no row of {dataset.path} has the id {{}}. Mend or remove the label.", ID)
    if "recorded_correct" in labels and not rows["recorded_answer"].count():
        problem = "correct labels an answer, but the dataset has none. For a model's answers, give gold."
        refuse_rows(labels, pl.col("recorded_correct").is_not_null(), problem)
    for column in labels.drop("example_id", FILE, ROW).columns:
        # Gold is checked later, and an error must then point at the label's file.
        wanted: list[str | pl.Expr] = ["example_id", column, *([FILE, ROW] if column == "gold" else [])]
        wanted += [pl.col(FILE).alias("label_file")] if column in ("gold", "recorded_correct") else []
        latest = labels.select(wanted).drop_nulls(column).unique("example_id", keep="last", maintain_order=True)
        rows = rows.update(latest, on="example_id")
    return rows


def _read(source: Source, dataset: Dataset, is_choice: bool) -> pl.DataFrame:
    sheet = read_sheet(*source, {*expected_headers(dataset), *ID_HEADERS})
    layout = _with_id(find_layout(sheet.headers, dataset, sheet.name))
    if "id" not in layout.fields or not set(VERDICT_FIELDS) & set(layout.fields):
        raise CalibrantError(f"{sheet.name} needs the columns id, and correct or gold. {has_headers(layout)}")
    columns = {
        "example_id": Cells(sheet.rows, layout.fields["id"]).text(),
        **read_labels(sheet, layout, dataset, is_choice),
    }
    labels = pl.DataFrame(columns).hstack(sheet.rows.select(FILE, ROW))
    refuse_rows(labels, ID.is_null(), "the id is empty. Fill it in or remove the row.")
    refuse_repeated_ids(labels)
    return labels


def _with_id(layout: Layout) -> Layout:
    others = [header for header in layout.ignored if plain(header) in ID_HEADERS]
    return replace(layout, fields={"id": others[0], **layout.fields}) if others else layout
