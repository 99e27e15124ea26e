"""The step that measures a pairwise judge."""

import polars as pl

from calibrant import tables
from calibrant.calibration.rows import HELD
from calibrant.metrics.audit import CHOSEN, complete_audit, with_skipped
from calibrant.pairwise.measuring import measure_pairwise
from calibrant.pairwise.tables import PAIRWISE
from calibrant.steps.loading import TRAFFIC_TABLES, traffic
from calibrant.steps.step import StepContext, step
from calibrant.tables import ANSWER_KEY


@step(
    PAIRWISE,
    [*TRAFFIC_TABLES, tables.ARRIVALS],
    settings=lambda experiment: {"seed": experiment.project.settings.seed},
)
def build_pairwise(context: StepContext) -> pl.DataFrame:
    examples = context.scan(tables.EXAMPLES).select("example_id", "labels", "options", "gold", "answer_swapped")
    if not examples.select(pl.col("answer_swapped").count()).collect().item():
        return PAIRWISE.empty()
    rows = (
        traffic(context)
        .frame.lazy()
        .join(examples, on="example_id")
        .join(context.scan(tables.ANSWERS).select(*ANSWER_KEY, "answer"), on=ANSWER_KEY)
        .join(context.scan(tables.ARRIVALS).select(*ANSWER_KEY, "held_since"), on=ANSWER_KEY, how="left")
        .sort(ANSWER_KEY)
        .collect()
    )
    trusted = complete_audit(with_skipped(rows).with_columns(correct=pl.when(~HELD).then("correct")))
    return measure_pairwise(trusted.remove(CHOSEN & pl.col("log_deleted")), context.settings.seed)
