"""Reasons to hold a challenger for a person, though its log loss may be no worse than the champion's."""

import numpy as np
import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.rows import MIN_LABELS, Mask, Rows
from calibrant.config import Dataset
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.accuracy import why_too_unclear
from calibrant.metrics.audit import CHOSEN, HELD, LABELLED, complete_audit
from calibrant.metrics.sampling import why_not_random
from calibrant.monitoring.recency import has_key_in
from calibrant.tables import ANSWER_KEY

NEW_INPUTS, LOST_LABELS, BIASED_LABELS = "it needs new inputs", "it has lost labels", "its new labels are biased"
UNCLEAR_LABELS = "its labels leave out the unclear answers"
# What a person can do about each, besides accepting the version with `calibrant promote`.
REMEDIES = {
    NEW_INPUTS: "Have services send them, and then run `calibrant promote`.",
    LOST_LABELS: "Restore them or, if that was meant, run `calibrant promote`.",
    UNCLEAR_LABELS: "Label some with `calibrant review`, set a second judge, or run `calibrant promote`.",
    BIASED_LABELS: "Mark them with audited false, label others with `calibrant review`, or run `calibrant promote`.",
}
MIN_KEPT_SHARE = 2 / 3
# A change to one of these settings of a dataset is how a person asks for other rows or labels.
ROW_SETTINGS = {"path", "format", "exclude", "limit", "ids", "labels", "columns", "label_columns", "unlabelled"}
MAX_LEVEL_SHIFT = 0.03
FALSE_ALARM_RATE = 0.01  # looser than for `accuracy`, since fewer rows are compared


def why_labels_are_lost(champion: CalibratorVersion, labelled: Rows, training: Rows, dataset: Dataset) -> str | None:
    """Say so if many of the champion's labels are gone, with none to take their place, and nobody asked for that."""
    if champion.inputs.dataset.model_dump(include=ROW_SETTINGS) != dataset.model_dump(include=ROW_SETTINGS):
        return None
    record = champion.training_record
    # A label that is still there but out of the fit, as one that is too old is, has not been lost.
    remaining = int(has_key_in(labelled.where(LABELLED), record.keys).sum())
    new = int((~has_key_in(training, record.keys)).sum())
    before = len(record.example_id)
    if remaining + new >= MIN_KEPT_SHARE * before:
        return None
    return f"{LOST_LABELS}: {before - remaining:,} of the champion's {before:,} are gone"


def why_labels_are_biased(
    champion: CalibratorVersion,
    challenger: CalibratorVersion,
    training: Rows,
    is_new: Mask,
    traffic: Rows,
    arrivals: pl.DataFrame,
) -> str | None:
    """Say so if the new labels move the level of the probabilities, and are no random sample of their nights' rows."""
    if training.audited.sum() >= MIN_LABELS:  # those alone set the level
        return None
    before, after = (np.mean(version.held_out_probabilities(training)) for version in (champion, challenger))
    if abs(after - before) <= MAX_LEVEL_SHIFT:
        return None
    new = training.frame.filter(is_new).select(*ANSWER_KEY, is_new=~CHOSEN)
    rows = (
        complete_audit(traffic.frame)
        .filter(pl.col("split") != "test")
        .join(arrivals.filter(~HELD).select(*ANSWER_KEY, "night", probability="first_probability"), on=ANSWER_KEY)
        .join(new, on=ANSWER_KEY, how="left")
    )
    in_sample = pl.col("is_new").fill_null(False)
    rows = rows.filter(in_sample.any().over("night"), in_sample | ~LABELLED | CHOSEN)
    columns = [*(SCORE_PREFIX + method for method in traffic.methods), "probability"]
    if problem := why_not_random(rows, in_sample, columns, FALSE_ALARM_RATE):
        return f"{BIASED_LABELS}: {problem}, and they move the mean probability from {before:.2f} to {after:.2f}"
    return None


def why_labels_are_partial(traffic: Rows) -> str | None:
    """Say so if the judge settles only the easy answers. A fit on those would take all to be as often right."""
    problem = why_too_unclear(complete_audit(traffic.frame))
    return f"{UNCLEAR_LABELS}: {problem}" if problem else None


def describe_holds(calibrators: pl.DataFrame) -> list[str]:
    """Return a sentence for each version that is held for one of these reasons, or for the first night's labels."""
    held = calibrators.filter(status="held").with_columns(
        is_first=(pl.col("night") == 1) & (pl.col("suspect_labels") > 0)
    )
    sentences = []
    for version, reason, is_first in held.select("version", "reason", "is_first").iter_rows():
        # Drift, which tells of suspect labels, starts on the second night.
        remedy = "Correct them, or run `calibrant promote`." if is_first else None
        if remedy := REMEDIES.get(reason.partition(":")[0], remedy):
            sentences.append(f"Version {version} is held: {reason}. {remedy}")
    return sentences
