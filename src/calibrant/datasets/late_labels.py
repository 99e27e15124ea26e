"""Read labels that arrive in files of their own, and find the row that each belongs to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import polars as pl

from calibrant.config import Dataset
from calibrant.datasets.cells import Cells
from calibrant.datasets.chats import read_question
from calibrant.datasets.fields import read_labels
from calibrant.datasets.files import read_table
from calibrant.datasets.identity import LOCAL_ID, is_same_question, question_hashes
from calibrant.datasets.layout import CORRECTNESS_FIELDS, Layout, describe_headers, find_layout
from calibrant.datasets.paths import with_paths
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sheet import FILE, ROW, Sheet, plain, refuse_rows
from calibrant.datasets.sources import DataFile
from calibrant.errors import CalibrantError, set_columns
from calibrant.grounding.runs import Run
from calibrant.tables import EXAMPLES, INTEGER, LATE_LABELS, TEXT, TEXTS

OTHER_ID_HEADERS = ("example_id", "custom_id")  # what our own tables and OpenAI's batches call the id
LOG_HEADERS = ("file", "log")  # with `ids: per_file`, the column that says which log an id is from
# The columns of `examples` that a label fills, and their names in `late_labels`.
LABEL_COLUMNS = {
    "recorded_correct": "correct", "recorded_grade": "grade", "gold": "gold", "weight": "weight", "audited": "audited",
    "claim_labels": "claims", "recorded_spans": "spans", "answer_hash": "answer_hash",
}  # fmt: skip
SCHEMA = {
    FILE: TEXT,
    ROW: INTEGER,
    "id": TEXT,
    "reviewer": TEXT,
    "log": TEXT,
    "question": TEXT,  # as the file of labels quotes it, if it does
    "question_hash": TEXT,  # of the question that an earlier run put the label on
    **{column: EXAMPLES.schema[column] for column in LABEL_COLUMNS},
}
MIN_UNCHANGED_SHARE = 0.9  # a file that keeps fewer of its earlier labels has been written anew


def read_label_files(
    sources: Sequence[DataFile], dataset: Dataset, has_options: bool, earlier: pl.DataFrame, rejections: Rejections
) -> pl.DataFrame:
    """Return the labels of all the files, in order. `earlier` is the last run's `late_labels`."""
    stored_names = {"file": FILE, "row": ROW} | {stored: column for column, stored in LABEL_COLUMNS.items()}
    earlier = earlier.rename(stored_names)
    frames = [pl.DataFrame(schema=SCHEMA)]
    for source in sources:
        earlier_labels = _conform(earlier.filter(pl.col(FILE) == source.name))
        labels = earlier_labels  # these stand if the file is set aside
        with rejections.reading(source.name):
            labels = _remember_questions(_read_label_file(source, dataset, has_options, rejections), earlier_labels)
        frames.append(labels)
    return pl.concat(frames)


def match_labels(labels: pl.DataFrame, rows: pl.DataFrame, dataset: Dataset, contested_ids: set[str]) -> pl.DataFrame:
    """Return the labels with the `example_id` of each one's row, which is null while there is no such row.

    A label never lands on another question than the one that it was given for. So a new label waits if its id is one
    of the `contested_ids`, which a file that is set aside uses too, unless it quotes its question.
    """
    if not rows["recorded_answer"].count():
        problem = "correct labels an answer, but the dataset has none. For a model's answers, give gold."
        is_about_answer = pl.col("recorded_correct", "claim_labels", "recorded_spans").is_not_null()
        refuse_rows(labels, pl.any_horizontal(is_about_answer) & pl.col("answer_hash").is_null(), problem)
    wanted = labels["id"].implode()
    id_columns = ["example_id", LOCAL_ID] if dataset.ids == "per_file" else ["example_id"]
    rows = rows.filter(pl.any_horizontal(pl.col(id_columns).is_in(wanted)))
    rows = rows.select(
        "example_id", LOCAL_ID, row_file=FILE, asked=_questions_of(rows), row_hash=question_hashes(rows["question"])
    )
    matches = labels.join(rows, left_on="id", right_on="example_id", coalesce=False)
    knows_question = pl.col("question_hash").is_not_null() | pl.col("question").is_not_null()
    matches = matches.filter(knows_question | ~pl.col("id").is_in(list(contested_ids)))
    if dataset.ids == "per_file":
        unmatched = labels.join(matches, on=[FILE, ROW], how="anti")
        matches = pl.concat([matches, _match_local_ids(unmatched, rows).select(matches.columns)])

    asked = matches["asked"].explode().drop_nulls().unique()
    hashes = pl.col("asked").list.eval(pl.element().replace_strict(asked, question_hashes(asked), return_dtype=TEXT))
    is_other_question = pl.col("question_hash").is_not_null() & ~hashes.list.contains(pl.col("question_hash"))
    quoted = matches.select("question", "asked").iter_rows()
    is_misquoted = pl.Series(
        [bool(own) and not any(is_same_question(own, each) for each in asked) for own, asked in quoted],
        dtype=pl.Boolean,
    )
    refuse_rows(matches, is_misquoted, "the id {} belongs to another question than the one on this row.", pl.col("id"))
    matches = matches.with_columns(
        # A label whose id has passed to another question stays where it is, without a row.
        example_id=pl.when(~is_other_question).then("example_id"),
        question_hash=pl.coalesce("question_hash", "row_hash"),
    )
    found = matches.select(FILE, ROW, "example_id", bound_hash="question_hash")
    labels = labels.join(found, on=[FILE, ROW], how="left", maintain_order="left")
    return labels.with_columns(question_hash=pl.coalesce("bound_hash", "question_hash")).drop("bound_hash")


def _questions_of(rows: pl.DataFrame) -> pl.Series:
    """Return what a label may know each row's question as. An agent's run has its first or its last, by its kind."""
    questions = []
    for question, messages in rows.select("question", "messages").iter_rows():
        asked = Run(messages).said_by("user") if messages else []
        questions.append([question, *asked[:1], *asked[-1:]])
    return pl.Series(questions, dtype=TEXTS)


def to_late_labels(labels: pl.DataFrame) -> pl.DataFrame:
    """Return matched labels as rows of the table `late_labels`."""
    return LATE_LABELS.conform(labels.rename({FILE: "file", ROW: "row", **LABEL_COLUMNS}))


def _match_local_ids(labels: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Match labels to rows by an id that several logs may use. Each label must also say which log it means.

    It may do so by a `file` column, by quoting the question, or by being in a file that is named like the log. A label
    that an earlier run matched stays with that question.
    """
    pairs = labels.join(rows, left_on="id", right_on=LOCAL_ID, coalesce=False)
    names_log = pl.Series(map(_names_file, pairs["log"], pairs["row_file"]), dtype=pl.Boolean)
    is_named_alike = pl.Series(map(_have_same_stem, pairs[FILE], pairs["row_file"]), dtype=pl.Boolean)
    known_hash = pl.coalesce("question_hash", question_hashes(pairs["question"].fill_null("")))
    has_question = pl.col("question_hash").is_not_null() | pl.col("question").is_not_null()
    is_meant = (
        pl.when(pl.col("log").is_not_null())
        .then(names_log)
        .when(has_question)
        .then(known_hash == pl.col("row_hash"))
        .otherwise(is_named_alike)
    )
    pairs = pairs.with_columns(is_meant=is_meant, has_hint=pl.col("log").is_not_null() | has_question)
    meant_count = pl.col("is_meant").sum().over(FILE, ROW)
    problem = "with ids: per_file, the id {} does not say which log it is from. Add a column `file` that names the log."
    refuse_rows(pairs, (meant_count > 1) | ((meant_count == 0) & ~pl.col("has_hint")), problem, pl.col("id"))
    return pairs.filter("is_meant")


def _names_file(name: str | None, file: str) -> bool:
    path = PurePosixPath(file)
    return name in (file, path.name, path.stem)


def _have_same_stem(first: str, second: str) -> bool:
    return PurePosixPath(first).stem == PurePosixPath(second).stem


def _read_label_file(source: DataFile, dataset: Dataset, has_options: bool, rejections: Rejections) -> pl.DataFrame:
    dataset = dataset.for_feedback() if source.is_served else dataset
    dataset = dataset.model_copy(update={"columns": dataset.columns | dataset.label_columns})
    sheet = with_paths(read_table(source, dataset, rejections, also_expected=OTHER_ID_HEADERS), dataset)
    layout = _with_other_id_header(find_layout(sheet.headers, dataset, sheet.name))
    has_label = any(field in layout.fields for field in CORRECTNESS_FIELDS)
    if "id" not in layout.fields or not has_label:
        raise CalibrantError(
            f"{sheet.name} needs the columns id, and correct or gold. {describe_headers(layout)} "
            f"Name them, as with {set_columns(correct='HEADER')}."
        )
    text_headers: dict[str, str] = {
        field: layout.fields[field] for field in ("id", "reviewer") if field in layout.fields
    }
    if log_headers := [header for header in layout.ignored if plain(header) in LOG_HEADERS]:
        text_headers["log"] = log_headers[0]
    others = {plain(header): header for header in layout.ignored}
    text_headers |= {name: others[name] for name in ("question_hash", "answer_hash") if name in others}
    has_row_per_claim = "claim_index" in others
    if has_row_per_claim:
        if "text" not in others or "correct" not in layout.fields:
            raise CalibrantError(
                f"{sheet.name} labels claims, so it needs their text and correct. {describe_headers(layout)}"
            )
        text_headers |= {name: others[name] for name in ("field", "text") if name in others}

    def convert(rows: pl.DataFrame) -> pl.DataFrame:
        columns = {name: Cells(rows, header).text() for name, header in text_headers.items()}
        columns |= read_labels(Sheet(sheet.name, rows), layout, dataset, has_options)
        if "question" in layout.fields:
            columns["question"], _context = read_question(Cells(rows, layout.fields["question"]))
        labels = pl.DataFrame(columns).hstack(rows.select(FILE, ROW))
        if source.is_served:  # users choose what they give feedback on, so it is no random sample unless it says so
            labels = labels.with_columns(audited=pl.coalesce(columns.get("audited"), False))
        refuse_rows(labels, pl.col("id").is_null(), "the id is empty. Fill it in or remove the row.")
        return labels

    labels = rejections.convert(source.name, sheet.rows, convert)
    return _conform(_gather_claims(labels) if has_row_per_claim and labels.height else labels)


def _gather_claims(labels: pl.DataFrame) -> pl.DataFrame:
    """Turn a row for each claim, as the table `claims` has them, into one for each answer and reviewer."""
    field = pl.col("field") if "field" in labels else pl.lit(None, TEXT)
    key = [name for name in ("id", "reviewer", "log") if name in labels]
    return (
        labels.drop_nulls("recorded_correct")
        .group_by(key, maintain_order=True)
        .agg(
            pl.exclude(*key, "field", "text", "recorded_correct", "recorded_grade", "claim_labels").first(),
            claim_labels=pl.struct(field=field, text="text", correct="recorded_correct"),
        )
    )


def _remember_questions(labels: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Give a file's labels the `question_hash` that they had in the last run, unless the file was written anew."""
    content = ["id", "recorded_correct", "gold", "claim_labels", "recorded_spans"]
    unchanged = earlier.join(labels, on=content, how="semi", nulls_equal=True)
    if unchanged.height < MIN_UNCHANGED_SHARE * earlier.height:
        return labels
    # An id that the file uses again further down is a new label, which may be for the id's new question.
    key = ["id", "log", "occurrence"]
    occurrence = pl.int_range(pl.len()).over("id", "log")
    hashes = earlier.with_columns(occurrence=occurrence).select(*key, earlier_hash="question_hash")
    labels = labels.with_columns(occurrence=occurrence)
    labels = labels.join(hashes, on=key, how="left", nulls_equal=True, maintain_order="left")
    return _conform(labels.with_columns(question_hash=pl.coalesce("question_hash", "earlier_hash")))


def _conform(labels: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([pl.DataFrame(schema=SCHEMA), labels], how="diagonal_relaxed").select(*SCHEMA)


def _with_other_id_header(layout: Layout) -> Layout:
    """Return the layout with an `example_id` or `custom_id` column as its id, unless it has an id already."""
    headers = [header for header in layout.ignored if plain(header) in OTHER_ID_HEADERS]
    if "id" in layout.fields or not headers:
        return layout
    return replace(layout, fields={"id": headers[0], **layout.fields})
