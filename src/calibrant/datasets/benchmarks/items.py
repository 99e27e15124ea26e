"""What the benchmarks have in common. A benchmark's parser turns a file's records into items, which become rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase
from typing import Annotated, Any

import polars as pl
from pydantic import BaseModel, StringConstraints, ValidationError

from calibrant._internal.hashing import digest
from calibrant.config import Dataset
from calibrant.datasets.fields import FileRows
from calibrant.datasets.files import open_file, read_records
from calibrant.datasets.layout import FIELDS, Layout, find_layout
from calibrant.datasets.lines import read_lines
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.selecting import select_rows
from calibrant.datasets.sheet import FILE, ROW, Sheet, plain, row_error
from calibrant.datasets.sources import DataFile, find_companion
from calibrant.datasets.spreadsheets import delimited_rows
from calibrant.errors import CalibrantError, first_line
from calibrant.tables import EXAMPLES

# What to look for when a benchmark's path is a folder, in order of preference.
BENCHMARK_FILES = ("*.jsonl", "*.jsonl.gz", "*.json", "*.csv", "*.parquet")

Record = dict[str, Any]
NonBlankText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Item(BaseModel, coerce_numbers_to_str=True):
    """One example of a benchmark. Its fields are columns of the `examples` table."""

    question: NonBlankText
    kind: str = "short_answer"
    gold: list[NonBlankText] | None = None  # a test split may be published without answers
    example_id: NonBlankText | None = None
    context: NonBlankText | None = None
    options: list[str] | None = None
    labels: list[str] | None = None
    task: str | None = None
    instruction: str | None = None
    group_id: str | None = None
    category: str | None = None


ItemParser = Callable[["BenchmarkFile"], Iterable[Item]]


@dataclass(frozen=True)
class Benchmark:
    """A benchmark's parser, with what it takes to open its files."""

    parse: ItemParser
    companion_patterns: tuple[str, ...] = ()  # where to look for a second file that the parser needs
    csv_header: tuple[str, ...] = ()  # the column names, if its CSV files have no header row

    def read(self, sources: Sequence[DataFile], dataset: Dataset, _rejections: Rejections) -> Iterator[FileRows]:
        """Yield the rows of each file, with a note on any records that give no example.

        A benchmark is no log, and figures on a part of one would mislead, so a bad record is always an error.
        """
        for source in sources:
            yield self._read_file(source, dataset)

    def _read_file(self, source: DataFile, dataset: Dataset) -> FileRows:
        file = BenchmarkFile(source, self, str(dataset.format))
        with file.reporting_bad_records():
            items = [{**vars(item), ROW: file.row} for item in self.parse(file)]
        schema = {field: EXAMPLES.schema[field] for field in Item.model_fields}
        rows = pl.DataFrame(items, schema={**schema, ROW: pl.Int64()})
        rows = select_rows(Sheet.of(source.name, rows), dataset).rows
        return FileRows(EXAMPLES.conform(rows).hstack(rows.select(FILE, ROW)), file.note)


def benchmark_layout(_sources: Sequence[DataFile], dataset: Dataset) -> Layout:
    """Return the layout that every benchmark has: questions with gold answers, and no recorded answers."""
    return find_layout(["question", "gold"], dataset, dataset.path)


class BenchmarkFile:
    """The records of one file, with their top-level keys normalised by `plain` (`answerKey` is `answerkey`).

    It can be iterated over more than once. It tracks the current row, so that an error can name that row.
    """

    def __init__(self, source: DataFile, benchmark: Benchmark, format_name: str) -> None:
        self.source = source
        self.row = 0
        self.note: str | None = None  # a parser sets this to tell the user about records that give no example
        self._benchmark = benchmark
        self._format_name = format_name

    def __iter__(self) -> Iterator[Record]:
        for row, record in self._records:
            self.row = row
            yield record

    @contextmanager
    def companion(self) -> Iterator["BenchmarkFile"]:
        """Open the second file that the benchmark needs. An error within the block names that file's row."""
        patterns = self._benchmark.companion_patterns
        source = find_companion(self.source, patterns)
        if source is None:
            raise CalibrantError(f"{self.source.name} needs its makers' {patterns[0]} beside it.")
        file = BenchmarkFile(source, self._benchmark, self._format_name)
        with file.reporting_bad_records():
            yield file

    @contextmanager
    def reporting_bad_records(self) -> Iterator[None]:
        """Turn a parser's failure on a record into an error that names the row, so that parsers need no checks."""
        try:
            yield
        except (AttributeError, IndexError, KeyError, SyntaxError, TypeError, ValueError) as error:
            problem = f"not a record of {self._format_name} ({_describe(error)}). Check --format, or mend the row."
            raise row_error(self.source.name, self.row, problem) from error

    @cached_property
    def _records(self) -> list[tuple[int, Record]]:
        if self._benchmark.csv_header and self.source.extension == ".csv":
            return self._read_headerless_csv()
        records = read_records(self.source, FIELDS)
        return [(row, {plain(key): value for key, value in record.items()}) for row, record in records]

    def _read_headerless_csv(self) -> list[tuple[int, Record]]:
        name = self.source.name
        header = self._benchmark.csv_header
        with open_file(self.source) as file:
            lines = read_lines(file, self.source)
            rows = [(row, cells) for row, cells in delimited_rows(lines, name, ",") if any(cells)]
        for row, cells in rows:
            if len(cells) != len(header):
                raise row_error(name, row, f"it has {len(cells)} cells, and {self._format_name} has {len(header)}.")
        return [(row, dict(zip(header, cells, strict=True))) for row, cells in rows]


def multiple_choice_item(question: str, options: Sequence[str], gold_index: int | None, **fields: Any) -> Item:
    """Return a multiple-choice item whose gold is the letter of the option at `gold_index`."""
    gold = None if gold_index is None else [ascii_uppercase[gold_index]]
    return Item(question=question, kind="multiple_choice", options=list(options), gold=gold, **fields)


def shuffled_choice_item(question: str, right: str, distractors: Iterable[str], **fields: Any) -> Item:
    """Return a multiple-choice item with the right answer shuffled among the distractors, and no option twice.

    The order comes from a hash of the question and each option, so it is the same on every read.
    """
    # The right answer comes last, so that its spelling wins over a distractor that differs only in case.
    distinct = {text.strip().casefold(): text.strip() for text in (*distractors, right) if text.strip()}
    options = sorted(distinct.values(), key=lambda text: digest([question, text]))
    return multiple_choice_item(question, options, options.index(right.strip()), **fields)


def accepted_answers(answers: Iterable[str] | str | None) -> list[str] | None:
    """Return the distinct answers that are not blank, with their spacing normalised, or None if there are none."""
    if not answers:
        return None
    if isinstance(answers, str):
        answers = [answers]
    normalised = [" ".join(answer.split()) for answer in answers]
    distinct = dict.fromkeys(answer for answer in normalised if answer)
    return list(distinct) or None


def _describe(error: Exception) -> str:
    """Return a few words on why a parser failed on a record."""
    if isinstance(error, KeyError):
        return f"it has no {error}"
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{first['loc'][0]}: {first['msg']}"
    return first_line(error)
