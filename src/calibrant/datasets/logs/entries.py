"""What the readers of logs share: turning entries into examples, and saying what became of the others."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import polars as pl

from calibrant.config import Dataset
from calibrant.config.calibration import Nightly
from calibrant.datasets.fields import FileRows, read_fields
from calibrant.datasets.files import refuse_long_cells
from calibrant.datasets.layout import Layout, find_layout
from calibrant.datasets.logs.scores import Score, Scorers
from calibrant.datasets.messages import Message, in_openai_format
from calibrant.datasets.reader import Reader
from calibrant.datasets.records import checked_record, records_to_frame
from calibrant.datasets.rejections import STRICT, Rejections
from calibrant.datasets.selecting import select_rows
from calibrant.datasets.sheet import MAX_QUOTED_CHARS, BadRowsError, Sheet
from calibrant.datasets.sources import DataFile
from calibrant.engines.completions import FINISH_ERROR, FINISH_FILTERED, FINISH_TRUNCATED
from calibrant.errors import CalibrantError, first_line
from calibrant.grounding.runs import MAX_RUN_CHARS

Json = dict[str, Any]
CUT_OFF, TOOL_CALL = "the reply was cut off or filtered", "the model called a tool, and had not answered yet"
FAILED = "the call failed"
UNEXPECTED_SHAPE = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)
# Further columns of an answer, by which the setting `where` can tell one system's answers from another's.
SYSTEM_COLUMNS = ("model", "prompt")
MAX_REASONS, MAX_SYSTEMS_NAMED = 10, 5  # in a note


class Answer(NamedTuple):
    """An entry that holds a finished answer."""

    fields: Json  # our fields, and any further columns for the setting `where`
    scores: Sequence[Score] = ()
    known_as: Collection[str] = ()  # the ids by which an `Evaluation` may name it


class Evaluation(NamedTuple):
    """An entry that scores another, which may be in any file of the dataset."""

    of: str
    score: Score


Entry = Answer | Evaluation | str  # the last says why the entry gives no answer
Entries = Iterator[tuple[int, Entry]]  # each with its number in the file


@dataclass(frozen=True)
class Log:
    """The declaration of another tool's log."""

    tool: str  # as messages name it
    description: str
    parse: Callable[[DataFile, Rejections], Entries]
    recognises: Callable[[DataFile, Json], bool]
    folder_patterns: tuple[str, ...]
    scorers: Scorers

    @property
    def reader(self) -> Reader:
        return Reader(self.description, self._read, _layout, self.folder_patterns, recognises=self.recognises)

    def _read(self, sources: Sequence[DataFile], dataset: Dataset, rejections: Rejections) -> Iterator[FileRows]:
        # Nobody mends a tool's log by hand, so even `add` and `fit` read past a bad entry, as a night does.
        bad = Rejections(Nightly().max_rejected_share) if rejections is STRICT else rejections
        logs = {}
        for source in sources:
            with rejections.reading(source.name):
                logs[source.name] = self._entries(source, bad)
        answers = _with_evaluations(logs)
        scorers = self.scorers.named(dataset.scorer_names)
        sheets, files = [], []
        for file in answers:
            with rejections.reading(file):
                bad.count_rows(file, len(logs[file]) + bad.count_bad(file))
                sheets.append(_sheet(file, answers[file], scorers, dataset, bad))
                files.append(bad.convert(file, sheets[-1].rows, partial(_convert, file, dataset)))

        left_out = [(file, row, entry) for file in logs for row, entry in logs[file] if isinstance(entry, str)]
        notes = list(_describe_left_out([*left_out, *(bad.to_frame().rows() if rejections is STRICT else ())]))
        if logs and not answers:
            raise CalibrantError(" ".join([f"{dataset.path} has no answers as {self.tool} logs them.", *notes]))
        names = {score.name for numbered in answers.values() for _, answer in numbered for score in answer.scores}
        notes += [*scorers.notes(names), *_several_systems(sheets)]
        yield from map(FileRows, files)
        yield from (FileRows(pl.DataFrame(), note) for note in notes)

    def _entries(self, source: DataFile, bad: Rejections) -> list[tuple[int, Entry]]:
        try:
            entries = list(self.parse(source, bad))
        except UNEXPECTED_SHAPE as error:
            raise CalibrantError(f"{source.name} is not a log of {self.tool}: {_problem(error)}") from error
        if not entries:
            bad.require_sound(source.name)
        return entries


@contextmanager
def reading_entry(source: DataFile, row: int, rejections: Rejections) -> Iterator[None]:
    """Set an entry aside if the block finds that it has another shape, so that parsers need no checks."""
    try:
        yield
    except UNEXPECTED_SHAPE as error:
        rejections.reject_row(source.name, row, _problem(error))


def as_run(messages: Sequence[Message]) -> str | None:
    """Return the field `messages`, or None if they are past its limit or of no known shape. The answer still counts."""
    try:
        run = json.dumps(in_openai_format(messages), ensure_ascii=False).encode(errors="replace").decode()
    except UNEXPECTED_SHAPE:
        return None
    return run if messages and len(run) <= MAX_RUN_CHARS else None


def why_unfinished(finish_reason: str | None) -> str | None:
    """Say why a reply that ended for this reason, in any service's words, is no answer. Return None if it is one."""
    reason = (finish_reason or "").lower()
    if FINISH_TRUNCATED.search(reason) or FINISH_FILTERED.search(reason) or "incomplete" in reason:
        return CUT_OFF
    if FINISH_ERROR.search(reason):
        return FAILED
    return TOOL_CALL if "tool" in reason or reason in ("function_call", "pause_turn") else None


def _layout(_sources: Sequence[DataFile], dataset: Dataset) -> Layout:
    return find_layout(("id", "question", "answer"), dataset, dataset.path)


def _problem(error: Exception) -> str:
    return f"it lacks {error}." if isinstance(error, KeyError) else f"it has an unknown shape ({first_line(error)})."


def _with_evaluations(logs: dict[str, list[tuple[int, Entry]]]) -> dict[str, list[tuple[int, Answer]]]:
    """Return the answers of each file that has any, with the scores that other entries give them."""
    scores = defaultdict(list)
    for _, entry in chain.from_iterable(logs.values()):
        if isinstance(entry, Evaluation):
            scores[entry.of].append(entry.score)
    answers = defaultdict(list)
    for file, entries in logs.items():
        for row, entry in entries:
            if isinstance(entry, Answer):
                later = [score for name in entry.known_as for score in scores.get(name, ())]
                answers[file].append((row, entry._replace(scores=[*entry.scores, *later])))
    return answers


def _sheet(file: str, answers: list[tuple[int, Answer]], scorers: Scorers, dataset: Dataset, bad: Rejections) -> Sheet:
    records = []
    for row, answer in answers:
        try:
            records.append((row, checked_record({**answer.fields, "grade": scorers.grade(answer.scores)}, file, row)))
        except BadRowsError as error:
            bad.add(error)
    if not records:
        bad.require_sound(file)
    return refuse_long_cells(select_rows(Sheet.of(file, records_to_frame(iter(records), file)), dataset), bad)


def _convert(file: str, dataset: Dataset, rows: pl.DataFrame) -> pl.DataFrame:
    if rows.is_empty():
        return rows
    sheet = Sheet(file, rows.select(column.name for column in rows if column.count() or column.name == "question"))
    # The headers in the setting `columns` are those of the files of labels.
    ignored = {field: None for field, header in dataset.columns.items() if not header}
    layout = find_layout(sheet.headers, dataset.model_copy(update={"columns": ignored}), file)
    return read_fields(sheet, layout, dataset)


def _describe_left_out(entries: Sequence[tuple[str, int, str]]) -> Iterator[str]:
    places = defaultdict(list)
    for file, row, reason in entries:
        places[reason.rstrip(".")].append(f"entry {row} of {file}")
    for reason, (first, *others) in list(places.items())[:MAX_REASONS]:
        yield f"Left out {first}{f' and {len(others):,} more' if others else ''}: {reason}."
    if further := sum(map(len, list(places.values())[MAX_REASONS:])):
        yield f"Left out {further:,} more entries, for other reasons."


def _several_systems(sheets: Sequence[Sheet]) -> Iterator[str]:
    for column in SYSTEM_COLUMNS:
        columns = (sheet.rows[column].drop_nulls().unique() for sheet in sheets if column in sheet.rows)
        if len(names := sorted({str(name) for each in columns for name in each})) > 1:
            shown = ", ".join(repr(name[:MAX_QUOTED_CHARS]) for name in names[:MAX_SYSTEMS_NAMED])
            yield (
                f"These are the answers of {len(names):,} {column}s: {shown}. A calibrator is for one, so choose it "
                f"with the setting where: {{{column}: NAME}}."
            )
