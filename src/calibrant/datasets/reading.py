"""The entry points for reading a dataset: find its files, run its format's reader, and finish the `examples` table."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import polars as pl

from calibrant._internal.column_hashes import has_repeats
from calibrant.config import Dataset, Task
from calibrant.datasets.fields import FileRows, read_fields
from calibrant.datasets.forgotten import without_forgotten
from calibrant.datasets.formats import find_reader, recognise_format
from calibrant.datasets.identity import (
    HAS_OWN_ID,
    assign_groups,
    assign_ids,
    assign_splits,
    group_by_context,
    limit_rows,
    regroup,
    with_draws,
)
from calibrant.datasets.late_labels import match_labels, read_label_files, to_late_labels
from calibrant.datasets.layout import (
    LABEL_FIELDS,
    Layout,
    check_named_columns,
    describe_headers,
    find_layout,
    how_to_name,
)
from calibrant.datasets.memory import Memory
from calibrant.datasets.merging import ReusedIdsError, keep_latest_versions, refuse_reused_ids, separate_repeats
from calibrant.datasets.probabilities import align_probabilities
from calibrant.datasets.rejections import STRICT, Rejections
from calibrant.datasets.remote import RemoteFile
from calibrant.datasets.review_labels import REVIEW_FOLDER
from calibrant.datasets.served import LABELS
from calibrant.datasets.sheet import FILE, ROW, BadRowsError, Sheet, refuse_rows
from calibrant.datasets.sources import DataFile, NoFilesError, find_companion, find_files
from calibrant.datasets.system_prompts import name_systems
from calibrant.datasets.tasks import assign_tasks
from calibrant.datasets.times import refuse_far_future
from calibrant.datasets.voting import apply_labels
from calibrant.errors import CalibrantError, StorageError
from calibrant.grounding.passages import without_empty
from calibrant.grounding.runs import TOOL_RESULT
from calibrant.tables import EXAMPLES
from calibrant.tables.frames import filled, padded

UNKNOWN_SYSTEM = "(not recorded)"
FIELDS_UNUSED_BY_PREDICTION = {"id", "split", "timestamp", "cost", *LABEL_FIELDS} - {"claims"}
ROW_NUMBER_DIGITS = 10  # ids are text, so row numbers are padded with zeros to sort in order


@dataclass
class Reading:
    """A dataset's tables `examples` and `late_labels`, with notes for the user on what was left out or replaced."""

    examples: pl.DataFrame
    late_labels: pl.DataFrame
    notes: list[str]


def read_dataset(
    root: Path,
    dataset: Dataset,
    test_share: float,
    rejections: Rejections = STRICT,
    memory: Memory | None = None,
    experiment: str | None = None,
) -> Reading:
    """Read all of a dataset's files, in natural order. What cannot be used goes to `rejections`.

    Given an `experiment`, the labels from its review page are read too.
    """
    memory = memory or Memory()
    with _naming_format(root, dataset):
        sources = data_files(root, dataset)
        rows, notes = _read_data_files(sources, dataset, rejections, memory)
    label_sources = label_files(root, dataset, experiment)
    if dataset.labels and all(source.is_served for source in label_sources):
        notes.append(f"No file of labels matches {', '.join(dataset.label_globs)} yet.")
    labels = read_label_files(label_sources, dataset, rows["options"].count() > 0, memory.late_labels, rejections)

    deleted = memory.deleted_files(root, dataset, {source.name for source in (*sources, *label_sources)})

    # Some rows turn out to be bad only beside the others. Each pass sets at least one more aside.
    contested_ids: set[str] = set()
    while True:
        rows = rows.remove(pl.col(FILE).is_in(list(rejections.files))) if rejections.files else rows
        if rows.is_empty():
            cause = "Every row of {} has been forgotten." if memory.forgotten.height else "{} has no records."
            raise CalibrantError(rejections.first_problem() or cause.format(dataset.path))
        kept = memory.rows_to_keep(rows, dataset, deleted, rejections.files)
        try:
            reading = _combine(rows, rejections.drop_from(kept), labels, dataset, test_share, memory, contested_ids)
            return replace(reading, notes=notes + reading.notes)
        except BadRowsError as error:
            set_aside_before = set(rejections.files)
            rejections.add(error)
            if isinstance(error, ReusedIdsError):
                contested_ids.update(error.rows["example_id"])
            rows = rejections.drop_from(rows)
            labels = rejections.drop_from(labels).filter(
                ~pl.col(FILE).is_in(rejections.files.keys() - set_aside_before)
            )


def _read_data_files(
    sources: Sequence[DataFile], dataset: Dataset, rejections: Rejections, memory: Memory
) -> tuple[pl.DataFrame, list[str]]:
    """Return the rows of all the files, each with an id that is unique within its file, and the reader's notes."""
    if memory.parsed and find_reader(dataset.format).reads_files_apart:
        files = list(_parse_new_files(sources, dataset, rejections, memory))
    else:
        files = list(_parse(sources, dataset, rejections, memory))
    layouts = [file.layout for file in files if file.layout]
    if layouts and not rejections.files:  # a file that was set aside may be the one that has the column
        check_named_columns(layouts, dataset)
    if not (any(file.rows.height for file in files) or rejections.first_problem() or memory.forgotten.height):
        if dataset.where:
            raise CalibrantError(f"No row of {dataset.path} has the values that the setting where asks for.")
        if layouts:
            raise CalibrantError(f"{dataset.path} has a header but no rows.")
    no_rows = EXAMPLES.empty().with_columns(pl.lit("").alias(FILE), pl.lit(0, pl.Int64).alias(ROW))
    no_rows = with_draws(assign_ids(no_rows, per_file=False))
    frames = [file.rows for file in files if file.rows.height]
    rows = padded(pl.concat(frames, how="diagonal"), no_rows.schema) if frames else no_rows
    return rows.with_columns(file=FILE, label_file=FILE), [file.note for file in files if file.note]


def _parse(sources: Sequence[DataFile], dataset: Dataset, rejections: Rejections, memory: Memory) -> Iterator[FileRows]:
    """Yield each file's rows, without empty columns, and with what depends on no other file: ids and groups."""
    with_ids = partial(assign_ids, per_file=dataset.ids == "per_file")
    for file in find_reader(dataset.format).read(sources, dataset, rejections):
        if file.rows.is_empty():
            yield file
            continue
        with rejections.reading(file.rows[FILE][0]):
            rows = rejections.convert(file.rows[FILE][0], file.rows, with_ids)
            yield file._replace(rows=filled(with_draws(assign_groups(without_forgotten(rows, memory.forgotten)))))


def _parse_new_files(
    sources: Sequence[DataFile], dataset: Dataset, rejections: Rejections, memory: Memory
) -> Iterator[FileRows]:
    """As `_parse`, but a file that an earlier run found sound is not parsed again."""
    assert memory.parsed
    for source in sources:
        if file := memory.parsed.get(source):
            rejections.count_rows(source.name, file.rows.height)
            yield file
            continue
        for file in _parse([source], dataset, rejections, memory):
            if rejections.is_sound(source.name):
                memory.parsed.put(source, file)
            yield file
    memory.parsed.drop_unused()


def _combine(
    rows: pl.DataFrame,
    kept: pl.DataFrame,
    labels: pl.DataFrame,
    dataset: Dataset,
    test_share: float,
    memory: Memory,
    contested_ids: set[str],
) -> Reading:
    """Make one table of examples from the files' rows, the rows `kept` from the last run, and the late labels."""
    notes = []
    # A row that has outlived its log holds on to its id. Any other that is kept gives way to today's version of it.
    outlived, others = kept.filter("log_deleted"), kept.remove("log_deleted")
    rows = pl.concat([outlived, rows])
    rows = pl.concat([others, rows if rows[HAS_OWN_ID].all() else separate_repeats(rows, memory.ids)])
    rows = without_forgotten(rows, memory.forgotten)
    if rows.is_empty():
        raise CalibrantError(f"Every row of {dataset.path} has been forgotten.")
    if rows["recorded_answer"].count() and rows["messages"].count():
        # Beside recorded answers, an unlabelled run in which the model did not speak last is over too.
        is_run = pl.col("messages").str.contains(TOOL_RESULT, literal=True)
        rows = rows.with_columns(pl.col("recorded_answer").fill_null(pl.when(is_run).then(pl.lit(""))))
    _check_rows_agree(rows)
    refuse_far_future(rows)
    if has_repeats(rows["example_id"]):
        refuse_reused_ids(rows, memory.ids)
        count, rows = rows.height, keep_latest_versions(rows)
        notes.append(f"{count - rows.height:,} rows come again in a later file, whose version is used.")
    if count := rows["log_deleted"].count():
        notes.append(f"{count:,} labelled rows are kept from deleted logs. To drop a log's rows, name it in exclude.")
    if count := rows.filter(pl.col(ROW) < 0, pl.col("log_deleted").is_null()).height:
        notes.append(f"{count:,} rows are kept from files that are set aside.")
    if dataset.gateway.model:
        rows = rows.with_columns(name_systems(rows["system"]))
    if rows["system"].count():
        rows = rows.with_columns(pl.col("system").fill_null(UNKNOWN_SYSTEM))

    labels = labels.filter(~pl.col("id").is_in(memory.forgotten["example_id"].implode()))
    rows, labels = apply_labels(rows, match_labels(labels, rows, dataset, contested_ids), dataset.trust)
    rows = group_by_context(_assign_tasks_and_groups(rows, dataset.task), memory.examples)
    rows = assign_splits(rows, test_share)
    if dataset.limit and dataset.limit < rows.height:
        notes.append(f"limit takes {dataset.limit:,} of the {rows.height:,} rows.")
        rows = limit_rows(rows, dataset.limit)
    return Reading(EXAMPLES.conform(rows), to_late_labels(labels), notes)


def read_new_rows(sheet: Sheet, dataset: Dataset, implied: Task | None = None) -> tuple[pl.DataFrame, list[str]]:
    """Read rows to predict. Return them as examples with row numbers for ids, and the fields that the sheet supplies.

    Labels, ids, splits and timestamps play no part in a prediction, so those columns are neither read nor checked.
    Nothing is inferred from the rows together: `implied` is the task that the fit found for rows without options.
    """
    if find_reader(dataset.format).has_own_rubrics:
        raise CalibrantError(
            f"A plain table lacks the rubrics of {dataset.format}, which only that format's reader supplies. "
            "Use predict with --format."
        )
    layout = find_layout(sheet.headers, dataset, sheet.name)
    input_fields = {name: header for name, header in layout.fields.items() if name not in FIELDS_UNUSED_BY_PREDICTION}
    layout = replace(layout, fields=input_fields)
    if "question" not in layout.fields:
        raise sheet.lacks(f"question. {describe_headers(layout)} {how_to_name('question')}")

    rows = read_fields(sheet, layout, dataset, are_apart=True)
    rows = _assign_tasks_and_groups(rows, dataset.task, implied)
    return with_row_number_ids(rows.drop("claim_labels")), layout.supplied


def with_row_number_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows as examples of the test split, each with its ROW as its id."""
    row_number = pl.col(ROW).cast(pl.String).str.zfill(ROW_NUMBER_DIGITS)
    return EXAMPLES.conform(rows.with_columns(example_id=row_number, split=pl.lit("test")))


def read_layout(root: Path, dataset: Dataset) -> Layout:
    """Return which fields the dataset supplies, without reading all of it."""
    with _naming_format(root, dataset):
        sources = data_files(root, dataset)
        if isinstance(sources[0].path, RemoteFile):
            return _remote_layout(tuple(sources), dataset.model_dump_json(exclude_defaults=True))
        return find_reader(dataset.format).layout(sources, dataset)


@contextmanager
def _naming_format(root: Path, dataset: Dataset) -> Iterator[None]:
    """If the files cannot be read as plain tables, and have a format that we know, say so."""
    try:
        yield
    except (NoFilesError, StorageError):
        raise
    except CalibrantError as error:
        if not (name := recognise_format(root, dataset)):
            raise
        raise CalibrantError(
            f"{dataset.path} is no plain table. Give it the setting format: {name} (--format {name})."
        ) from error


@lru_cache(maxsize=64)  # a command asks several times, and would fetch a file each time
def _remote_layout(sources: tuple[DataFile, ...], dataset_json: str) -> Layout:
    dataset = Dataset.model_validate_json(dataset_json)
    return find_reader(dataset.format).layout(sources, dataset)


def data_files(root: Path, dataset: Dataset) -> list[DataFile]:
    """Return the dataset's data files. Files of labels that its glob also matches are left out, unless that is all."""
    sources = _with_encodings(find_files(root, dataset.path, find_reader(dataset.format).folder_patterns), dataset)
    served = _served_files(root, dataset, "*.jsonl")
    sources = _without(sources, [*served, *_review_files(root, "*")]) + served
    sources = [source for source in sources if not dataset.excludes(source.name)]
    if not sources:
        raise NoFilesError(f"The setting exclude leaves no file of {dataset.path}.")
    return _without(sources, label_files(root, dataset)) or sources


def label_files(root: Path, dataset: Dataset, experiment: str | None = None) -> list[DataFile]:
    """Return the server's feedback, the experiment's review labels, and the files that `labels` names, if any."""
    feedback = _served_files(root, dataset, f"{LABELS}/*.jsonl")
    named = [source for pattern in dataset.label_globs for source in _files_if_any(root, pattern)]
    named = _without(named, [*feedback, *_review_files(root, "*")])
    reviews = _review_files(root, glob.escape(experiment)) if experiment else []
    sources = dict.fromkeys(feedback + reviews + _with_encodings(named, dataset))
    return [source for source in sources if not dataset.excludes(source.name)]


def _with_encodings(sources: Sequence[DataFile], dataset: Dataset) -> list[DataFile]:
    return [source._replace(encoding=dataset.encoding_of(source.name)) for source in sources]


def _served_files(root: Path, dataset: Dataset, pattern: str) -> list[DataFile]:
    sources = _files_if_any(root, f"{glob.escape(dataset.log_served)}/{pattern}") if dataset.log_served else []
    return [source._replace(is_served=True) for source in sources]


def _review_files(root: Path, experiment_glob: str) -> list[DataFile]:
    sources = _files_if_any(root, f"{REVIEW_FOLDER}/{experiment_glob}.jsonl")
    return [source._replace(is_served=True) for source in sources]


def _files_if_any(root: Path, pattern: str) -> list[DataFile]:
    try:
        return find_files(root, pattern)
    except NoFilesError:
        return []


def _without(sources: Sequence[DataFile], others: Sequence[DataFile]) -> list[DataFile]:
    names = {source.name for source in others}
    return [source for source in sources if source.name not in names]


def all_files(root: Path, dataset: Dataset, experiment: str | None = None) -> list[DataFile]:
    """Return every file that the examples are made from: the data, any companion files, and the labels."""
    sources = data_files(root, dataset)
    companion_patterns = find_reader(dataset.format).companion_patterns
    companions: list[DataFile] = []
    for source in sources:
        companion = find_companion(source, companion_patterns)
        if companion is not None and companion not in companions:
            companions.append(companion)
    return [*sources, *companions, *label_files(root, dataset, experiment)]


def _assign_tasks_and_groups(rows: pl.DataFrame, task: Task, implied: Task | None = None) -> pl.DataFrame:
    """Fill in each row's task and labels, put its recorded probabilities under those labels, and give it a group."""
    rows = rows.with_columns(without_empty(rows["context"]))  # only now, since a row's id may be a hash of it
    return regroup(align_probabilities(assign_tasks(rows, task, implied)), rows)


def _check_rows_agree(rows: pl.DataFrame) -> None:
    """Raise unless answers and embeddings are each in all rows or in none, and all embeddings have one length."""
    for name in ("answer", "embedding"):
        values = rows[f"recorded_{name}"]
        if 0 < values.count() < len(values):
            is_unlike_first = values.is_null() != (values[0] is None)
            first_file, other_file = rows[FILE][0], rows[FILE].filter(is_unlike_first)[0]
            file_with, file_without = (other_file, first_file) if values[0] is None else (first_file, other_file)
            problem = f"{file_with} has an {name} column and {file_without} has none. Make them two datasets."
            raise BadRowsError(rows.filter(is_unlike_first), problem, whole_files=True)
    if rows["recorded_embedding"].count():
        length = pl.col("recorded_embedding").list.len()
        refuse_rows(rows, length != length.first(), "the embedding's length is {}, unlike the first row's.", length)
