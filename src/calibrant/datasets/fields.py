"""A sheet's cells as typed fields, under the names that `examples` gives them."""

from typing import NamedTuple

import polars as pl

from calibrant.config import Dataset, Score
from calibrant.datasets import probabilities
from calibrant.datasets.cells import CELL, Cells
from calibrant.datasets.chats import read_completions, read_context, read_question
from calibrant.datasets.layout import FEATURE_PREFIX, LABEL_FIELDS, Layout
from calibrant.datasets.sheet import FILE, ROW, Sheet, refuse_rows
from calibrant.datasets.times import read_times
from calibrant.errors import CalibrantError
from calibrant.tables import EXAMPLES

TEXT_FIELDS = {"id": "example_id", "group": "group_id", "category": "category", "reply": "recorded_reply"}
LIST_REMEDY = 'Write it as ["one", "two"], or name what parts the items with the setting list_separator.'


class FileRows(NamedTuple):
    """What a format's reader returns for one file, or for files that must be read together."""

    rows: pl.DataFrame  # the columns of `examples`, then FILE and ROW, as `read_fields` returns them
    note: str | None = None  # tells the user about records that were left out


def read_fields(sheet: Sheet, layout: Layout, dataset: Dataset) -> pl.DataFrame:
    cells = {field: Cells(sheet.rows, header) for field, header in layout.fields.items()}
    columns = read_completions(cells["completion"]).to_dict() if "completion" in cells else {}
    columns |= {column: cells[field].text() for field, column in TEXT_FIELDS.items() if field in cells}
    columns["question"], columns["context"] = read_question(cells["question"])
    if "context" in cells:
        both = pl.concat_str(read_context(cells["context"]), columns["context"], separator="\n\n", ignore_nulls=True)
        columns["context"] = pl.select(both.replace("", None)).to_series()
    if "options" in cells:
        columns["options"] = _several(cells["options"], dataset.list_separator)
    elif layout.option_headers:
        columns["options"] = _from_columns(sheet, layout.option_headers)
    columns |= read_labels(sheet, layout, dataset, is_choice="options" in columns)
    if "split" in cells:
        columns["split"] = cells["split"].split()
    if "timestamp" in cells:
        columns["timestamp"] = read_times(cells["timestamp"], dataset.dates)
    if "probabilities" in layout.supplied:
        columns[probabilities.GIVEN] = (
            probabilities.from_cells(cells["probabilities"], dataset.task)
            if "probabilities" in cells
            else probabilities.from_columns(sheet, layout.probability_headers)
        )
        columns.setdefault("recorded_answer", probabilities.likeliest(columns[probabilities.GIVEN]))
    if "answer" in cells:
        columns["recorded_answer"] = cells["answer"].text().fill_null("")
    if "embedding" in cells:
        columns["recorded_embedding"] = cells["embedding"].vectors()
    if layout.kept:
        columns["kept"] = as_map({name: Cells(sheet.rows, header).text() for name, header in layout.kept.items()})
    if features := [field for field in cells if field.startswith(FEATURE_PREFIX)]:
        columns["features"] = as_map(
            {field.removeprefix(FEATURE_PREFIX): cells[field].words()["cell"] for field in features}
        )
    if "samples" in cells:
        columns["recorded_samples"] = _several(cells["samples"], dataset.list_separator)
    if layout.scores:
        columns["recorded_scores"] = _scores(sheet, layout, dataset)
    rows = EXAMPLES.conform(pl.DataFrame(columns)).hstack(sheet.rows.select(FILE, ROW))
    refuse_rows(rows, pl.col("question").is_null(), "the question is empty. Fill it in or remove the row.")
    if "id" in cells and rows["example_id"].count():
        refuse_rows(rows, pl.col("example_id").is_null(), "the id is empty, though other rows have one.")
    return rows


def read_labels(sheet: Sheet, layout: Layout, dataset: Dataset, is_choice: bool) -> dict[str, pl.Series]:
    """The fields that a file of labels may hold too."""
    cells = {field: Cells(sheet.rows, header) for field, header in layout.fields.items() if field in LABEL_FIELDS}
    columns = {}
    if "gold" in cells:
        columns["gold"] = _gold(cells["gold"], dataset, is_choice)
    if "correct" in cells:
        columns["recorded_correct"] = cells["correct"].flag()
    if "grade" in cells:
        columns["recorded_grade"] = cells["grade"].grade()
        right = columns["recorded_grade"] == "right"
        given = columns.get("recorded_correct", right)
        refuse_rows(sheet.rows, given != right, "correct and grade disagree. Only a grade of right is correct.")
        columns["recorded_correct"] = given.fill_null(right)
    if "weight" in cells:
        columns["weight"] = cells["weight"].weight()
    if "audited" in cells:
        columns["audited"] = cells["audited"].flag()
    return columns


def as_map(columns: dict[str, pl.Series]) -> pl.Series:
    entries = [pl.struct(key=pl.lit(name), value=values) for name, values in sorted(columns.items())]
    return pl.select(pl.concat_list(entries).list.to_map()).to_series()


def _scores(sheet: Sheet, layout: Layout, dataset: Dataset) -> pl.Series:
    for name in {"calibrated", "published"} & set(layout.scores):
        raise CalibrantError(f"{sheet.name}: `{name}` names one of our own results. Rename score_{name}.")
    return as_map(
        {
            name: Cells(sheet.rows, header).score(name, dataset.scores.get(name, Score()))
            for name, header in layout.scores.items()
        }
    )


def _several(cells: Cells, separator: str | None) -> pl.Series:
    """A column whose cells are all lists. Lines or bars part their items, if every cell has them."""
    items = cells.items(separator)
    if separator or cells.raw.dtype.is_nested():
        return items
    text = cells.text()
    unparsed = (items.list.len() == 1) & (items.list.first() == text)
    for mark in ("\n", "|"):
        if unparsed.any() and text.filter(unparsed).str.contains(mark, literal=True).all():
            return cells.items(mark)
    refuse_rows(cells.rows, unparsed, f"{cells.header} is {{}}, which is not a list. {LIST_REMEDY}", CELL)
    return items


def _from_columns(sheet: Sheet, headers: list[str]) -> pl.Series:
    texts = [Cells(sheet.rows, header).text() for header in headers]
    for header, text, following in zip(headers, texts, texts[1:], strict=False):
        refuse_rows(
            sheet.rows, text.is_null() & following.is_not_null(), f"option {header} is empty, but not the last."
        )
    options = pl.concat_list(texts).list.drop_nulls()
    return pl.select(pl.when(options.list.len() > 0).then(options)).to_series()


def _gold(cells: Cells, dataset: Dataset, is_choice: bool) -> pl.Series:
    separator, blanks = dataset.list_separator, ["", *(value.lower() for value in dataset.unlabelled)]
    gold = cells.items(None if is_choice else separator).list.filter(~pl.element().str.to_lowercase().is_in(blanks))
    if not (separator or is_choice or cells.raw.dtype.is_nested()):
        unsure = (gold.list.first() == cells.text()) & gold.list.first().str.contains(r"^[^|]*\w\s*\|\s*\w")
        refuse_rows(cells.rows, unsure, f"{cells.header} is {{}}: one answer or several? {LIST_REMEDY}", CELL)
    return pl.select(pl.when(gold.list.len() > 0).then(gold)).to_series()
