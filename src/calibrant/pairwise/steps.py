"""The step that measures a pairwise judge."""

import polars as pl

from calibrant import tables
from calibrant.metrics.audit import trusted_traffic
from calibrant.pairwise.measuring import measure_pairwise
from calibrant.pairwise.tables import PAIRWISE
from calibrant.steps.loading import any_example
from calibrant.steps.step import StepContext, step
from calibrant.steps.traffic import TRAFFIC_TABLES, traffic
from calibrant.tables import ANSWER_KEY


@step(
    PAIRWISE,
    [*TRAFFIC_TABLES, tables.ARRIVALS],
    settings=lambda experiment: {"seed": experiment.project.settings.seed},
)
def build_pairwise(context: StepContext) -> pl.DataFrame:
    if not any_example(context, "swapped", pl.col("answer_swapped").is_not_null()):
        return PAIRWISE.empty()
    examples = context.scan(tables.EXAMPLES).select("example_id", "labels", "options", "gold", "answer_swapped")
    rows = (
        traffic(context)
        .frame.lazy()
        .join(examples, on="example_id")
        .join(context.scan(tables.ANSWERS).select(*ANSWER_KEY, "answer"), on=ANSWER_KEY)
        .join(context.scan(tables.ARRIVALS).select(*ANSWER_KEY, "held_since"), on=ANSWER_KEY, how="left")
        .sort(ANSWER_KEY)
        .collect()
    )
    return measure_pairwise(trusted_traffic(rows), context.settings.seed)
