"""Converting the fields of a sheet to the columns of the `examples` table."""

import glob
from fnmatch import fnmatch
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from calibrant.answers.kinds import KINDS, KINDS_WITH_CLAIMS, reads
from calibrant.answers.kinds.record import CELLS_TO_TELL_KIND
from calibrant.config import Dataset, Score, Task
from calibrant.datasets import probabilities
from calibrant.datasets.cells import CELL, Cells, empty_lists_to_null
from calibrant.datasets.chats import read_completions, read_context, read_messages, read_question
from calibrant.datasets.claim_columns import holds_lists, read_claims, read_spans
from calibrant.datasets.layout import FEATURE_PREFIX, LABEL_FIELDS, MESSAGES, OPINION_PREFIX, SCORE_PREFIX, Layout
from calibrant.datasets.sheet import FILE, ROW, Sheet, refuse_rows
from calibrant.datasets.times import read_times
from calibrant.errors import CalibrantError
from calibrant.judging.calls import read_calls
from calibrant.judging.records import is_gold_record, is_record
from calibrant.tables import EXAMPLES
from calibrant.tables.answers import GIVEN_SCORES

# The fields that are read as plain text, and the column that each fills.
TEXT_FIELDS = {
    "id": "example_id",
    "group": "group_id",
    "category": "category",
    "reply": "recorded_reply",
    "system": "system",
    "tools": "tools",
    "result": "result",
    "answer_swapped": "answer_swapped",
}
RESULT_SUFFIX = "_result"  # of the column with what running a second opinion gave
RESERVED_METHOD_NAMES = ("calibrated", "published")
GUESSED_SEPARATORS = ("\n", "|")
# The text's first bar stands between two words, as in "NYC | New York" but not in the formula "|x|".
BAR_BETWEEN_WORDS = r"^[^|]*\w\s*\|\s*\w"
LIST_REMEDY = 'Write it as ["one", "two"], or name what separates the items with the setting list_separator.'


class FileRows(NamedTuple):
    """What a format's reader returns for one file, or for files that must be read together."""

    rows: pl.DataFrame  # the columns of `examples`, then FILE and ROW, as `read_fields` returns them
    note: str | None = None  # tells the user about records that were left out
    layout: Layout | None = None  # of a plain table


def read_fields(sheet: Sheet, layout: Layout, dataset: Dataset, are_apart: bool = False) -> pl.DataFrame:
    """Return a sheet's rows with the columns of `examples`, then FILE and ROW. What the sheet lacks is null.

    The order of the steps matters: an `answer`, `reply` or `samples` column replaces what a completion gave.
    Rows that `are_apart` only happen to come together, as requests do, so no cell tells how to read another.
    """
    cells = {field: Cells(sheet.rows, header) for field, header in layout.fields.items()}
    columns: dict[str, pl.Series] = {}
    if "completion" in cells:
        columns |= read_completions(cells["completion"]).to_dict()
    columns |= {column: cells[field].text() for field, column in TEXT_FIELDS.items() if field in cells}
    columns |= _read_question_and_context(cells)
    refuse_rows(sheet.rows, columns["question"].is_null(), "the question is empty. Fill it in or remove the row.")
    if "options" in cells:
        columns["options"] = _read_lists(cells["options"], dataset.list_separator, are_apart)
    elif layout.option_headers:
        columns["options"] = _read_option_columns(sheet, layout.option_headers)
    columns |= read_labels(sheet, layout, dataset, "options" in columns, are_apart)
    if "split" in cells:
        columns["split"] = cells["split"].split()
    if "timestamp" in cells:
        columns["timestamp"] = read_times(cells["timestamp"], dataset.dates)
    if "probabilities" in cells:
        columns["recorded_probabilities"] = probabilities.from_cells(cells["probabilities"], dataset.task)
    elif layout.probability_headers:
        columns["recorded_probabilities"] = probabilities.from_columns(sheet, layout.probability_headers)
    if "answer" in cells:
        columns["recorded_answer"] = cells["answer"].text().fill_null("")
    if "recorded_answer" not in columns and "recorded_probabilities" in columns:
        columns["recorded_answer"] = probabilities.likeliest_labels(columns["recorded_probabilities"])
    if "embedding" in cells:
        columns["recorded_embedding"] = cells["embedding"].vectors()
    if layout.kept:
        columns["kept"] = _to_map({name: Cells(sheet.rows, header).text() for name, header in layout.kept.items()})
    if features := _read_features(cells):
        columns["features"] = _to_map(features)
    if "samples" in cells:
        columns["recorded_samples"] = _read_lists(cells["samples"], dataset.list_separator, are_apart)
    if "cost" in cells:
        columns["cost"] = cells["cost"].money()
    if MESSAGES in cells:
        columns[MESSAGES] = read_messages(cells[MESSAGES])
    if results := _take_opinions_results(cells):
        columns["second_results"] = _to_map(results)
    if opinions := _read_opinions(cells):
        columns["recorded_opinions"] = pl.select(pl.concat_list(opinions)).to_series()
    if layout.scores:
        columns["recorded_scores"] = _to_map(_read_scores(sheet, layout, dataset))

    rows = EXAMPLES.conform(pl.DataFrame(columns)).hstack(sheet.rows.select(FILE, ROW))
    if "id" in cells and rows["example_id"].count():
        refuse_rows(rows, pl.col("example_id").is_null(), "the id is empty, though other rows have one.")
    return rows


def read_labels(
    sheet: Sheet, layout: Layout, dataset: Dataset, has_options: bool, are_apart: bool = False
) -> dict[str, pl.Series]:
    """Return the columns of `examples` for the sheet's label fields, which a separate file of labels may hold too."""
    cells = {field: Cells(sheet.rows, header) for field, header in layout.fields.items() if field in LABEL_FIELDS}
    columns = {}
    if "gold" in cells:
        calls = _gold_calls(cells["gold"], "tools" in layout.fields or reads(dataset.task.kind, "tools"))
        header = layout.fields["gold"]
        others = Cells(sheet.rows.with_columns(pl.when(calls.is_null()).then(sheet.rows[header]).alias(header)), header)
        if not has_options and _holds_records(others, sheet, layout, dataset.task):
            gold = _read_gold_records(others)
        else:
            gold = _read_gold(others, dataset, has_options)
        columns["gold"] = pl.select(pl.when(calls.is_null()).then(gold).otherwise(pl.concat_list(calls))).to_series()
    if dataset.task.kind in (None, *KINDS_WITH_CLAIMS):
        columns |= _read_claim_fields(cells, sheet, layout, dataset.task, are_apart)
    if "correct" in cells:
        columns["recorded_correct"] = cells["correct"].boolean()
    if "grade" in cells:
        columns["recorded_grade"] = cells["grade"].grade()
        graded_right = columns["recorded_grade"] == "right"
        correct = columns.get("recorded_correct", graded_right)
        problem = "correct and grade disagree. Only a grade of right is correct."
        refuse_rows(sheet.rows, correct != graded_right, problem)
        columns["recorded_correct"] = correct.fill_null(graded_right)
    if "weight" in cells:
        columns["weight"] = cells["weight"].weight()
    if "audited" in cells:
        columns["audited"] = cells["audited"].boolean()
    return columns


def _gold_calls(gold: Cells, has_tools: bool) -> pl.Series:
    """Return the golds that are tool calls, and null for the rest. Beside tools, `[]` stands for no call."""
    text = gold.text()
    may_be_calls = text.filter(text.str.contains(r"^\[?\s*\{" + (r"|^\[\s*\]$|\)\]?$" if has_tools else "")))
    calls = [cell for cell in may_be_calls.unique() if read_calls(cell) is not None]
    return text.set(~text.is_in(calls).fill_null(False), None)


def _holds_records(gold: Cells, sheet: Sheet, layout: Layout, task: Task) -> bool:
    """Whether the golds are records. Beside answers in plain text, an object's values are the accepted answers."""
    if task.kind:
        return KINDS[task.kind].has_fields
    if not isinstance(gold.raw.dtype, pl.Struct | pl.String | pl.Map):
        return False
    text = gold.text().drop_nulls()
    if text.str.contains(r"^(?:[\w.-]+\(\s*)?\{").sum() * 2 <= len(text) or not any(
        map(is_gold_record, text.head(CELLS_TO_TELL_KIND))
    ):
        return False
    return "answer" not in layout.fields or Cells(sheet.rows, layout.fields["answer"]).text().str.contains(r"\{").any()


def _read_gold_records(cells: Cells) -> pl.Series:
    """Return each gold whole, as a list of one."""
    text = cells.text().set(cells.lowercase_rows()["cell"].is_null(), None)
    is_broken = text.is_in([cell for cell in text.drop_nulls().unique() if not is_record(cell)])
    refuse_rows(cells.rows, is_broken, f"{cells.header} is {{}}, which is not a JSON object. Mend or empty it.", CELL)
    return pl.select(pl.when(text.is_not_null()).then(pl.concat_list(text))).to_series()


def _read_claim_fields(
    cells: dict[str, Cells], sheet: Sheet, layout: Layout, task: Task, are_apart: bool
) -> dict[str, pl.Series]:
    columns: dict[str, pl.Series] = {}
    if "claims" in cells and (task.kind or holds_lists(cells["claims"])):
        columns |= read_claims(cells["claims"], are_apart)
    if "spans" in cells and (task.kind or holds_lists(cells["spans"])):
        answers = Cells(sheet.rows, layout.fields["answer"]) if "answer" in layout.fields else None
        columns["recorded_spans"] = read_spans(cells["spans"], answers)
    return columns


def _read_question_and_context(cells: dict[str, Cells]) -> dict[str, pl.Series]:
    """Return `question` and `context`. A chat's earlier turns are added after the context column's text."""
    question, context = read_question(cells["question"])
    if "context" in cells:
        joined = pl.concat_str(read_context(cells["context"]), context, separator="\n\n", ignore_nulls=True)
        context = pl.select(joined.replace("", None)).to_series()
    return {"question": question, "context": context}


def _read_features(cells: dict[str, Cells]) -> dict[str, pl.Series]:
    """Return each `feature_<name>` column as lower-case text, by name."""
    return {
        field.removeprefix(FEATURE_PREFIX): column.lowercase_rows()["cell"]
        for field, column in cells.items()
        if field.startswith(FEATURE_PREFIX)
    }


def _take_opinions_results(cells: dict[str, Cells]) -> dict[str, pl.Series]:
    """Take each `opinion_<name>_result` that has its opinion out of `cells`, and return it by that name."""
    opinions = [field for field in cells if field.startswith(OPINION_PREFIX) and field + RESULT_SUFFIX in cells]
    return {field.removeprefix(OPINION_PREFIX): cells.pop(field + RESULT_SUFFIX).text() for field in opinions}


def _read_opinions(cells: dict[str, Cells]) -> list[pl.Expr]:
    """Return each `opinion_<name>` column with its scores, which are in columns `opinion_<name>_score_<method>`."""
    own = {
        field.removeprefix(OPINION_PREFIX): column
        for field, column in cells.items()
        if field.startswith(OPINION_PREFIX)
    }
    opinions = []
    for name in sorted(name for name in own if f"_{SCORE_PREFIX}" not in name):
        prefix = f"{name}_{SCORE_PREFIX}"
        scores = {
            other.removeprefix(prefix): own[other].score(Score(scale="raw"))
            for other in own
            if other.startswith(prefix)
        }
        scores_column = _to_map(scores).map.entries() if scores else pl.lit(None, GIVEN_SCORES)
        opinions.append(pl.struct(opinion=pl.lit(name), answer=own[name].text(), scores=scores_column))
    return opinions


def _read_scores(sheet: Sheet, layout: Layout, dataset: Dataset) -> dict[str, pl.Series]:
    """Return each `score_<name>` column as numbers, by name, read as the setting `scores` declares."""
    for name in RESERVED_METHOD_NAMES:
        if name in layout.scores:
            raise CalibrantError(f"{sheet.name}: `{name}` names one of our own results. Rename score_{name}.")
    scores = {}
    for name, header in layout.scores.items():
        declared = dataset.scores.get(name, Score())
        if own_scale := declared.scale_for(sheet.name):
            declared = declared.model_copy(update={"scale": own_scale})
        scores[name] = Cells(sheet.rows, header).score(declared, _scale_remedy(name, sheet.name, dataset))
    return scores


def _scale_remedy(score: str, file: str, dataset: Dataset) -> str:
    """Return what to tell the user when many of a file's scores are out of range."""
    for_all = f"scores.{score}.scale: 10, 100, or raw if it is no probability."
    if not (glob.has_magic(dataset.path) and fnmatch(file, dataset.path)):
        return f"Say what it is out of with the setting {for_all}"
    return (
        f"Say what it is out of in this file and any like it, as in scores.{score}.scale_by_file: {{'{file}': 100}}. "
        f"Only if every file is on that scale, set {for_all}"
    )


def _read_lists(cells: Cells, separator: str | None, are_apart: bool) -> pl.Series:
    """Return a column in which every cell must be a list, such as `options` or `samples`.

    Without a separator, line breaks or bars separate the items, provided that every cell of plain text has them.
    In rows that `are_apart`, each cell goes by whichever of the two it has.
    """
    lists = cells.text_lists(separator)
    if separator or cells.raw.dtype.is_nested():
        return lists
    text = cells.text()
    is_unread = ((lists.list.len() == 1) & (lists.list.first() == text)).fill_null(False)
    for guess in GUESSED_SEPARATORS:
        has_guess = is_unread & text.str.contains(guess, literal=True)
        if has_guess.any() and (are_apart or has_guess.equals(is_unread)):
            lists = pl.select(pl.when(has_guess).then(cells.text_lists(guess)).otherwise(lists)).to_series()
            is_unread &= ~has_guess
    refuse_rows(cells.rows, is_unread, f"{cells.header} is {{}}, which is not a list. {LIST_REMEDY}", CELL)
    return lists


def _read_option_columns(sheet: Sheet, headers: list[str]) -> pl.Series:
    """Return each row's options from a column for each. Only the last may be empty, or the letters would shift."""
    options = {header: Cells(sheet.rows, header).text() for header in headers}
    for header, next_header in pairwise(headers):
        is_gap = options[header].is_null() & options[next_header].is_not_null()
        refuse_rows(sheet.rows, is_gap, f"option {header} is empty, but a later option is not.")
    return empty_lists_to_null(pl.concat_list(list(options.values())).list.drop_nulls())


def _read_gold(cells: Cells, dataset: Dataset, has_options: bool) -> pl.Series:
    """Return each row's list of accepted answers, or null if it is unlabelled."""
    # With options, the gold may be an option's own text, so it is never split at the separator.
    separator = None if has_options else dataset.list_separator
    unlabelled = ["", *(value.lower() for value in dataset.unlabelled)]
    gold = cells.text_lists(separator).list.filter(~pl.element().str.to_lowercase().is_in(unlabelled))
    if not (separator or has_options or cells.raw.dtype.is_nested()):
        first_answer = gold.list.first()
        is_ambiguous = (first_answer == cells.text()) & first_answer.str.contains(BAR_BETWEEN_WORDS)
        refuse_rows(cells.rows, is_ambiguous, f"{cells.header} is {{}}: one answer or several? {LIST_REMEDY}", CELL)
    return empty_lists_to_null(gold)


def _to_map(columns: dict[str, pl.Series]) -> pl.Series:
    """Combine columns into one, in which each row is a map from a column's name to its value, in name order."""
    entries = [pl.struct(key=pl.lit(name), value=values) for name, values in sorted(columns.items())]
    return pl.select(pl.concat_list(entries).list.to_map()).to_series()
