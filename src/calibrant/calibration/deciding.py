"""Decide whether to give an answer or keep a claim: by percentile, certified threshold or expected cost."""

import polars as pl

from calibrant.calibration.calibrator import LACKING, CalibratorVersion
from calibrant.tables import NUMBER, TEXT

PROBABILITY = pl.col("probability")
NO_SCORE = "it has no score to be ranked by, and too few answers have a label to give it a probability"
NO_LEVEL = (
    "too few answers have a label to give it a probability. Run `calibrant review`, or set decisions.review_share"
)


def decide(fitted: CalibratorVersion, certified_slice: pl.Expr | None = None) -> list[pl.Expr]:
    """Return `decision` and its reason, for predictions that are joined with their answers and their `system`.

    Whatever is not sure enough is escalated. The reason is for a row that is escalated whatever its probability.
    `certified_slice` names each row's certificate, if that is not the one for all answers.
    """
    settings, systems = fitted.decisions, fitted.probability_model.systems
    insisted_on = pl.col("missing_scores").str.split(", ").list.set_intersection(settings.escalate_if_missing)
    # A guarantee covers only the systems that wrote the newest training rows.
    is_uncovered = ~pl.col("system").is_in(systems) if settings.target_error and systems else pl.lit(False)
    reason = (
        pl.when(pl.col("status") != "ok")
        .then(pl.concat_str("status", "reason", separator=": ", ignore_nulls=True))
        .when(pl.col(LACKING).is_not_null())
        .then(pl.format("it lacks {}, and too few training rows did to learn what that means", LACKING))
        .when(insisted_on.list.len() > 0)
        .then(pl.format("it lacks {}, which escalate_if_missing names", insisted_on.list.join(", ")))
        .when(is_uncovered)
        .then(pl.lit("the guarantee does not cover its system"))
        .when(pl.col("percentile").is_null() & (not fitted.is_calibrated))
        .then(pl.lit(NO_SCORE))
        .when(pl.lit(not (fitted.is_calibrated or settings.review_share is not None)))
        .then(pl.lit(NO_LEVEL))
        .otherwise(pl.lit(None, TEXT))
    )
    decision = (
        pl.when(_is_sure(fitted, certified_slice) & reason.is_null())
        .then(pl.lit("answer"))
        .otherwise(pl.lit("escalate"))
    )
    return [decision.alias("decision"), reason.alias("decision_reason")]


def _is_sure(fitted: CalibratorVersion, certified_slice: pl.Expr | None) -> pl.Expr:
    settings, probability = fitted.decisions, PROBABILITY
    if settings.review_share is not None:
        return pl.col("percentile") >= settings.review_share
    if not settings.target_error:
        partly_right = pl.col("probability_partly_right").fill_null(0)
        partly_cost = settings.wrong_cost if settings.partly_right_cost is None else settings.partly_right_cost
        wrong = 1 - probability - partly_right
        return wrong * settings.wrong_cost + partly_right * partly_cost <= settings.escalation_cost
    for stage in fitted.probability_model.stages:
        certified_slice, probability = stage.certified() or (certified_slice, probability)
    in_use = [each for each in fitted.certificates_in_force if each.target_error == settings.target_error]
    thresholds = {each.slice: each.threshold for each in in_use}
    if certified_slice is None:
        return probability >= pl.lit(thresholds.get(None), NUMBER)
    return probability >= certified_slice.replace_strict(thresholds, default=None, return_dtype=NUMBER)
