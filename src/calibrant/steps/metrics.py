"""The steps that measure the model's accuracy, and every score, the calibrator and any hedged texts."""

import polars as pl

from calibrant import tables
from calibrant.calibration.claim_rows import FIELD_NAME, labelled_claims
from calibrant.calibration.rows import HELD, LABELLED
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.accuracy import build_accuracy_table
from calibrant.metrics.audit import CHOSEN, complete_audit
from calibrant.metrics.summary import build_metrics_table, measure_claims
from calibrant.steps.checks import metrics as checks
from calibrant.steps.headlines import has_only_bounds
from calibrant.steps.loading import labelled_ids, of_examples, traffic
from calibrant.steps.step import StepContext, step
from calibrant.tables import ANSWER_KEY


@step(
    tables.METRICS,
    settings=lambda experiment: {"seed": experiment.project.settings.seed},
    code_version=4,
    checks=[checks.signal_found, checks.calibration_helps, checks.slices_calibrated],
)
def build_metrics(
    context: StepContext,
    examples: pl.LazyFrame,
    answers: pl.LazyFrame,
    scores: pl.LazyFrame,
    trained_scores: pl.LazyFrame,
    doubt_scores: pl.LazyFrame,
    confidences: pl.LazyFrame,
    claims: pl.LazyFrame,
    betas: pl.DataFrame,
    rewrites: pl.DataFrame,
    arrivals: pl.LazyFrame,
    accuracy: pl.LazyFrame,
) -> pl.DataFrame:
    if has_only_bounds(accuracy.collect()):
        return tables.METRICS.empty()
    # A method's own prediction may have a label where the answer has none.
    predicted = scores.drop_nulls("prediction_correct").select("example_id").collect().to_series()
    ids = pl.concat([labelled_ids(context), predicted]).unique()
    unmeasured = arrivals.filter(measured=False).select("example_id").collect().to_series()
    ids = ids.filter(~ids.is_in(unmeasured.implode()))
    measured = of_examples(answers, ids).sort(ANSWER_KEY)
    of_answers = build_metrics_table(
        examples=of_examples(examples, ids),
        answers=measured,
        confidences=of_examples(confidences, ids).sort(ANSWER_KEY),
        scores=of_examples(pl.concat([scores, trained_scores, doubt_scores]), ids).sort(ANSWER_KEY),
        betas=_betas_to_measure(betas, rewrites, measured),
        seed=context.settings.seed,
    )
    if (measured_claims := of_examples(claims, ids)).is_empty():
        return of_answers
    parents = of_examples(examples.select("example_id", "group_id", "weight"), ids).join(
        measured.select("example_id", answer_correct="correct"), on="example_id"
    )
    measured_claims = (
        measured_claims.join(parents, on="example_id").with_columns(field=FIELD_NAME).sort(tables.CLAIM_KEY)
    )
    by_split = [labelled_claims(rows) for rows in measured_claims.partition_by("split")]
    of_claims = measure_claims(pl.concat(by_split), context.settings.seed)
    return of_answers.vstack(of_claims).unique(tables.METRICS.key, keep="last")


@step(tables.ACCURACY, code_version=3, checks=[checks.labels_are_random])
def build_accuracy(
    context: StepContext,
    examples: pl.LazyFrame,
    answers: pl.LazyFrame,
    scores: pl.LazyFrame,
    arrivals: pl.LazyFrame,
    confidences: pl.LazyFrame,
) -> pl.DataFrame:
    rows = traffic(context)
    frame = rows.frame.filter((pl.col("status") == "ok") | LABELLED)
    for table in (
        confidences.select(*ANSWER_KEY, "probability"),
        arrivals.filter(HELD).select(*ANSWER_KEY, "held_since"),
    ):
        frame = frame.join(table.collect(), on=ANSWER_KEY, how="left", maintain_order="left")
    trusted = complete_audit(frame.with_columns(correct=pl.when(~HELD).then("correct")))
    # Of a deleted log only the labelled rows are left, and those that people chose are not like its traffic.
    trusted = trusted.remove(CHOSEN & pl.col("log_deleted"))
    return build_accuracy_table(trusted, [SCORE_PREFIX + method for method in rows.methods])


def _betas_to_measure(betas: pl.DataFrame, rewrites: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Return each answer's Beta at three stages of hedging: raw, after Platt scaling, and as its text is rated."""
    key = (*ANSWER_KEY, "answer")
    raw = betas.select(*key, "alpha", "beta", method="beta_" + pl.col("signal"))
    scaled = betas.drop_nulls("slope").select(
        *key, alpha="scaled_alpha", beta="scaled_beta", method="scaled_" + pl.col("signal")
    )
    rated = rewrites.select(
        *ANSWER_KEY, answer="original", alpha="read_alpha", beta="read_beta", method="text_" + pl.col("strategy")
    )
    # An answer may have changed since `calibrant hedge` last ran.
    return pl.concat([raw, scaled, rated]).join(answers, on=key, how="semi").drop("answer")
