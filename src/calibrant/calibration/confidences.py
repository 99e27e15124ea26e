"""Apply the champion calibrator to an experiment's own rows.

Rows that it was trained on get their out-of-fold predictions, so that no row is scored by a fit that saw its label.
"""

import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.deciding import decide
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.signals import NeighborList
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.tables import ANSWER_KEY


def compute_confidences(
    fitted: CalibratorVersion, rows: Rows, examples: pl.DataFrame, answers: pl.DataFrame, firsts: pl.DataFrame
) -> pl.DataFrame:
    """Return the rows of `confidences`: each answer's probability and decision.

    `firsts` comes from `first_probabilities`. An answer that has none there gets its present probability as its first.
    """
    out_of_fold, is_unseen = _look_up_training_rows(fitted, rows)
    unseen = rows.where(is_unseen)
    predicted = unseen.frame.select(ANSWER_KEY).hstack(fitted.probability_model.apply(unseen))
    predicted = predicted.with_columns(published_probability=_published(fitted, unseen, predicted["probability"]))
    predicted = predicted.vstack(out_of_fold.select(predicted.columns).cast(predicted.schema))
    predictions = fitted.complete(predicted.sort(ANSWER_KEY), rows)
    return (
        answers.join(examples.select("example_id", "split", "system"), on="example_id")
        .join(predictions, on=ANSWER_KEY, how="left")
        .join(firsts, on=ANSWER_KEY, how="left")
        .with_columns(
            *decide(fitted),
            version=fitted.version,
            first_probability=pl.coalesce("first_probability", "probability"),
        )
    )


def _published(fitted: CalibratorVersion, rows: Rows, own: pl.Series) -> pl.Series:
    """Return the published recipe's probabilities. They are the calibrator's own if it follows that recipe."""
    if fitted.published:
        return fitted.published.apply(rows)["probability"]
    is_published = any(isinstance(signal, NeighborList) for signal in fitted.probability_model.signals)
    return own if is_published else own.clear(len(own))


def first_probabilities(arrivals: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Return the first probability that each answer was ever given, or null if it has had none.

    `earlier` is `confidences` from the last run. It covers the answers that arrived before there was a champion, for
    which `arrivals` has no probability.
    """
    from_earlier = earlier.select(*ANSWER_KEY, earlier_probability="first_probability")
    joined = arrivals.join(from_earlier, on=ANSWER_KEY, how="left")
    # If an answer has changed, the earlier probability was for its old version.
    if_unchanged = pl.when(pl.col("change") == "new").then("earlier_probability")
    return joined.select(*ANSWER_KEY, first_probability=pl.coalesce(if_unchanged, "first_probability"))


def trained_results(fitted: CalibratorVersion, rows: Rows, method: str) -> pl.DataFrame:
    """Return a trained method's scores, in the same form as other methods. `reason` explains a null score."""
    out_of_fold, is_unseen = _look_up_training_rows(fitted, rows)
    results = out_of_fold.select(*ANSWER_KEY, score=SCORE_PREFIX + method)
    unseen = rows.where(is_unseen)
    if len(unseen):
        scores = fitted.trained[method].of(unseen)[:, 0]
        results = results.vstack(unseen.frame.select(ANSWER_KEY).with_columns(score=scores))
    return results.with_columns(reason=pl.lit("the input that it was trained on is missing"))


def _look_up_training_rows(fitted: CalibratorVersion, rows: Rows) -> tuple[pl.DataFrame, Mask]:
    """Return the out-of-fold values of the rows that the calibrator was trained on, and a mask of all other rows."""
    record = fitted.training_record.look_up(rows)
    return record.drop_nulls("fitted_on"), record["fitted_on"].is_null().to_numpy()
