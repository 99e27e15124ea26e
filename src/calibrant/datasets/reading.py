"""A dataset's files, read into examples."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from calibrant.config import Dataset
from calibrant.datasets.batches import BATCH, BATCH_FIELDS, BATCH_FILES, read_batch
from calibrant.datasets.benchmarks import BENCHMARKS
from calibrant.datasets.benchmarks.items import read_benchmark
from calibrant.datasets.fields import read_fields
from calibrant.datasets.files import read_sheet
from calibrant.datasets.identity import assign_groups, assign_ids, assign_splits, first_look
from calibrant.datasets.late_labels import join_labels
from calibrant.datasets.layout import (
    LABEL_FIELDS,
    Layout,
    check_layout,
    expected_headers,
    find_layout,
    has_headers,
    require_question,
)
from calibrant.datasets.probabilities import align_probabilities
from calibrant.datasets.sheet import FILE, Sheet, plain, refuse_rows
from calibrant.datasets.sources import NoFilesError, Source, beside, find_files
from calibrant.datasets.tasks import assign_tasks
from calibrant.errors import CalibrantError
from calibrant.tables import EXAMPLES

PEEK_ROWS = 1000
NOT_INPUTS = ("id", "split", "timestamp", *LABEL_FIELDS)


@dataclass
class Reading:
    examples: pl.DataFrame
    notes: list[str] = field(default_factory=list)  # on whatever was left out


def read_dataset(root: Path, dataset: Dataset, test_share: float) -> Reading:
    """Every file, in name order. An id that comes again in a later file is a correction."""
    notes: list[str] = []
    rows = pl.concat(map(assign_ids, _read_files(data_files(root, dataset), dataset, notes)))
    if rows.is_empty():
        raise CalibrantError(f"{dataset.path} has {'no records' if dataset.format else 'a header but no rows'}.")
    if repeats := rows.height - rows["example_id"].n_unique():
        notes.append(f"{repeats:,} rows come again in a later file, whose version is used.")
        rows = rows.unique("example_id", keep="last", maintain_order=True)
    _check_alike(rows)
    rows = rows.with_columns(label_file=FILE)
    if labels := label_files(root, dataset):
        rows = join_labels(rows, labels, dataset)
    elif dataset.labels:
        notes.append(f"No file of labels matches {dataset.labels} yet.")
    rows = assign_groups(align_probabilities(assign_tasks(rows, dataset.task)))
    if dataset.limit and dataset.limit < rows.height:
        notes.append(f"limit takes {dataset.limit:,} of the {rows.height:,} rows.")
    return Reading(EXAMPLES.conform(first_look(assign_splits(rows, test_share), dataset.limit)), notes)


def read_new_rows(sheet: Sheet, dataset: Dataset) -> tuple[pl.DataFrame, list[str]]:
    """Rows to predict, as examples whose ids are their places; and the fields that the sheet has.

    Labels, ids and splits play no part, so nothing in those columns can be wrong.
    """
    if dataset.format in ("helpsteer2", "llm_rubric"):
        raise CalibrantError(f"Only its reader knows the rubrics of {dataset.format}. Use predict with --format.")
    layout = find_layout(sheet.headers, dataset, sheet.name)
    layout = replace(layout, fields={f: header for f, header in layout.fields.items() if f not in NOT_INPUTS})
    require_question(layout, sheet.name)
    rows = assign_groups(align_probabilities(assign_tasks(read_fields(sheet, layout, dataset), dataset.task)))
    _check_alike(rows)
    return with_row_number_ids(rows), layout.supplied


def with_row_number_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Examples whose ids are their places."""
    places = pl.int_range(pl.len()).cast(pl.String).str.zfill(10)
    return EXAMPLES.conform(rows.with_columns(example_id=places, split=pl.lit("test")))


def read_layout(root: Path, dataset: Dataset) -> Layout:
    """The layout of the dataset's first file, from its first rows."""
    sources = data_files(root, dataset)
    if dataset.format:
        return find_layout(BATCH_FIELDS if dataset.format == BATCH else ["question", "gold"], dataset, dataset.path)
    return _open(sources[0], dataset, PEEK_ROWS)[1]


def data_files(root: Path, dataset: Dataset) -> list[Source]:
    """A glob for the data may catch the labels too. They are not data."""
    in_folder = BENCHMARKS[dataset.format].in_folder if dataset.format in BENCHMARKS else ()
    sources = find_files(root, dataset.path, BATCH_FILES if dataset.format == BATCH else in_folder)
    labels = label_files(root, dataset)
    return [source for source in sources if source not in labels] or sources


def label_files(root: Path, dataset: Dataset) -> list[Source]:
    """None at first is no mistake, since labels come later."""
    with suppress(NoFilesError):
        return find_files(root, dataset.labels) if dataset.labels else []
    return []


def all_files(root: Path, dataset: Dataset) -> list[Source]:
    """Every file that the examples rest on."""
    sources = data_files(root, dataset)
    patterns = BENCHMARKS[dataset.format].companion if dataset.format in BENCHMARKS else ()
    companions = dict.fromkeys(filter(None, (beside(source, patterns) for source in sources)))
    return [*sources, *companions, *label_files(root, dataset)]


def _read_files(sources: list[Source], dataset: Dataset, notes: list[str]) -> Iterator[pl.DataFrame]:
    if dataset.format == BATCH:
        sheet = read_batch(sources)
        yield read_fields(sheet, find_layout(sheet.headers, dataset, sheet.name), dataset)
    elif dataset.format:
        for source in sources:
            rows, note = read_benchmark(source, BENCHMARKS[dataset.format], dataset.format)
            notes += filter(None, [note])
            yield rows
    else:
        unseen = {plain(name): name for name in dataset.keep}
        for source in sources:
            sheet, layout = _open(source, dataset)
            unseen = {key: name for key, name in unseen.items() if key not in layout.kept}
            yield read_fields(sheet, layout, dataset)
        for name in unseen.values():
            raise CalibrantError(f"{dataset.path} has no column {name!r} to keep. {has_headers(layout)}")


def _open(source: Source, dataset: Dataset, limit: int | None = None) -> tuple[Sheet, Layout]:
    sheet = read_sheet(*source, expected_headers(dataset), limit)
    layout = find_layout(sheet.headers, dataset, sheet.name)
    check_layout(layout, dataset, sheet.name)
    return sheet, layout


def _check_alike(rows: pl.DataFrame) -> None:
    for name in ("answer", "embedding"):
        if 0 < (values := rows[f"recorded_{name}"]).count() < rows.height:
            has, lacks = (rows[FILE].filter(values.is_null() == side)[0] for side in (False, True))
            raise CalibrantError(f"{has} has an {name} column and {lacks} has none. Make them two datasets.")
    width = pl.col("recorded_embedding").list.len()
    refuse_rows(rows, width != width.first(), "the embedding's length is {}, unlike the first row's.", width)
