"""The champion's word on an experiment's own rows. Those that it was fitted on get their out-of-fold values."""

import polars as pl

from calibrant.calibration.calibrator import PREDICTED, CalibratorVersion
from calibrant.calibration.rows import Mask, Rows
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.tables import ANSWER_KEY


def compute_confidences(
    fitted: CalibratorVersion, rows: Rows, examples: pl.DataFrame, answers: pl.DataFrame, firsts: pl.DataFrame
) -> pl.DataFrame:
    """The rows of `confidences`. `firsts` has the `first_probability` of those that had one before."""
    past, unseen = _part(fitted, rows)
    new = rows.where(unseen)
    predicted = new.frame.select(ANSWER_KEY).hstack(fitted.probability_model.apply(new))
    published = fitted.published.apply(new) if fitted.published else predicted
    predicted = predicted.with_columns(published_probability=published["probability"])
    given = predicted.vstack(past.select(*ANSWER_KEY, *PREDICTED, "published_probability").cast(predicted.schema))
    missing = rows.frame.select(ANSWER_KEY).with_columns(fitted.missing_scores(rows))
    return (
        answers.join(examples.select("example_id", "split"), on="example_id")
        .join(given.join(missing, on=ANSWER_KEY), on=ANSWER_KEY, how="left")
        .join(firsts, on=ANSWER_KEY, how="left")
        .with_columns(
            fitted.decision(), version=fitted.version, first_probability=pl.coalesce("first_probability", "probability")
        )
    )


def first_probabilities(arrivals: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """`earlier` is `confidences` as it stood. It remembers the rows that came before there was a champion."""
    remembered = pl.when(pl.col("change") == "new").then("first_probability_right")
    both = arrivals.join(earlier.select(*ANSWER_KEY, "first_probability"), on=ANSWER_KEY, how="left")
    return both.select(*ANSWER_KEY, first_probability=pl.coalesce(remembered, "first_probability"))


def trained_results(fitted: CalibratorVersion, rows: Rows, method: str) -> pl.DataFrame:
    """A trained method's result, as any other method gives it."""
    past, unseen = _part(fitted, rows)
    results = past.select(*ANSWER_KEY, score=SCORE_PREFIX + method)
    if len(new := rows.where(unseen)):
        results = results.vstack(new.frame.select(ANSWER_KEY).with_columns(score=fitted.trained[method].of(new)[:, 0]))
    return results.with_columns(reason=pl.lit("the input that it was trained on is missing"))


def _part(fitted: CalibratorVersion, rows: Rows) -> tuple[pl.DataFrame, Mask]:
    """The out-of-fold values of the rows that were fitted on, and which rows were not."""
    past = fitted.training_record.look_up(rows)
    return past.drop_nulls("fitted_on"), past["fitted_on"].is_null().to_numpy()
