"""Load just what a step needs of the large tables: some examples in full, or a fact about all of them."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant import tables
from calibrant.answers.kinds import IS_LIST
from calibrant.calibration.rows import Rows, as_matrix
from calibrant.metrics.audit import LABELLED
from calibrant.scoring.batch import Batch, Models, Spec, by_role
from calibrant.scoring.path import path_steps
from calibrant.scoring.selection import Selection
from calibrant.steps.step import StepContext
from calibrant.steps.traffic import traffic
from calibrant.store.extracts import PART

# What the rows of a calibrator are made of.
ROW_TABLES = [tables.EXAMPLES, *(each.table for each in path_steps().values() if each.table is not tables.LABEL_SCORES)]
MAX_EXTRACTED_PER_PART = 5000


def is_among(ids: pl.Series) -> pl.Expr:
    return pl.col("example_id").is_in(ids.implode())


def of_examples(table: pl.LazyFrame, ids: pl.Series) -> pl.DataFrame:
    return table.filter(is_among(ids)).collect()


def read_examples(
    context: StepContext, table: tables.Table, ids: pl.Series, purpose: str | None = None
) -> pl.DataFrame:
    """Return a table's rows of some examples, from only the parts that have them.

    Give a `purpose` if much the same examples are wanted every night. Their rows are then kept as an extract.
    """
    warehouse, name = context.warehouse, context.experiment.name
    if context.is_rehearsal or table.name in context.unstored or not table.in_parts:
        return of_examples(context.scan(table), ids)
    parts = list(warehouse.parts(table, name))
    wanted = by_part(context, ids) if any(parts) else {0: ids}

    def read(part: int) -> pl.DataFrame:
        if part not in wanted:
            return table.empty()
        is_last = part == max(parts, default=0)
        return of_examples(
            context.stored_part(table, part).lazy() if is_last else warehouse.scan(table, name, [part]), wanted[part]
        )

    # An extract of a large share would be a second copy, and save nothing.
    if not purpose or len(ids) > MAX_EXTRACTED_PER_PART * len(parts):
        if purpose:
            warehouse.extract_path(f"{purpose}-{table.name}", name).unlink(missing_ok=True)
        return pl.concat([table.empty(), *map(read, parts)])
    columns = table.schema.names()
    return warehouse.extract(
        f"{purpose}-{table.name}", name, [table], read, lambda part: [columns, list(wanted.get(part, []))]
    ).drop(PART)


def by_part(context: StepContext, ids: pl.Series) -> dict[int, pl.Series]:
    """Return the ids of these examples by the part that they are stored in."""
    places = context.warehouse.places(ids, context.experiment.name)
    return {part: rows["example_id"] for (part,), rows in places.partition_by(PART, as_dict=True).items()}


def any_example(context: StepContext, name: str, condition: pl.Expr) -> bool:
    """Return whether the condition, which has this name, holds for any of the experiment's examples."""
    return context.summarise(name, tables.EXAMPLES, lambda rows: rows.select(condition.any())).to_series().any()


def first_example(context: StepContext) -> pl.DataFrame:
    """It shows whether the examples have recorded answers, and embeddings, since either all do or none."""
    return context.scan(tables.EXAMPLES).head(1).collect()


def selection(context: StepContext) -> Selection:
    """Return the experiment's methods. They follow from all its examples, whichever ones a step is working on."""
    return context.kept([tables.EXAMPLES], _select_methods)


def labelled_rows(context: StepContext) -> Rows:
    """Return the rows of the examples that have a label. If none has, one other stands in, to give the columns."""
    return context.kept(ROW_TABLES, _load_labelled)


def labelled_ids(context: StepContext) -> pl.Series:
    """Return the examples whose answer has a label, or some part of it."""
    with_labels = [context.scan(table) for table in ROW_TABLES if "correct" in table.schema]
    ids = pl.concat(table.filter(LABELLED).select("example_id") for table in with_labels)
    found = ids.unique(maintain_order=True).collect().to_series()
    return found if len(found) else context.scan(tables.ANSWERS).drop_nulls("answer").head(1).collect()["example_id"]


def load_rows(
    context: StepContext, ids: pl.Series, purpose: str | None = None, without: tables.Table | None = None
) -> Rows:
    def read(table: tables.Table) -> pl.DataFrame:
        return table.empty() if table is without else read_examples(context, table, ids, purpose)

    return Rows.read(read, with_adapter=bool(context.experiment.cross_fitted_job))


def due_rows(context: StepContext) -> Rows:
    """Return the rows of the examples that a step with `by_example` is to build."""
    return load_rows(context, context.read(tables.EXAMPLES)["example_id"])


def batch_of(context: StepContext) -> Batch:
    """Return the examples that the step is to build, as a batch for a step of the path."""
    experiment, pool, examples = context.experiment, context.model_pool, context.scan_all(tables.EXAMPLES)
    dataset = experiment.dataset.model_copy(update={"judge": experiment.judge})
    grades = experiment.grades_without_gold(examples)
    # A rehearsal's answers are stand-ins. A second judge's calls, though, depend on what the first leaves open.
    labels = not context.is_rehearsal or experiment.judge.second == "llm"
    spec = Spec(dataset, context.settings.sampling, selection(context), lists_are_whole(context), grades, labels)
    models = Models(pool.encoder(context.settings.encoder), pool.nli_model(), by_role(pool, experiment.roles))
    return Batch(spec, models, cache(context.read))


def lists_are_whole(context: StepContext) -> bool:
    """If people label lists of answers as a whole, those without a label must be scored as a whole too."""
    return any_example(context, "labelled_list", IS_LIST & pl.col("recorded_correct").is_not_null())


def load_vectors(context: StepContext, purpose: str, ids: pl.Series) -> NDArray[np.float32]:
    """Return the unit vectors of these examples, in their order."""
    embeddings = read_examples(context, tables.EMBEDDINGS, ids, purpose)
    vectors = as_matrix(ids.to_frame().join(embeddings, on="example_id", maintain_order="left")["vector"])
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _select_methods(context: StepContext) -> Selection:
    def summarise(facts: Sequence[pl.Expr]) -> pl.DataFrame:
        return context.summarise("methods", tables.EXAMPLES, lambda examples: examples.select(facts))

    return context.experiment.select_methods(context.scan_all(tables.EXAMPLES), summarise)


def _load_labelled(context: StepContext) -> Rows:
    rows = load_rows(context, labelled_ids(context), "labelled")
    if not rows.frame["audited"].any():
        return rows
    audited = traffic(context).frame.select(*tables.ANSWER_KEY, "audited").drop_nulls()
    return Rows(rows.frame.update(audited, on=tables.ANSWER_KEY), rows.vectors)
