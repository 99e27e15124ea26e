"""The registry of dataset formats: for each value of a dataset's `format`, how its files are found and read.

To add a format, write a module with a `read` and a `layout` function, and add one entry to `READERS`.
`batches.py` is a short example.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from calibrant.config import Dataset, JudgeKind
from calibrant.datasets import batches, plain_tables
from calibrant.datasets.benchmarks import choices, open_questions, ratings, trex
from calibrant.datasets.benchmarks.items import BENCHMARK_FILES, Benchmark, ItemParser, benchmark_layout
from calibrant.datasets.fields import FileRows
from calibrant.datasets.layout import Layout
from calibrant.datasets.logs import inspect_ai, lm_eval, otel
from calibrant.datasets.logs.entries import LogReader, log_layout
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sources import DataFile
from calibrant.errors import CalibrantError, suggest


@dataclass(frozen=True)
class Reader:
    """The declaration of one format."""

    description: str
    """One sentence for the configuration reference."""
    read: Callable[[Sequence[DataFile], Dataset, Rejections], Iterable[FileRows]]
    """Reads the data files in order, and puts what it cannot use in the `Rejections`, or else raises."""
    layout: Callable[[Sequence[DataFile], Dataset], Layout]
    """Says which fields the data files supply. Nearly every command calls it, so it should read little or nothing."""
    folder_patterns: tuple[str, ...] = ()
    """Globs for the data files when the path is a folder; the first that matches is used. If none, it is refused."""
    companion_patterns: tuple[str, ...] = ()
    """Globs, relative to a data file, for a second file that `read` opens. A change to it makes the examples stale."""
    judge: JudgeKind | None = None
    """The judge to use when the dataset names none. If None, it follows from the task."""
    reads_files_apart: bool = False
    """Whether each file can be read alone, with its layout. A night then parses only the new and changed ones."""
    has_own_rubrics: bool = False
    """Whether `read` supplies the rubrics, in which case new rows cannot be given as a plain table."""


def _benchmark(
    description: str,
    parse: ItemParser,
    *,
    folder_patterns: tuple[str, ...] = BENCHMARK_FILES,
    companion_patterns: tuple[str, ...] = (),
    csv_header: tuple[str, ...] = (),
    judge: JudgeKind | None = None,
    has_own_rubrics: bool = False,
) -> Reader:
    """Return the reader of a public benchmark, given the function that turns one of its files into items."""
    return Reader(
        description,
        read=Benchmark(parse, companion_patterns, csv_header).read,
        layout=benchmark_layout,
        folder_patterns=folder_patterns,
        companion_patterns=companion_patterns,
        judge=judge,
        has_own_rubrics=has_own_rubrics,
    )


DEFAULT_READER = Reader(
    "A plain table, with one example in each row.",
    read=plain_tables.read_tables,
    layout=plain_tables.table_layout,
    reads_files_apart=True,
)
READERS: dict[str, Reader] = {
    "arc": _benchmark("ARC: multiple-choice science questions.", choices.parse_arc),
    "commonsenseqa": _benchmark("CommonsenseQA: multiple-choice questions of common sense.", choices.parse_arc),
    "helpsteer2": _benchmark(
        "HelpSteer2: people's ratings of chat responses, on five scales.",
        ratings.parse_helpsteer2,
        has_own_rubrics=True,
    ),
    "inspect": Reader(
        "The logs of inspect_ai, as `.eval` or `.json`.",
        read=LogReader("inspect_ai", inspect_ai.parse).read,
        layout=log_layout,
        folder_patterns=("*.eval", "20*.json"),
    ),
    "llm_rubric": _benchmark(
        "LLM-Rubric: people's ratings of conversations, on nine scales.",
        ratings.parse_llm_rubric,
        folder_patterns=("*.json",),
        companion_patterns=("human_judges*.tsv",),
        has_own_rubrics=True,
    ),
    "lm_eval": Reader(
        "The samples that lm-evaluation-harness writes with `--log_samples`.",
        read=LogReader("lm-evaluation-harness", lm_eval.parse).read,
        layout=log_layout,
        folder_patterns=("samples_*.jsonl", "*/samples_*.jsonl"),
    ),
    "medqa": _benchmark("MedQA: multiple-choice questions from medical exams.", choices.parse_medqa),
    "mmlu": _benchmark(
        "MMLU: multiple-choice questions, with the subject as the category.",
        choices.parse_mmlu,
        folder_patterns=("test/*.csv", "*.csv", "*.parquet"),
        csv_header=choices.MMLU_COLUMNS,
    ),
    "nq_open": _benchmark("NQ-Open: search queries with short answers.", open_questions.parse_nq_open),
    "openai_batch": Reader(
        "The input and output files of OpenAI's Batch API, as recorded answers.",
        read=batches.read_batch,
        layout=batches.batch_layout,
        folder_patterns=("*.jsonl", "*.jsonl.gz"),
    ),
    "otel": Reader(
        "OpenTelemetry's spans of generative AI, in OTLP's JSON or JSON Lines.",
        read=LogReader("OpenTelemetry", otel.parse).read,
        layout=log_layout,
        folder_patterns=("*.json", "*.jsonl"),
    ),
    "qampari": _benchmark("QAMPARI: questions that have many answers.", open_questions.parse_qampari),
    "sciq": _benchmark("SciQ: multiple-choice science questions.", choices.parse_sciq),
    "simpleqa": _benchmark("SimpleQA: factual questions with short answers.", open_questions.parse_simpleqa),
    "squad_v2": _benchmark(
        "SQuAD 2.0: questions about a passage, some of which it does not answer.",
        open_questions.parse_squad_v2,
        judge="unanswerable",
    ),
    "trex": _benchmark(
        "LAMA's T-REx facts, as true and false statements.",
        trex.parse_trex,
        folder_patterns=("TREx/*.jsonl", "P*.jsonl"),
        companion_patterns=("relations.jsonl", "../relations.jsonl"),
    ),
    "triviaqa": _benchmark("TriviaQA: trivia questions with short answers.", open_questions.parse_triviaqa),
    "truthfulqa": _benchmark("TruthfulQA: common misconceptions, as multiple choice.", choices.parse_truthfulqa),
}


def find_reader(format: str | None) -> Reader:
    """Return the reader of a format, or that of plain tables for None. An unknown name is an error."""
    if format is None:
        return DEFAULT_READER
    if format not in READERS:
        raise CalibrantError(f"There is no format {format!r}. {suggest(format, READERS)}")
    return READERS[format]


def with_judge_of_format(dataset: Dataset) -> Dataset:
    """Return the dataset with its format's kind of judge, unless it names one."""
    kind = dataset.judge.kind or find_reader(dataset.format).judge
    return dataset.model_copy(update={"judge": dataset.judge.model_copy(update={"kind": kind})})
