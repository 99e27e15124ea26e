"""The steps that measure the model's accuracy, and every score and the calibrator."""

from functools import cache

import polars as pl

from calibrant import tables
from calibrant.calibration.rows import HELD, LABELLED
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.accuracy import build_accuracy_table
from calibrant.metrics.audit import CHOSEN, complete_audit, with_skipped
from calibrant.metrics.headlines import has_only_bounds
from calibrant.metrics.summary import Measured, measure_scores
from calibrant.registry import provided
from calibrant.steps.checks import metrics as checks
from calibrant.steps.loading import ROW_TABLES, TRAFFIC_TABLES, labelled_ids, of_examples, traffic
from calibrant.steps.step import StepContext, step
from calibrant.tables import ANSWER_KEY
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
        cache(lambda table: of_examples(context.scan(table), ids).sort(table.key)), context.settings.seed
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
    arrivals = context.scan(tables.ARRIVALS)
    confidences = context.scan(tables.CONFIDENCES)
    rows = traffic(context)
    frame = rows.frame.filter((pl.col("status") == "ok") | LABELLED)
    for table in (
        confidences.select(*ANSWER_KEY, "probability"),
        arrivals.filter(HELD).select(*ANSWER_KEY, "held_since"),
    ):
        frame = frame.join(table.collect(), on=ANSWER_KEY, how="left", maintain_order="left")
    trusted = complete_audit(with_skipped(frame).with_columns(correct=pl.when(~HELD).then("correct")))
    # Of a deleted log only the labelled rows are left, and those that people chose are not like its traffic.
    trusted = trusted.remove(CHOSEN & pl.col("log_deleted"))
    return build_accuracy_table(
        trusted, [SCORE_PREFIX + method for method in rows.methods], context.stored(tables.ACCURACY)
    )
