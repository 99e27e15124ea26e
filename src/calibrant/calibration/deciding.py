"""Decide whether to give an answer or keep a claim: by percentile, certified threshold or expected cost."""

import polars as pl

from calibrant.calibration.calibrator import LACKING, CalibratorVersion
from calibrant.config import Decisions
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
    own_slice = pl.col("target_slice") if certified_slice is None else pl.lit(None, TEXT)
    probability, threshold = _held_to(fitted, own_slice if certified_slice is None else certified_slice)
    is_sure = probability >= threshold if settings.target_error else _is_sure_without_target(settings)
    reason = (
        pl.when(pl.col("status") != "ok")
        .then(pl.concat_str("status", "reason", separator=": ", ignore_nulls=True))
        .when(pl.col(LACKING).is_not_null())
        .then(pl.format("it lacks {}, and too few training rows did to learn what that means", LACKING))
        .when(insisted_on.list.len() > 0)
        .then(pl.format("it lacks {}, which escalate_if_missing names", insisted_on.list.join(", ")))
        .when(is_uncovered)
        .then(pl.lit("the guarantee does not cover its system"))
        .when(threshold.is_null() & own_slice.is_not_null())
        .then(pl.format("no threshold is certified for {}", own_slice))
        .when(pl.col("percentile").is_null() & (not fitted.is_calibrated))
        .then(pl.lit(NO_SCORE))
        .when(pl.lit(not (fitted.is_calibrated or settings.review_share is not None)))
        .then(pl.lit(NO_LEVEL))
        .otherwise(pl.lit(None, TEXT))
    )
    decision = pl.when(is_sure & reason.is_null()).then(pl.lit("answer")).otherwise(pl.lit("escalate"))
    return [decision.alias("decision"), reason.alias("decision_reason")]


def _held_to(fitted: CalibratorVersion, certified_slice: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """Return the probability that each row's certificate is about, and its threshold."""
    probability, names = PROBABILITY, [certified_slice]
    for stage in fitted.probability_model.stages:
        if certified := stage.certified():
            names, probability = [certified[0], *names], certified[1]
    in_use = [each for each in fitted.certificates_in_force if each.target_error == fitted.decisions.target_error]
    thresholds = {each.slice or "": each.threshold for each in in_use}
    name = pl.concat_str(names, separator=", ", ignore_nulls=True)
    return probability, name.replace_strict(thresholds, default=None, return_dtype=NUMBER) if in_use else pl.lit(
        None, NUMBER
    )


def _is_sure_without_target(settings: Decisions) -> pl.Expr:
    if settings.review_share is not None:
        return pl.col("percentile") >= settings.review_share
    partly_right = pl.col("probability_partly_right").fill_null(0)
    partly_cost = settings.wrong_cost if settings.partly_right_cost is None else settings.partly_right_cost
    wrong = 1 - PROBABILITY - partly_right
    return wrong * settings.wrong_cost + partly_right * partly_cost <= settings.escalation_cost
