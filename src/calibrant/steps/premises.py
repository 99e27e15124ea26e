"""Check what a certified threshold assumes: that the labels behind it are a random sample of today's traffic."""

import numpy as np
import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion, Certificate
from calibrant.calibration.rows import Rows
from calibrant.calibration.slices import slice_by
from calibrant.calibration.systems import current_systems
from calibrant.calibration.thresholds import ALWAYS_ESCALATED, ScoredRows
from calibrant.config import Recency
from calibrant.datasets.identity import assign_holdout
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.accuracy import REMEDY
from calibrant.metrics.audit import CHOSEN, HELD, LABELLED, SLICE_SALT, drawn_in_order
from calibrant.metrics.sampling import why_not_random
from calibrant.monitoring.recency import has_key_in, within_window
from calibrant.steps.experiments import Experiment


def certifies_on_holdout_only(experiment: Experiment, examples: pl.LazyFrame) -> bool:
    """Whether training rows must stay out of the certificate. They must if the user's file chose the holdout rows."""
    if experiment.decisions.certify_on == "holdout":
        return True
    given = examples.select("group_id", "audited", "split").collect()
    without_holdout = given.with_columns(pl.col("split").replace("holdout", "train"))
    return not assign_holdout(without_holdout, experiment.holdout_share)["split"].equals(given["split"])


def why_labels_cannot_certify(rows: Rows, recency: Recency, holdout_only: bool) -> str | None:
    """Compare the scores of the certifying rows with those of the unlabelled traffic. Test rows play no part."""
    frame = within_window(rows, recency).filter(pl.col("split") != "test")
    if systems := current_systems(frame.filter(LABELLED)):
        frame = frame.filter(pl.col("system").is_in(systems))
    certifies = LABELLED & (pl.col("split") == "holdout") if holdout_only else LABELLED
    certifies &= pl.col("audited").ne_missing(False)
    if frame["audited"].any():
        certifies &= pl.col("audited")
        frame = frame.with_columns(weight=pl.lit(None, pl.Float64))
    elif holdout_only:
        frame = frame.filter(certifies | ~LABELLED)  # the training labels may have been chosen in any way
    problem = why_not_random(frame, certifies, [SCORE_PREFIX + method for method in rows.methods])
    return f"{problem}. {REMEDY}" if problem else None


def tighten(
    champion: CalibratorVersion, labelled: Rows, arrivals: pl.DataFrame, served_error: pl.DataFrame
) -> dict[str, Certificate]:
    """For each slice whose served answers broke the target, certify again on just the rows that have come since."""
    settings, tightened = champion.decisions, {}
    breaches = served_error.drop_nulls("broken_since").group_by("slice").agg(pl.col("broken_since").max())
    for name, since in breaches.rows() if settings.target_error and champion.is_calibrated else ():
        recent = arrivals.filter(~HELD, pl.col("night") >= since, pl.col("slice") == name if name else True)
        rows = labelled.where(has_key_in(labelled, recent)).where(LABELLED & (pl.col("split") != "test"))
        model = champion.probability_model
        probabilities = np.where(model.lacking(rows).is_null(), champion.held_out_probabilities(rows), ALWAYS_ESCALATED)
        scored = ScoredRows(rows, probabilities, np.zeros(len(rows), bool), model)
        certificate = scored.certify(settings.target_error or 0, settings.confidence, bool(labelled.audited.any()))
        reason = (
            certificate.reason and f"the target was broken, and on the rows since night {since}, {certificate.reason}"
        )
        tightened[name or ""] = certificate.model_copy(update={"reason": reason})
    return tightened


def with_slice_samples(rows: Rows, column: str | None) -> Rows:
    """The labels that the queue drew for a slice's certificate were not chosen by anyone, so no fit may thin them."""
    if not (column and rows.chosen.any()):
        return rows
    labelled = rows.where(LABELLED)
    is_drawn = drawn_in_order(labelled.frame["example_id"], SLICE_SALT, slice_by(labelled, column))
    was_drawn = CHOSEN & pl.col("example_id").is_in(labelled.frame["example_id"].filter(is_drawn).implode())
    return Rows(rows.frame.with_columns(pl.when(~was_drawn).then("audited")), rows.vectors)
