"""What the readers of logs share: turning entries into examples, and saying what became of the others."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from calibrant.config import Dataset
from calibrant.config.calibration import Nightly
from calibrant.datasets.fields import FileRows, read_fields
from calibrant.datasets.files import refuse_long_cells
from calibrant.datasets.layout import Layout, find_layout
from calibrant.datasets.logs.scores import Score, Scorers
from calibrant.datasets.reader import Reader
from calibrant.datasets.records import checked_record, records_to_frame
from calibrant.datasets.rejections import STRICT, Rejections
from calibrant.datasets.selecting import select_rows
from calibrant.datasets.sheet import MAX_QUOTED_CHARS, BadRowsError, Sheet
from calibrant.datasets.sources import DataFile
from calibrant.engines.completions import FINISH_ERROR, FINISH_FILTERED, FINISH_TRUNCATED
from calibrant.errors import CalibrantError, first_line

Json = dict[str, Any]
CUT_OFF, TOOL_CALL = "the reply was cut off or filtered", "the model called a tool, and had not answered yet"
FAILED = "the call failed"
UNEXPECTED_SHAPE = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)
# Further columns of an answer, by which the setting `where` can tell one system's answers from another's.
SYSTEM_COLUMNS = ("model", "prompt")
MAX_NAMED = 5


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
        logs: dict[DataFile, list[tuple[int, Entry]]] = {}
        for source in sources:
            with rejections.reading(source.name):
                logs[source] = self._entries(source, bad)
        evaluations = defaultdict(list)
        for entry in (entry for entries in logs.values() for _, entry in entries if isinstance(entry, Evaluation)):
            evaluations[entry.of].append(entry.score)

        files = []
        for source, entries in logs.items():
            with rejections.reading(source.name):
                rows, notes = self._examples(source.name, entries, evaluations, dataset, bad)
                unreported = bad.to_frame().filter(file=source.name) if bad is not rejections else None
                reasons = [(row, entry) for row, entry in entries if isinstance(entry, str)]
                reasons += [] if unreported is None else unreported.select("row", "reason").rows()
                files.append(FileRows(rows, "\n".join([*_left_out(source.name, reasons), *notes]) or None))
        if files and not any(isinstance(entry, Answer) for entries in logs.values() for _, entry in entries):
            raise CalibrantError(
                f"{dataset.path} has no answers as {self.tool} logs them. {files[0].note or ''}".strip()
            )
        yield from files

    def _entries(self, source: DataFile, bad: Rejections) -> list[tuple[int, Entry]]:
        try:
            entries = list(self.parse(source, bad))
        except UNEXPECTED_SHAPE as error:
            raise CalibrantError(f"{source.name} is not a log of {self.tool}: {_problem(error)}") from error
        if not entries:
            bad.require_sound(source.name)
        return entries

    def _examples(
        self,
        file: str,
        entries: Sequence[tuple[int, Entry]],
        evaluations: dict[str, list[Score]],
        dataset: Dataset,
        bad: Rejections,
    ) -> tuple[pl.DataFrame, list[str]]:
        """Return one file's rows, and notes on its scorers and models."""
        scorers = self.scorers.named(dataset.scorer_names)
        records = []
        names: set[str] = set()
        for row, answer in entries:
            if isinstance(answer, Answer):
                scores = [*answer.scores, *(score for name in answer.known_as for score in evaluations.get(name, ()))]
                names.update(score.name for score in scores)
                try:
                    records.append((row, checked_record({**answer.fields, "grade": scorers.grade(scores)}, file, row)))
                except BadRowsError as error:
                    bad.add(error)
        bad.count_rows(file, len(entries) + bad.count_bad(file))
        if not records:
            return pl.DataFrame(), []
        sheet = select_rows(Sheet.of(file, records_to_frame(iter(records), file)), dataset)
        filled = (column.name for column in sheet.rows if column.count() or column.name in ("question", "answer"))
        sheet = refuse_long_cells(Sheet(file, sheet.rows.select(filled)), bad) if sheet.rows.height else sheet
        # The headers in the setting `columns` are those of the files of labels.
        ignored = {field: None for field, header in dataset.columns.items() if not header}
        layout = find_layout(sheet.headers, dataset.model_copy(update={"columns": ignored}), file)
        rows = bad.convert(file, sheet.rows, partial(_convert, file, layout, dataset))
        return rows, [*scorers.notes(file, names), *_several_systems(sheet)]


@contextmanager
def reading_entry(source: DataFile, row: int, rejections: Rejections) -> Iterator[None]:
    """Set an entry aside if the block finds that it has another shape, so that parsers need no checks."""
    try:
        yield
    except UNEXPECTED_SHAPE as error:
        rejections.reject_row(source.name, row, _problem(error))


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


def _convert(file: str, layout: Layout, dataset: Dataset, rows: pl.DataFrame) -> pl.DataFrame:
    return read_fields(Sheet(file, rows), layout, dataset)


def _problem(error: Exception) -> str:
    return f"it lacks {error}." if isinstance(error, KeyError) else f"it has an unknown shape ({first_line(error)})."


def _left_out(file: str, reasons: Sequence[tuple[int, str]]) -> Iterator[str]:
    rows_by_reason = defaultdict(list)
    for row, reason in sorted(reasons):
        rows_by_reason[reason.rstrip(".")].append(row)
    for reason, rows in list(rows_by_reason.items())[: 2 * MAX_NAMED]:
        which = f"entry {rows[0]}" if len(rows) == 1 else f"{len(rows):,} entries, from entry {rows[0]} on,"
        yield f"Left out {which} of {file}: {reason}."


def _several_systems(sheet: Sheet) -> Iterator[str]:
    for column in SYSTEM_COLUMNS:
        names = sheet.rows.get_column(column, default=pl.Series()).drop_nulls().unique(maintain_order=True)
        if len(names) > 1:
            shown = ", ".join(repr(name[:MAX_QUOTED_CHARS]) for name in names.head(MAX_NAMED))
            yield (
                f"{sheet.name} has the answers of {len(names):,} {column}s: {shown}. "
                f"A calibrator is for one, so choose it with the setting where: {{{column}: NAME}}."
            )
