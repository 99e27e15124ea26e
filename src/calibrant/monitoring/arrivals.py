"""Compute the table `arrivals`: which answers are new, changed or removed since the last run, and which are held."""

import numpy as np
import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.deciding import decide
from calibrant.calibration.rows import MIN_LABELS, Rows
from calibrant.calibration.slices import slice_by
from calibrant.config import Recency
from calibrant.metrics.audit import HELD, LABELLED
from calibrant.monitoring.holding import hold_suspect_labels
from calibrant.monitoring.recency import usable_rows
from calibrant.tables import ANSWER_KEY, ARRIVALS, NUMBER

PRESENT = pl.col("change") != "removed"
DECIDED = ("first_decision", "target_error", "slice")


def last_night(arrivals: pl.DataFrame) -> int:
    """Return the number of the latest night on which anything changed, or 0 if the table is empty."""
    latest = pl.max_horizontal("night", "label_night", "held_since", "rejudged_night").max()
    return int(arrivals.select(latest).item() or 0)


def set_apart_settled(answers: pl.LazyFrame, earlier: pl.DataFrame, also: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the examples that `record_arrivals` must look at, and a mask of the lines that it would leave as they are.

    An answer is settled if it is as it was, and has no label now and had none then. `also` are looked at in any case.
    """
    content = [*ANSWER_KEY, "signature"]
    current = answers.drop_nulls("answer").select(content).collect()
    now, then = current.hash_rows(), earlier.select(content).hash_rows()
    was_unlabelled = earlier.select(PRESENT & ~LABELLED).to_series()
    is_due = ~now.is_in(then.filter(was_unlabelled).implode())
    ids = pl.concat([also, current["example_id"].filter(is_due)]).unique()
    return ids, was_unlabelled & then.is_in(now.implode()) & ~earlier["example_id"].is_in(ids.implode())


def record_arrivals(
    rows: Rows, earlier: pl.DataFrame, champion: CalibratorVersion | None, is_stale: bool, recency: Recency, night: int
) -> pl.DataFrame:
    """Return the table `arrivals`, brought up to date with the present rows.

    `earlier` is the table from the last run, and `night` is one more than its last night. This is idempotent: given
    its own result and the same rows, it changes nothing.
    """
    arrivals = _find_changes(rows, earlier, night)
    arrivals = _add_champion_probabilities(arrivals, rows, champion, night)
    next_training = usable_rows(rows, arrivals.filter(HELD), recency).training
    arrivals = hold_suspect_labels(arrivals, rows, next_training.frame, champion, is_stale, night)
    arrivals = arrivals.with_columns(measured=_is_measured(arrivals, rows))
    removed = earlier.join(arrivals, on=ANSWER_KEY, how="anti").with_columns(
        night=pl.when(PRESENT).then(night).otherwise("night"),
        change=pl.lit("removed"),
        held_since=None,
        reason=None,
        measured=None,
    )
    return pl.concat([ARRIVALS.conform(arrivals), ARRIVALS.conform(removed)])


def summary(arrivals: pl.DataFrame) -> str | None:
    """Describe the last night's changes in a sentence. Return None for the first night, when everything is new."""
    night = last_night(arrivals)
    if night < 2:
        return None
    changes = arrivals.filter(night=night)["change"]
    counts = ", ".join(f"{(changes == change).sum():,} {change}" for change in ("new", "changed", "removed"))
    n_labels = arrivals.filter(PRESENT, LABELLED, label_night=night).height
    text = f"Night {night}: {counts} answers, and {n_labels:,} new or corrected labels."
    if n_rejudged := arrivals.filter(rejudged_night=night).height:
        text += f" {n_rejudged:,} earlier answers were read or judged differently."
    return text


def _is_measured(arrivals: pl.DataFrame, rows: Rows) -> pl.Expr:
    """Labels that were chosen, and have no weight to make up for it, count only while there are too few others."""
    is_biased = pl.lit(pl.Series(rows.chosen) & rows.frame["weight"].is_null())
    has_enough_others = arrivals.filter(LABELLED, ~HELD, ~is_biased).height >= MIN_LABELS
    return pl.when(LABELLED).then(~HELD & ~(is_biased & has_enough_others))


def _find_changes(rows: Rows, earlier: pl.DataFrame, night: int) -> pl.DataFrame:
    """Return one line for each row, in their order, with the nights on which its answer and its label last changed."""
    current = rows.frame.select(*ANSWER_KEY, "correct").with_columns(rows.signatures)
    joined = current.join(earlier.filter(PRESENT), on=ANSWER_KEY, how="left", suffix="_before", maintain_order="left")
    is_new = pl.col("night").is_null()
    same_answer = pl.col("signature").eq_missing(pl.col("signature_before"))
    same_label = pl.col("correct").eq_missing(pl.col("correct_before"))
    had_label = pl.col("correct_before").is_not_null()
    return joined.with_columns(
        change=pl.when(is_new).then(pl.lit("new")).when(same_answer).then("change").otherwise(pl.lit("changed")),
        night=pl.when(same_answer).then("night").otherwise(night),
        # The label of a changed answer counts as new, even if its value is the same.
        label_night=pl.when(same_label & (same_answer | ~LABELLED)).then("label_night").otherwise(night),
        corrected=same_answer & pl.when(same_label).then("corrected").otherwise(had_label),
        held_since=pl.when(LABELLED).then("held_since"),
        reason=pl.when(LABELLED).then("reason"),
    )


def _add_champion_probabilities(
    arrivals: pl.DataFrame, rows: Rows, champion: CalibratorVersion | None, night: int
) -> pl.DataFrame:
    """Record the champion's probability for each answer or label that arrived tonight, before it can learn from it."""
    is_new = (arrivals["night"] == night).to_numpy()
    is_newly_labelled = arrivals["label_night"].eq_missing(night).to_numpy() & ~is_new
    probabilities = np.full(len(rows), np.nan)
    decided = ARRIVALS.empty().select(DECIDED).clear(len(rows))
    if champion and is_new.any():
        new = _decide(champion, rows.where(is_new))
        probabilities[is_new] = new["probability"].to_numpy()
        decided = pl.DataFrame([decided[name].scatter(np.flatnonzero(is_new), new[name]) for name in DECIDED])
    if champion and is_newly_labelled.any():
        old = rows.where(is_newly_labelled)
        is_complete = champion.probability_model.lacking(old).is_null()
        probabilities[is_newly_labelled] = np.where(is_complete, champion.held_out_probabilities(old), np.nan)
    probability = pl.lit(pl.Series(probabilities, dtype=NUMBER, nan_to_null=True))
    probability_if_labelled = pl.when(LABELLED).then(probability)
    return arrivals.with_columns(
        **{name: pl.when(night=night).then(decided[name]).otherwise(name) for name in DECIDED},
        first_probability=pl.when(night=night).then(probability).otherwise("first_probability"),
        label_probability=pl.when(label_night=night).then(probability_if_labelled).otherwise("label_probability"),
    )


def _decide(champion: CalibratorVersion, rows: Rows) -> pl.DataFrame:
    """Return the probability and the DECIDED columns of rows that the champion has not seen."""
    settings = champion.decisions
    results = champion.predict(rows).hstack(rows.frame.select("status", "reason", "system"))
    return results.with_columns(decide(champion)).select(
        "probability",
        first_decision="decision",
        target_error=pl.lit(settings.target_error, NUMBER),
        slice=slice_by(rows, settings.target_by or "category"),
    )
