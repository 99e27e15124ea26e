"""Check what a certified threshold assumes: that the labels behind it are a random sample of the traffic."""

import polars as pl

from calibrant.calibration.rows import LABELLED, Rows
from calibrant.calibration.systems import current_systems
from calibrant.config import Recency
from calibrant.datasets.identity import assign_holdout
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.accuracy import REMEDY
from calibrant.metrics.sampling import why_not_random
from calibrant.monitoring.recency import within_window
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
