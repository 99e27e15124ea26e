"""Decide whether to give an answer or keep a claim: by the certified threshold, or else by the lower expected cost."""

import polars as pl

from calibrant.calibration.calibrator import ALONE, LACKING, CalibratorVersion
from calibrant.calibration.claim_rows import FIELD_NAME
from calibrant.config import Decisions
from calibrant.metrics.summary import ALL_CLAIMS_SLICE, FIELD_SLICE, WITHOUT_OPINIONS_SLICE
from calibrant.tables import NUMBER, TEXT

PROBABILITY = pl.col("probability")


def decide_answers(fitted: CalibratorVersion) -> list[pl.Expr]:
    """Return `decision` and its reason, for predictions that are joined with their answers and their `system`."""
    if not fitted.certificates:
        return _decide(fitted, _is_cheaper(fitted.decisions, pl.col("probability_partly_right").fill_null(0)))
    certificates = fitted.certificates_in_force
    probability, threshold = PROBABILITY, pl.lit(certificates[0].threshold, NUMBER)
    if fitted.probability_model.opinions:  # a row that lacks one has a guarantee of its own
        own = next(each for each in certificates if each.slice == WITHOUT_OPINIONS_SLICE)
        has_all = pl.col("missing_opinions").is_null()
        probability = pl.when(has_all).then(probability).otherwise(ALONE)
        threshold = pl.when(has_all).then(threshold).otherwise(pl.lit(own.threshold, NUMBER))
    return _decide(fitted, probability >= threshold)


def decide_claims(fitted: CalibratorVersion) -> pl.Expr:
    """Return `decision` for claims. With a target, it is by the filter's threshold, or by their field's."""
    settings = fitted.decisions
    if settings.target_error:
        in_use = [each for each in fitted.certificates_in_force if each.target_error == settings.target_error]
        thresholds = {each.slice: each.threshold for each in in_use}
        own_slice = (FIELD_SLICE + FIELD_NAME).fill_null(ALL_CLAIMS_SLICE)
        is_sure = own_slice.replace_strict(thresholds, default=None, return_dtype=NUMBER) <= PROBABILITY
    else:
        is_sure = _is_cheaper(settings, pl.lit(0))
    decision, _reason = _decide(fitted, is_sure)
    return decision


def _is_cheaper(settings: Decisions, partly_right: pl.Expr) -> pl.Expr:
    partly_cost = settings.wrong_cost if settings.partly_right_cost is None else settings.partly_right_cost
    wrong = 1 - PROBABILITY - partly_right
    return wrong * settings.wrong_cost + partly_right * partly_cost <= settings.escalation_cost


def _decide(fitted: CalibratorVersion, is_sure: pl.Expr) -> list[pl.Expr]:
    """Escalate what is not sure enough, and give a reason for any row that is escalated whatever its probability."""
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
        .otherwise(pl.lit(None, TEXT))
    )
    decision = pl.when(is_sure & reason.is_null()).then(pl.lit("answer")).otherwise(pl.lit("escalate"))
    return [decision.alias("decision"), reason.alias("decision_reason")]
