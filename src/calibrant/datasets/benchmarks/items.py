"""What the benchmarks' readers share. A reader turns a file's records into items, and this makes them rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from string import ascii_uppercase
from typing import Annotated, Any, NamedTuple

import polars as pl
from pydantic import BaseModel, StringConstraints, ValidationError

from calibrant._internal.hashing import digest
from calibrant.config import Kind
from calibrant.datasets.files import extension, opened, read_records
from calibrant.datasets.grids import delimited_rows
from calibrant.datasets.layout import FIELDS
from calibrant.datasets.lines import lines
from calibrant.datasets.sheet import FILE, ROW, plain, refusal
from calibrant.datasets.sources import Source, beside
from calibrant.errors import CalibrantError, first_line
from calibrant.tables import EXAMPLES

Record = dict[str, Any]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Item(BaseModel, coerce_numbers_to_str=True):
    """One example. The fields are columns of `examples`."""

    question: Text
    kind: Kind = "short_answer"
    gold: list[Text] | None = None  # a test split may have none
    example_id: Text | None = None
    context: Text | None = None
    options: list[str] | None = None
    labels: list[str] | None = None
    task: str | None = None
    instruction: str | None = None
    group_id: str | None = None
    category: str | None = None


class Benchmark(NamedTuple):
    read: Callable[["File"], Iterable[Item]]
    in_folder: tuple[str, ...] = ("*.jsonl", "*.jsonl.gz", "*.json", "*.csv", "*.parquet")
    companion: tuple[str, ...] = ()  # where to look for a second file that it needs
    csv_header: tuple[str, ...] = ()  # for files that have none
    judge: str | None = None


class File:
    """A file's records, under plain keys. It knows which one is being read, so that an error can name it."""

    def __init__(self, source: Source, benchmark: Benchmark, name: str) -> None:
        self.source, self._benchmark, self._format = source, benchmark, name
        self.row = 0
        self.note: str | None = None  # set it to tell the user of records that give no example

    def __iter__(self) -> Iterator[Record]:
        for row, record in self._records:
            self.row = row
            yield record

    @contextmanager
    def companion(self) -> Iterator["File"]:
        source = beside(self.source, self._benchmark.companion)
        if source is None:
            raise CalibrantError(f"{self.source.name} needs its makers' {self._benchmark.companion[0]} beside it.")
        file = File(source, self._benchmark, self._format)
        with file.explained():
            yield file

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, IndexError, KeyError, SyntaxError, TypeError, ValueError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else first_line(error)
            if isinstance(error, ValidationError):
                problem = f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}"
            remedy = "Check --format, or mend the row."
            raise refusal(
                self.source.name, self.row, f"not a record of {self._format} ({problem}). {remedy}"
            ) from error

    @cached_property
    def _records(self) -> list[tuple[int, Record]]:
        if not (self._benchmark.csv_header and extension(self.source.path) == ".csv"):
            records = read_records(*self.source, FIELDS)
            return [(row, {plain(key): value for key, value in record.items()}) for row, record in records]
        header = self._benchmark.csv_header
        with opened(*self.source) as file:
            rows = [row for row in delimited_rows(lines(file, self.source.name), self.source.name, ",") if any(row[1])]
        for row, cells in rows:
            if len(cells) != len(header):
                raise refusal(
                    self.source.name, row, f"it has {len(cells)} cells, and {self._format} has {len(header)}."
                )
        return [(row, dict(zip(header, cells, strict=True))) for row, cells in rows]


def read_benchmark(source: Source, benchmark: Benchmark, name: str) -> tuple[pl.DataFrame, str | None]:
    """The file's rows, and a note on any records that give none."""
    file = File(source, benchmark, name)
    with file.explained():
        items = [{**vars(item), ROW: file.row} for item in benchmark.read(file)]
    schema = {**{field: EXAMPLES.schema[field] for field in Item.model_fields}, ROW: pl.Int64()}
    rows = pl.DataFrame(items, schema=schema)
    return EXAMPLES.conform(rows).hstack(rows.select(pl.repeat(source.name, pl.len()).alias(FILE), ROW)), file.note


def choice(question: str, options: Sequence[str], right: int | None, **fields: Any) -> Item:
    gold = None if right is None else [ascii_uppercase[right]]
    return Item(question=question, kind="multiple_choice", options=list(options), gold=gold, **fields)


def shuffled_choice(question: str, right: str, wrong: Iterable[str], **fields: Any) -> Item:
    """The distinct options, in an order that depends on their text and the question alone."""
    distinct = {text.strip().casefold(): text.strip() for text in (*wrong, right) if text.strip()}
    options = sorted(distinct.values(), key=lambda text: digest([question, text]))
    return choice(question, options, options.index(right.strip()), **fields)


def accepted(answers: Iterable[str] | str | None) -> list[str] | None:
    """The distinct answers that are not blank, if there are any."""
    texts = [answers] if isinstance(answers, str) else answers or []
    return list(dict.fromkeys(filter(None, (" ".join(text.split()) for text in texts)))) or None
