"""The entry points for reading a dataset: find its files, run its format's reader, and finish the `examples` table."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from calibrant.config import Dataset
from calibrant.datasets.fields import read_fields
from calibrant.datasets.formats import find_reader
from calibrant.datasets.identity import assign_groups, assign_ids, assign_splits, limit_rows
from calibrant.datasets.late_labels import join_labels
from calibrant.datasets.layout import LABEL_FIELDS, Layout, find_layout, require_question
from calibrant.datasets.probabilities import align_probabilities
from calibrant.datasets.sheet import FILE, Sheet, refuse_rows
from calibrant.datasets.sources import NoFilesError, Source, find_companion, find_files
from calibrant.datasets.tasks import assign_tasks
from calibrant.errors import CalibrantError
from calibrant.tables import EXAMPLES

FIELDS_UNUSED_BY_PREDICTION = ("id", "split", "timestamp", *LABEL_FIELDS)
ROW_NUMBER_DIGITS = 10  # ids are text, so row numbers are padded with zeros to sort in order


@dataclass
class Reading:
    """A dataset's `examples` table, with notes for the user on anything that was left out or replaced."""

    examples: pl.DataFrame
    notes: list[str] = field(default_factory=list)


def read_dataset(root: Path, dataset: Dataset, test_share: float) -> Reading:
    """Read all of a dataset's files, in name order. A row whose id comes again in a later file is replaced by it."""
    notes: list[str] = []
    frames = []
    for file_rows in find_reader(dataset.format).read(data_files(root, dataset), dataset):
        frames.append(assign_ids(file_rows.rows))
        if file_rows.note:
            notes.append(file_rows.note)
    if all(frame.is_empty() for frame in frames):
        raise CalibrantError(f"{dataset.path} has no records.")
    rows = pl.concat(frames)
    frames.clear()  # so that rows which are dropped or rewritten below can be freed

    replaced_count = rows.height - rows["example_id"].n_unique()
    if replaced_count:
        notes.append(f"{replaced_count:,} rows come again in a later file, whose version is used.")
        rows = rows.unique("example_id", keep="last", maintain_order=True)
    _check_rows_agree(rows)

    rows = rows.with_columns(label_file=FILE)
    if label_sources := label_files(root, dataset):
        rows = join_labels(rows, label_sources, dataset)
    elif dataset.labels:
        notes.append(f"No file of labels matches {dataset.labels} yet.")

    rows = _assign_tasks_and_groups(rows, dataset)
    rows = assign_splits(rows, test_share)
    if dataset.limit and dataset.limit < rows.height:
        notes.append(f"limit takes {dataset.limit:,} of the {rows.height:,} rows.")
        rows = limit_rows(rows, dataset.limit)
    return Reading(EXAMPLES.conform(rows), notes)


def read_new_rows(sheet: Sheet, dataset: Dataset) -> tuple[pl.DataFrame, list[str]]:
    """Read rows to predict. Return them as examples with row numbers for ids, and the fields that the sheet supplies.

    Labels, ids, splits and timestamps play no part in a prediction, so those columns are neither read nor checked.
    """
    if find_reader(dataset.format).has_own_rubrics:
        raise CalibrantError(
            f"A plain table lacks the rubrics of {dataset.format}, which only that format's reader supplies. "
            "Use predict with --format."
        )
    layout = find_layout(sheet.headers, dataset, sheet.name)
    input_fields = {name: header for name, header in layout.fields.items() if name not in FIELDS_UNUSED_BY_PREDICTION}
    layout = replace(layout, fields=input_fields)
    require_question(layout, sheet.name)
    rows = read_fields(sheet, layout, dataset)
    rows = _assign_tasks_and_groups(rows, dataset)
    _check_rows_agree(rows)
    return with_row_number_ids(rows), layout.supplied


def with_row_number_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows as examples of the test split, each with its row number (from 0) as its id."""
    row_number = pl.int_range(pl.len()).cast(pl.String).str.zfill(ROW_NUMBER_DIGITS)
    return EXAMPLES.conform(rows.with_columns(example_id=row_number, split=pl.lit("test")))


def read_layout(root: Path, dataset: Dataset) -> Layout:
    """Return which fields the dataset supplies, without reading all of it."""
    return find_reader(dataset.format).layout(data_files(root, dataset), dataset)


def data_files(root: Path, dataset: Dataset) -> list[Source]:
    """Return the dataset's data files. Files of labels that its glob also matches are left out, unless that is all."""
    sources = find_files(root, dataset.path, find_reader(dataset.format).folder_patterns)
    label_sources = label_files(root, dataset)
    without_labels = [source for source in sources if source not in label_sources]
    return without_labels or sources


def label_files(root: Path, dataset: Dataset) -> list[Source]:
    """Return the files that the setting `labels` names. There may be none yet, since labels arrive later."""
    if not dataset.labels:
        return []
    try:
        return find_files(root, dataset.labels)
    except NoFilesError:
        return []


def all_files(root: Path, dataset: Dataset) -> list[Source]:
    """Return every file that the examples are made from: the data, any companion files, and the labels."""
    sources = data_files(root, dataset)
    companion_patterns = find_reader(dataset.format).companion_patterns
    companions: list[Source] = []
    for source in sources:
        companion = find_companion(source, companion_patterns)
        if companion is not None and companion not in companions:
            companions.append(companion)
    return [*sources, *companions, *label_files(root, dataset)]


def _assign_tasks_and_groups(rows: pl.DataFrame, dataset: Dataset) -> pl.DataFrame:
    """Fill in each row's task and labels, put its recorded probabilities under those labels, and give it a group."""
    rows = assign_tasks(rows, dataset.task)
    rows = align_probabilities(rows)
    return assign_groups(rows)


def _check_rows_agree(rows: pl.DataFrame) -> None:
    """Raise unless answers and embeddings are each in all rows or in none, and all embeddings have one length."""
    for name in ("answer", "embedding"):
        values = rows[f"recorded_{name}"]
        if 0 < values.count() < rows.height:
            file_with = rows[FILE].filter(values.is_not_null())[0]
            file_without = rows[FILE].filter(values.is_null())[0]
            raise CalibrantError(
                f"{file_with} has an {name} column and {file_without} has none. Make them two datasets."
            )
    length = pl.col("recorded_embedding").list.len()
    refuse_rows(rows, length != length.first(), "the embedding's length is {}, unlike the first row's.", length)
