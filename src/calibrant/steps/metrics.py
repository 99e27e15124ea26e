"""The steps that measure the model's accuracy, and every score and the calibrator."""

from functools import cache

import polars as pl

from calibrant import tables
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.accuracy import build_accuracy_table
from calibrant.metrics.audit import LABELLED, trusted_traffic
from calibrant.metrics.headlines import has_only_bounds
from calibrant.metrics.summary import Measured, measure_scores
from calibrant.registry import provided
from calibrant.steps.checks import metrics as checks
from calibrant.steps.loading import ROW_TABLES, labelled_ids, read_examples
from calibrant.steps.step import StepContext, step
from calibrant.steps.traffic import TRAFFIC_TABLES, traffic
from calibrant.tables import ANSWER_KEY
from calibrant.tables.frames import join_by_answer
from calibrant.tables.listing import SCORE_TABLES

MEASURED_TABLES = [
    *ROW_TABLES,
    *(tables.TRAINED_SCORES, tables.CONFIDENCES, tables.ARRIVALS, tables.ACCURACY),
    *(table for inputs in provided("metrics", "INPUTS") for table in inputs),
]


@step(
    tables.METRICS,
    MEASURED_TABLES,
    settings=lambda experiment: {"seed": experiment.project.settings.seed},
    code_version=4,
    checks=[checks.signal_found, checks.calibration_helps, checks.slices_calibrated],
)
def build_metrics(context: StepContext) -> pl.DataFrame:
    if has_only_bounds(context.read(tables.ACCURACY)):
        return tables.METRICS.empty()
    # A method's own prediction may have a label where the answer has none.
    predicted = context.scan(tables.SCORES).drop_nulls("prediction_correct").select("example_id").collect().to_series()
    ids = pl.concat([labelled_ids(context), predicted]).unique()
    unmeasured = context.scan(tables.ARRIVALS).filter(measured=False).select("example_id").collect().to_series()
    ids = ids.filter(~ids.is_in(unmeasured.implode()))
    measured = Measured(
        cache(lambda table: read_examples(context, table, ids, "measured").sort(table.key)), context.settings.seed
    )
    scores = pl.concat(measured.read(table) for table in (tables.SCORES, tables.TRAINED_SCORES, *SCORE_TABLES))
    parts = [measure_scores(measured, scores), *(measure(measured) for measure in provided("metrics", "measure"))]
    return pl.concat(parts).unique(tables.METRICS.key, keep="last")


@step(
    tables.ACCURACY,
    [*TRAFFIC_TABLES, tables.ARRIVALS, tables.CONFIDENCES],
    code_version=5,
    checks=[checks.labels_are_random],
)
def build_accuracy(context: StepContext) -> pl.DataFrame:
    from calibrant.monitoring.arrivals import PRESENT  # SciPy

    rows = traffic(context)
    confidences = context.scan(tables.CONFIDENCES).select(*ANSWER_KEY, "probability").drop_nulls().sort(ANSWER_KEY)
    frame = join_by_answer(rows.frame, confidences.collect())
    arrivals = context.read(tables.ARRIVALS).filter(PRESENT).select(*ANSWER_KEY, "held_since")
    frame = join_by_answer(frame, arrivals).filter((pl.col("status") == "ok") | LABELLED)
    scores = [SCORE_PREFIX + method for method in rows.methods]
    return build_accuracy_table(trusted_traffic(frame), scores, context.stored(tables.ACCURACY))
