"""The registry of dataset formats: for each value of a dataset's `format`, how its files are found and read.

To add a format, write a module that declares its `Reader`, and add one line to `READERS`. `logs/deepeval.py` is a
short example.
"""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from calibrant.config import Dataset, JudgeKind
from calibrant.datasets import batches, plain_tables
from calibrant.datasets.benchmarks import choices, open_questions, ratings, trex
from calibrant.datasets.benchmarks.items import BENCHMARK_FILES, Benchmark, ItemParser, benchmark_layout
from calibrant.datasets.files import is_json, read_documents
from calibrant.datasets.layout import LABEL_FIELDS
from calibrant.datasets.logs import deepeval, inspect_ai, lm_eval, otel, promptfoo
from calibrant.datasets.reader import Reader
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sheet import plain
from calibrant.datasets.sources import DataFile, find_files
from calibrant.errors import CalibrantError, suggest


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
    "deepeval": deepeval.LOG.reader,
    "helpsteer2": _benchmark(
        "HelpSteer2: people's ratings of chat responses, on five scales.",
        ratings.parse_helpsteer2,
        has_own_rubrics=True,
    ),
    "inspect": inspect_ai.LOG.reader,
    "llm_rubric": _benchmark(
        "LLM-Rubric: people's ratings of conversations, on nine scales.",
        ratings.parse_llm_rubric,
        folder_patterns=("*.json",),
        companion_patterns=("human_judges*.tsv",),
        has_own_rubrics=True,
    ),
    "lm_eval": lm_eval.LOG.reader,
    "medqa": _benchmark("MedQA: multiple-choice questions from medical exams.", choices.parse_medqa),
    "mmlu": _benchmark(
        "MMLU: multiple-choice questions, with the subject as the category.",
        choices.parse_mmlu,
        folder_patterns=("test/*.csv", "*.csv", "*.parquet"),
        csv_header=choices.MMLU_COLUMNS,
    ),
    "nq_open": _benchmark("NQ-Open: search queries with short answers.", open_questions.parse_nq_open),
    "openai_batch": batches.READER,
    "otel": otel.LOG.reader,
    "promptfoo": promptfoo.LOG.reader,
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


def recognise_format(root: Path, dataset: Dataset) -> str | None:
    """Return the format that the dataset's first file shows, unless the settings already say how to read it."""
    # With files of labels, `columns` may be for those.
    columns = {plain(field) for field in dataset.columns} - ({"id", *LABEL_FIELDS} if dataset.labels else set())
    if dataset.format or columns or dataset.keep or dataset.scores or dataset.log_served:
        return None

    @cache
    def first_object(source: DataFile) -> dict[str, Any]:
        first = next(read_documents(source, Rejections(max_share=1)), None) if is_json(source) else None
        return first if isinstance(first, dict) and "question" not in first else {}

    for name, reader in READERS.items():
        if reader.recognises:
            with suppress(CalibrantError):  # reading the dataset will say what is wrong
                source = find_files(root, dataset.path, reader.folder_patterns)[0]
                source = source._replace(encoding=dataset.encoding_of(source.name))
                if reader.recognises(source, first_object(source)):
                    return name
    return None


def with_judge_of_format(dataset: Dataset) -> Dataset:
    """Return the dataset with its format's kind of judge, unless it names one."""
    kind = dataset.judge.kind or find_reader(dataset.format).judge
    return dataset.model_copy(update={"judge": dataset.judge.model_copy(update={"kind": kind})})
