"""Load just what a step needs of the large tables: some examples in full, or a few columns of all of them.

Several steps of a run need the same rows, so those are kept until the tables change.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant import tables
from calibrant.calibration.rows import LABELLED, Rows, as_matrix, with_scores
from calibrant.claims.labels import PARTLY_LABELLED
from calibrant.judging.judges import IS_UNCLEAR
from calibrant.metrics.audit import with_judged_rows
from calibrant.scoring import doubt
from calibrant.scoring.method import HAS_CLAIMS
from calibrant.scoring.selection import Selection
from calibrant.steps.doubt_scores import cross_fitted_job
from calibrant.steps.step import StepContext

ROW_TABLES = (
    tables.EXAMPLES,
    tables.ANSWERS,
    tables.EMBEDDINGS,
    tables.SCORES,
    tables.GENERATIONS,
    tables.CLAIM_SIGNALS,
    tables.OPINIONS,
    tables.DOUBT_SCORES,
)
TRAFFIC_COLUMNS = (
    "example_id", "group_id", "split", "task", "category", "kept", "features", "system", "timestamp", "file",
    "weight", "audited", "log_deleted",
)  # fmt: skip

Loaded = TypeVar("Loaded")


def is_among(ids: pl.Series) -> pl.Expr:
    return pl.col("example_id").is_in(ids.implode())


def of_examples(table: pl.LazyFrame, ids: pl.Series) -> pl.DataFrame:
    return table.filter(is_among(ids)).collect()


def first_example(context: StepContext) -> pl.DataFrame:
    """It shows whether the examples have recorded answers, and embeddings, since either all do or none."""
    return context.scan(tables.EXAMPLES).head(1).collect()


def has_claims(context: StepContext) -> bool:
    """Whether the examples are of a kind whose answers are split into claims."""
    return _kept(context, [tables.EXAMPLES], _has_claims)


def selection(context: StepContext) -> Selection:
    """Return the experiment's methods. They follow from all its examples, whichever ones a step is working on."""
    return _kept(context, [tables.EXAMPLES], _select_methods)


def labelled_rows(context: StepContext) -> Rows:
    """Return the rows of the examples that have a label. If none has, one other stands in, to give the columns."""
    return _kept(context, ROW_TABLES, _load_labelled)


def labelled_ids(context: StepContext) -> pl.Series:
    answers = context.scan(tables.ANSWERS)
    labelled = [table.filter(LABELLED).select("example_id") for table in (answers, context.scan(tables.CLAIM_SIGNALS))]
    ids = pl.concat(labelled).unique(maintain_order=True).collect().to_series()
    return ids if len(ids) else answers.drop_nulls("answer").head(1).collect()["example_id"]


def load_rows(context: StepContext, ids: pl.Series, with_opinions: bool = True) -> Rows:
    def load(table: tables.Table) -> pl.DataFrame:
        return of_examples(context.scan(table), ids)

    return Rows.from_tables(
        examples=load(tables.EXAMPLES),
        answers=load(tables.ANSWERS),
        embeddings=load(tables.EMBEDDINGS),
        scores=scores_of(context, ids),
        generations=load(tables.GENERATIONS),
        claims=load(tables.CLAIM_SIGNALS),
        opinions=load(tables.OPINIONS) if with_opinions else None,
    )


def scores_of(context: StepContext, ids: pl.Series) -> pl.DataFrame:
    return of_examples(_calibrator_scores(context), ids)


def _calibrator_scores(context: StepContext) -> pl.LazyFrame:
    """Return the scores that a calibrator may read: all of `scores`, and that of a cross-fitted adapter."""
    scores = context.scan(tables.SCORES)
    if not cross_fitted_job(context.experiment):
        return scores
    return pl.concat([scores, context.scan(tables.DOUBT_SCORES).filter(method=doubt.EXPECTED.name)])


def load_vectors(context: StepContext, ids: pl.Series) -> NDArray[np.float32]:
    """Return the unit vectors of these examples, in their order."""
    embeddings = of_examples(context.scan(tables.EMBEDDINGS), ids)
    vectors = as_matrix(ids.to_frame().join(embeddings, on="example_id", maintain_order="left")["vector"])
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def traffic(context: StepContext) -> Rows:
    """Return every answer with its label, its scores and `TRAFFIC_COLUMNS`, but with no text and no vector."""
    return _kept(context, [tables.EXAMPLES, tables.ANSWERS, tables.SCORES, tables.DOUBT_SCORES], _load_traffic)


def _has_claims(context: StepContext) -> bool:
    return bool(context.scan_all(tables.EXAMPLES).select(HAS_CLAIMS.any()).collect().item())


def _select_methods(context: StepContext) -> Selection:
    return context.experiment.select_methods(context.scan_all(tables.EXAMPLES))


def _load_labelled(context: StepContext) -> Rows:
    rows = load_rows(context, labelled_ids(context))
    if not rows.frame["audited"].any():
        return rows
    audited = traffic(context).frame.select(*tables.ANSWER_KEY, "audited")
    return Rows(rows.frame.update(audited, on=tables.ANSWER_KEY), rows.vectors)


def _load_traffic(context: StepContext) -> Rows:
    has_answer = pl.col("answer").is_not_null()
    is_unclear = IS_UNCLEAR & pl.col("reason").ne_missing(PARTLY_LABELLED)
    columns = (*tables.ANSWER_KEY, "correct", "judge", "status", has_answer, is_unclear.alias("unclear"))
    answers = context.scan(tables.ANSWERS).select(columns).collect()
    scores = _calibrator_scores(context).select(*tables.ANSWER_KEY, "method", "answer_score").collect()
    examples = context.scan(tables.EXAMPLES).select(TRAFFIC_COLUMNS).collect()
    frame = with_scores(answers, scores).filter("answer").drop("answer")
    frame = with_judged_rows(frame.join(examples, on="example_id", maintain_order="left"))
    return Rows(frame, np.empty((frame.height, 0), np.float32))


def _kept(context: StepContext, sources: Sequence[tables.Table], load: Callable[[StepContext], Loaded]) -> Loaded:
    if context.is_rehearsal:
        return load(context)
    state = [context.warehouse.fingerprint(table, context.experiment.name) for table in sources]
    cache = context.experiment.run_cache
    if load not in cache or cache[load][0] != state:
        cache[load] = state, load(context)
    loaded: Loaded = cache[load][1]
    return loaded
