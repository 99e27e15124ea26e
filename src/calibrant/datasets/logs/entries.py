"""What the readers of logs share: turning entries into examples, and a chat into a question and its context."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from calibrant.config import Dataset
from calibrant.datasets.chats import USER_ROLES, Turn, transcript
from calibrant.datasets.fields import FileRows, read_fields
from calibrant.datasets.layout import Layout, find_layout
from calibrant.datasets.records import records_to_frame
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sheet import Sheet
from calibrant.datasets.sources import DataFile
from calibrant.errors import CalibrantError

Entry = dict[str, Any] | str  # a row with our fields as its keys, or why the log's entry gives none
Entries = Iterator[tuple[int, Entry]]  # each with its number in the file
CUT_OFF, TOOL_CALL = "the reply was cut off or filtered", "the model called a tool, and had not answered yet"


@dataclass(frozen=True)
class LogReader:
    tool: str  # as messages name it
    parse: Callable[[DataFile, Rejections], Entries]

    def read(self, sources: Sequence[DataFile], dataset: Dataset, rejections: Rejections) -> Iterator[FileRows]:
        for source in sources:
            with rejections.reading(source.name):
                try:
                    entries = list(self.parse(source, rejections))
                except (AttributeError, IndexError, KeyError, RecursionError, TypeError, ValueError) as error:
                    problem = f"it lacks {error}" if isinstance(error, KeyError) else error
                    raise CalibrantError(f"{source.name} is not a log of {self.tool}: {problem}.") from error
                skipped = Counter(entry for _, entry in entries if isinstance(entry, str))
                note = "; ".join(f"{count:,} because {reason}" for reason, count in skipped.items())
                frame = records_to_frame((each for each in entries if isinstance(each[1], dict)), source.name)  # type: ignore[misc]
                if frame.is_empty():
                    raise CalibrantError(f"{source.name} has no answers as {self.tool} logs them. {note}".strip())
                sheet = Sheet.of(source.name, frame.select(column.name for column in frame if column.count()))
                layout = find_layout(sheet.headers, dataset, sheet.name)
                rows = rejections.convert(source.name, sheet.rows, partial(_convert, source.name, layout, dataset))
                yield FileRows(rows, f"Left out of {source.name}: {note}." if note else None)


def log_layout(_sources: Sequence[DataFile], dataset: Dataset) -> Layout:
    return find_layout(("id", "question", "answer"), dataset, dataset.path)


def question_and_context(turns: Sequence[Turn]) -> dict[str, str | None]:
    """Return a chat's last message from the user, and all its other turns, such as what tools returned since."""
    asked = max((index for index, (role, _) in enumerate(turns) if role.lower() in USER_ROLES), default=None)
    others = [turn for index, turn in enumerate(turns) if index != asked and turn[1].strip()]
    return {"question": None if asked is None else turns[asked][1], "context": transcript(others) or None}


def _convert(file: str, layout: Layout, dataset: Dataset, rows: pl.DataFrame) -> pl.DataFrame:
    return read_fields(Sheet(file, rows), layout, dataset)
