"""Print how a dataset was read, so that the user sees a misreading before anything is built on it."""

import shlex
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from calibrant.answers.kinds.long_answer import are_mostly_long
from calibrant.calibration.describing import CHEAPEST_SIGNALS
from calibrant.cli.display import print_result, shorten
from calibrant.config import Dataset
from calibrant.datasets.layout import KIND_FIELDS, MESSAGES, Layout
from calibrant.datasets.memory import IS_LABELLED
from calibrant.datasets.reading import Reading
from calibrant.datasets.sheet import plain
from calibrant.scoring.checks import CHECKS
from calibrant.scoring.registry import BUILT_IN
from calibrant.scoring.selection import select_methods
from calibrant.steps.checks.examples import describe_rejections, labels_have_rows, reviewers_agree

SAMPLE_ROWS, WIDTH = 2, 100
SYSTEM_HEADERS = {
    "model", "model_name", "model_id", "model_version", "llm", "engine", "deployment", "prompt_version", "version",
    "system",
}  # fmt: skip
TASK = pl.when(pl.col("task") == pl.col("kind")).then("task").otherwise(pl.format("{} ({})", "task", "kind"))
UNSHOWN = ("task", "kind", "instruction", "group_id", "split", "file", "label_file", "recorded_completion")


class Preview(NamedTuple):
    dataset: Dataset
    layout: Layout
    reading: Reading
    rejected: pl.DataFrame


def print_preview(preview: Preview) -> None:
    dataset, layout, reading, rejected = preview
    examples = reading.examples
    understood = [f if plain(header) == f else f"{f} (from {header.strip()})" for f, header in layout.fields.items()]
    if layout.option_headers:
        understood.append(f"options (from {', '.join(layout.option_headers)})")
    if layout.probability_headers:
        understood.append(f"probabilities (from {', '.join(layout.probability_headers.values())})")
    print_result(f"Read {examples.height:,} rows from {dataset.path}: {_counts(examples['split'])}.")
    if dataset.format:
        filled = [name for name in ("question", "context", "options", "gold", "category") if examples[name].count()]
        print_result(f"Understood: the layout of {dataset.format}, as {', '.join(filled)}")
    else:
        print_result(f"Understood: {', '.join([*understood, *(f'{name} (kept)' for name in layout.kept)])}")
        print_result(f"Ignored:    {', '.join(header.strip() for header in layout.ignored) or 'nothing'}")
    source = "recorded answers" if examples["recorded_answer"].count() else "for a model to answer"
    print_result(f"Task:       {_counts(examples.select(TASK).to_series())}; {source}")
    if not dataset.task.kind and (checks := _checks(examples)):
        print_result(f"Checks:     {', '.join(checks)}. The kind was inferred; to choose it, pass --set task=KIND.")
    print_result(f"Labels:     {_balance(examples)}")
    late_labels = reading.late_labels.lazy()
    warnings = [
        *describe_rejections(rejected.with_columns(found_at=0)),
        labels_have_rows(late_labels),
        reviewers_agree(late_labels),
        *_suggestions(dataset, layout, examples),
    ]
    for note in filter(None, [*reading.notes, *warnings]):
        print_result(note, "yellow")
    for row in examples.head(SAMPLE_ROWS).drop(UNSHOWN).iter_rows(named=True):
        print_result()
        for column, value in row.items():
            if value is not None:
                text = textwrap.shorten(str(value)[: 2 * WIDTH], 2 * WIDTH)
                print_result(f"  {column.removeprefix('recorded_'):<11} {shorten(text, WIDTH)}")


def _suggestions(dataset: Dataset, layout: Layout, examples: pl.DataFrame) -> Iterator[str]:
    """Yield advice on columns that may mean something other than what they were read as."""
    has_labels = dataset.labels or examples.select(IS_LABELLED.any()).item()
    is_from_chat = layout.fields.get("answer") == f"{layout.fields.get(MESSAGES)}.answer"
    if "answer" in layout.fields and not (has_labels or dataset.format or is_from_chat or dataset.judge.is_custom):
        header = layout.fields["answer"].strip()
        yield f"{header} is read as a model's answers. If it holds the right answers, pass --column gold={header}."
    for field in (field for field in KIND_FIELDS if field in layout.fields and field != MESSAGES):
        if not examples[field].count():
            yield f"{layout.fields[field].strip()} is not used: it is empty, or the task is of another kind."
    for field, column in (("claims", "recorded_claims"), ("spans", "recorded_spans")):
        if field in layout.fields and not examples[column].count():
            yield f"{layout.fields[field].strip()} is not used: it holds no lists, or the task is of another kind."
    if examples["messages"].count() and "group" not in layout.fields and not dataset.format:
        yield (
            "Runs that open with the same message count as one task. If one task's runs open in other words, give "
            "each its task as group, or the figures will flatter the calibrator."
        )
    if "probabilities" in layout.supplied and not examples["recorded_probabilities"].count():
        yield "The probabilities are not used, since the answers are not their labels. If they are, set task.labels."
    if not dataset.task.kind and are_mostly_long(examples.filter(kind="short_answer")["recorded_answer"]):
        yield (
            "Most answers have several sentences, and each will be scored as a whole. To give every sentence a "
            "probability and its evidence, pass --set task=long_answer."
        )
    if examples["recorded_answer"].count() and not (dataset.models or _has_signal(dataset, examples)):
        yield f"No column says how sure an answer is, so none can be ranked before it has labels. {CHEAPEST_SIGNALS}"
    likely_systems = [header.strip() for header in layout.ignored if plain(header) in SYSTEM_HEADERS]
    if layout.has_answers and likely_systems and "system" not in layout.fields:
        yield (
            f"If {likely_systems[0]} says which model or prompt wrote each answer, pass --column "
            f"{shlex.quote(f'system={likely_systems[0]}')}. A switch of model is then noticed and allowed for."
        )


def _checks(examples: pl.DataFrame) -> list[str]:
    return [method.name for method in select_methods(examples, list(CHECKS), None).from_columns]


def _has_signal(dataset: Dataset, examples: pl.DataFrame) -> bool:
    selection = select_methods(examples, [name for name, method in BUILT_IN.items() if method.read], None)
    has_opinions = dataset.second_opinions or examples["recorded_opinions"].count()
    return bool(selection.recorded or selection.from_columns or has_opinions)


def _balance(examples: pl.DataFrame) -> str:
    state = (
        pl.when("recorded_correct")
        .then(pl.lit("right"))
        .when(~pl.col("recorded_correct"))
        .then(pl.lit("wrong"))
        .when(pl.col("claim_labels").is_not_null())
        .then(pl.lit("labelled by claim"))
        .when(pl.col("recorded_spans").is_not_null())
        .then(pl.lit("labelled by span"))
        .when(pl.col("gold").is_null())
        .then(pl.lit("unlabelled"))
        .when(pl.col("labels").is_null())
        .then(pl.lit("with a gold answer"))
        .otherwise(pl.format("with gold {}", pl.col("gold").list.first()))
    )
    return _counts(examples.select(state).to_series())


def _counts(values: pl.Series) -> str:
    return ", ".join(f"{count:,} {value}" for value, count in sorted(values.value_counts().rows()))
