"""Load an experiment's traffic: a few columns of every answer, for the steps that are about all of them."""

from collections.abc import Callable

import numpy as np
import polars as pl

from calibrant import tables
from calibrant._internal.column_hashes import uniform
from calibrant.answers.claim_labels import PARTLY_LABELLED
from calibrant.answers.judges import IS_UNCLEAR
from calibrant.calibration.rows import IS_CROSS_FITTED, Rows, with_scores
from calibrant.metrics.audit import with_judged_rows
from calibrant.steps.step import StepContext
from calibrant.store.extracts import PART
from calibrant.tables.frames import sort_rows
from calibrant.tables.listing import SCORE_TABLES

TRAFFIC_TABLES = [tables.EXAMPLES, tables.ANSWERS, tables.SCORES, *SCORE_TABLES]
TRAFFIC_COLUMNS = (
    "example_id", "group_id", "split", "task", "category", "kept", "features", "system", "timestamp", "file",
    "weight", "audited", "log_deleted",
)  # fmt: skip
UNSETTLED = IS_UNCLEAR & pl.col("reason").ne_missing(PARTLY_LABELLED)  # the judge could not tell, nor has a person
TRAFFIC_VERSION = 1  # raise it when `_traffic_of` changes


def traffic(context: StepContext) -> Rows:
    """Return every answer with its label, its scores and `TRAFFIC_COLUMNS`, but with no text and no vector."""
    return context.kept(TRAFFIC_TABLES, _load_traffic)


def _load_traffic(context: StepContext) -> Rows:
    warehouse, name = context.warehouse, context.experiment.name
    if context.is_rehearsal or context.experiment.cross_fitted_job:  # an adapter's scores are not stored in parts
        frame = _traffic_of(context.scan, with_adapter=bool(context.experiment.cross_fitted_job))
    else:
        frame = warehouse.extract(
            "traffic",
            name,
            [tables.EXAMPLES, tables.ANSWERS, tables.SCORES],
            lambda part: _traffic_of(lambda table: warehouse.scan(table, name, [part]), with_adapter=False),
            lambda _: TRAFFIC_VERSION,
        ).drop(PART)
    return Rows(with_judged_rows(sort_rows(frame, tables.ANSWER_KEY)), np.empty((frame.height, 0), np.float32))


def _traffic_of(scan: Callable[[tables.Table], pl.LazyFrame], with_adapter: bool) -> pl.DataFrame:
    flags = {"answer": pl.col("answer").is_not_null(), "unclear": UNSETTLED}
    answers = scan(tables.ANSWERS).select(*tables.ANSWER_KEY, "correct", "judge", "status", **flags).collect()
    adapted = [scan(table).filter(IS_CROSS_FITTED) for table in SCORE_TABLES if with_adapter]
    scores = pl.concat([scan(tables.SCORES), *adapted]).select(*tables.ANSWER_KEY, "method", "answer_score").collect()
    examples = scan(tables.EXAMPLES).select(TRAFFIC_COLUMNS).collect()
    frame = with_scores(answers, scores).filter("answer").drop("answer")
    frame = frame.join(examples, on="example_id", maintain_order="left")
    # A row's places in the random orders that a night draws from. They are slow to compute for all rows.
    return frame.with_columns(
        drift_place=uniform(frame["group_id"], "drift"), sample_place=uniform(frame["example_id"], "traffic")
    )
