"""Print how a dataset was read, so that the user sees a misreading before anything is built on it."""

import textwrap

import polars as pl

from calibrant.cli.display import print_result, shorten
from calibrant.config import Dataset
from calibrant.datasets.layout import Layout
from calibrant.datasets.reading import Reading
from calibrant.datasets.sheet import plain

SAMPLE_ROWS, WIDTH = 2, 100
TASK = pl.when(pl.col("task") == pl.col("kind")).then("task").otherwise(pl.format("{} ({})", "task", "kind"))
UNSHOWN = ("task", "kind", "instruction", "group_id", "split", "label_file", "recorded_completion")


def print_preview(dataset: Dataset, layout: Layout, reading: Reading) -> None:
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
    print_result(f"Labels:     {_balance(examples)}")
    for note in reading.notes:
        print_result(note, "yellow")
    for row in examples.head(SAMPLE_ROWS).drop(UNSHOWN).iter_rows(named=True):
        print_result()
        for column, value in row.items():
            if value is not None:
                text = textwrap.shorten(str(value)[: 2 * WIDTH], 2 * WIDTH)
                print_result(f"  {column.removeprefix('recorded_'):<11} {shorten(text, WIDTH)}")


def _balance(examples: pl.DataFrame) -> str:
    state = (
        pl.when("recorded_correct")
        .then(pl.lit("right"))
        .when(~pl.col("recorded_correct"))
        .then(pl.lit("wrong"))
        .when(pl.col("gold").is_null())
        .then(pl.lit("unlabelled"))
        .when(pl.col("labels").is_null())
        .then(pl.lit("with a gold answer"))
        .otherwise(pl.format("with gold {}", pl.col("gold").list.first()))
    )
    return _counts(examples.select(state).to_series())


def _counts(values: pl.Series) -> str:
    return ", ".join(f"{count:,} {value}" for value, count in sorted(values.value_counts().rows()))
