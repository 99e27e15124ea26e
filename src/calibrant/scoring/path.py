"""The one path from examples to their signals.

The pipeline runs each step against the warehouse. `predict`, the server, second opinions and cascades `follow` them in
memory.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import polars as pl

from calibrant.answers.claim_labels import label_answers, without_outdated_labels
from calibrant.answers.extraction import describe_answers, extract_answers
from calibrant.answers.judges import judge_answers
from calibrant.registry import provided
from calibrant.scoring.batch import ANSWERER, JUDGE, Batch, Models, Spec
from calibrant.scoring.generation import generate, generation_savings
from calibrant.scoring.grading import JUDGE_METHOD, grade_answers
from calibrant.scoring.label_scores import read_label_scores
from calibrant.scoring.scores import score_answers
from calibrant.tables import ANSWERS, EMBEDDINGS, EXAMPLES, GENERATIONS, LABEL_SCORES, SCORES, Table

# The text that is embedded. The question comes first, since an encoder reads only the start of a text.
EMBEDDED_TEXT = pl.concat_str("question", "context", separator="\n", ignore_nulls=True)
LABEL_COLUMNS = ("gold", "recorded_correct", "recorded_spans", "claim_labels")


class PathStep(NamedTuple):
    """One table of the path. A feature adds its own as `STEP`, in its module `path`."""

    table: Table
    compute: Callable[[Batch], pl.DataFrame]
    # Returns the answers that a calibrator reads, with the columns that it is to have of this table's rows.
    join: Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame] | None = None
    # Returns what a question would cost less without each of the table's signals, for `ablations`.
    savings: Callable[[pl.LazyFrame], pl.DataFrame] | None = None


def generations(batch: Batch) -> pl.DataFrame:
    spec, ask = batch.spec, batch.models.ask(ANSWERER)
    return generate(batch.read(EXAMPLES), spec.selection.from_model, spec.dataset.task, spec.sampling, ask)


def answers(batch: Batch) -> pl.DataFrame:
    examples, spec = batch.read(EXAMPLES), batch.spec
    extracted = extract_answers(examples, batch.read(GENERATIONS), spec.whole_lists, spec.dataset.task.declining)
    extracted = describe_answers(extracted, examples)
    if not (batch.judge.settings.is_custom or any(examples[column].count() for column in LABEL_COLUMNS)):
        return extracted
    examples = without_outdated_labels(examples, extracted)
    return label_answers(judge_answers(extracted, examples, batch.judge), examples)


def label_scores(batch: Batch) -> pl.DataFrame:
    return read_label_scores(batch.read(EXAMPLES), batch.read(GENERATIONS))


def scores(batch: Batch) -> pl.DataFrame:
    scored, ask = score_answers(batch), batch.models.ask(JUDGE)
    if ask and batch.spec.grades and JUDGE_METHOD.name not in batch.spec.selection.recorded:
        return scored.vstack(grade_answers(batch.answers, batch.spec.dataset.judge.rubric, ask))
    return scored


def embeddings(batch: Batch) -> pl.DataFrame:
    """Return the vectors that came with the examples, or else the encoder's."""
    examples = batch.read(EXAMPLES)
    if examples["recorded_embedding"].count():
        return examples.select("example_id", vector="recorded_embedding")
    vectors = batch.models.encoder.encode(examples.select(EMBEDDED_TEXT).to_series().to_list())
    return examples.select("example_id", vector=pl.Series(vectors).arr.to_list())


@cache
def path_steps() -> dict[str, PathStep]:
    """Return the steps of the core and of the features, by the names of their tables."""
    steps = [
        PathStep(GENERATIONS, generations, savings=generation_savings),
        PathStep(ANSWERS, answers),
        PathStep(LABEL_SCORES, label_scores),
        PathStep(SCORES, scores),
        PathStep(EMBEDDINGS, embeddings),
        *provided("path", "STEP"),
    ]
    return {each.table.name: each for each in steps}


def follow(examples: pl.DataFrame, spec: Spec, models: Models) -> Batch:
    """Return a batch of these examples, whose tables are each computed when they are first read. No label is read."""
    labels = [column for column in LABEL_COLUMNS if examples[column].count()]
    frames = {EXAMPLES.name: EXAMPLES.conform(examples.drop(labels)) if labels else examples}

    def read(table: Table) -> pl.DataFrame:
        if table.name not in frames:
            frames[table.name] = path_steps()[table.name].compute(batch)
        return frames[table.name]

    batch = Batch(spec, models, read)
    return batch
