"""Compute the table `served_error`: how often the answers that were let through turn out to be wrong."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import polars as pl

from calibrant._internal.column_hashes import uniform
from calibrant.config import Decisions
from calibrant.metrics.audit import CHOSEN, HELD, LABELLED, complete_audit
from calibrant.metrics.sequences import confidence_sequence, find_breach
from calibrant.metrics.summary import commonest_slices
from calibrant.tables import ANSWER_KEY, SERVED_ERROR

WATCH_SALT, WATCHED_A_NIGHT = "watch", 10  # `review_queue` asks for the same rows
ALPHA = 0.05


def measure_served_error(
    traffic: pl.DataFrame, arrivals: pl.DataFrame, decisions: Decisions, earlier: pl.DataFrame, last_night: int
) -> pl.DataFrame:
    answered = arrivals.filter(first_decision="answer")
    if answered.is_empty():
        return SERVED_ERROR.empty()
    labels = random_labels(traffic, answered)
    names = commonest_slices(answered["slice"])
    # Only a promise can be broken, and each that is watched has its share of the false alarms.
    promised = [None, *(names if decisions.target_by else [])] if decisions.target_error else []
    parts = []
    for name in (None, *names):
        own, own_labels = (each if name is None else each.filter(slice=name) for each in (answered, labels))
        breaches = (
            dict(_breaches(own_labels, decisions.target_error or 0, ALPHA / len(promised))) if name in promised else {}
        )
        nights = _by_night(own["night"], own_labels, last_night)
        since = pl.col("night").replace_strict(breaches, default=None, return_dtype=pl.Int64) if breaches else None
        parts.append(SERVED_ERROR.conform(nights.with_columns(slice=pl.lit(name, pl.String), broken_since=since)))
    table = pl.concat(parts).drop("found_at")
    table = table.join(earlier.select(*SERVED_ERROR.key, "found_at"), on=SERVED_ERROR.key, how="left", nulls_equal=True)
    found_at = pl.col("found_at").fill_null(datetime.now(UTC))
    return table.with_columns(pl.when(pl.col("broken_since").is_not_null()).then(found_at))


def random_labels(traffic: pl.DataFrame, answered: pl.DataFrame) -> pl.DataFrame:
    """Return the arrivals that have a random label, one for each group, in the order in which the labels came."""
    known = complete_audit(traffic).select(*ANSWER_KEY, "group_id", "split", "audited")
    is_random = pl.col("audited").fill_null(False) if known["audited"].any() else ~CHOSEN
    rows = answered.join(known, on=ANSWER_KEY).filter(pl.col("split") != "test")
    rows = rows.filter(LABELLED.any().over("night"))
    rows = rows.with_columns(place=uniform(rows["example_id"], WATCH_SALT))
    # The queue asks for a few of each night's answers. If most of them have labels, those are not just feedback.
    is_watched = pl.col("place").rank("ordinal").over("night") <= WATCHED_A_NIGHT
    was_asked = pl.col("is_watched") & (LABELLED.filter("is_watched").mean().over("night") >= 0.5)
    rows = rows.with_columns(is_watched=is_watched & pl.col("target_error").is_not_null()).filter(is_random | was_asked)
    return (
        rows.filter(LABELLED, ~HELD)
        .sort("label_night", "night", "place")
        .unique("group_id", keep="first", maintain_order=True)
    )


def _by_night(arrived: pl.Series, labels: pl.DataFrame, last_night: int) -> pl.DataFrame:
    nights = np.arange(int(arrived.to_numpy().min()), last_night + 1)
    n = labels["label_night"].to_numpy().searchsorted(nights, "right")
    wrong = np.append(0, (~labels["correct"]).cum_sum().to_numpy())[n]
    low, high = confidence_sequence(wrong.astype(float), n.astype(float))
    answered = np.sort(arrived.to_numpy()).searchsorted(nights, "right")
    columns = {"night": nights, "answered": answered, "n": n, "wrong": wrong, "low": low, "high": high}
    return pl.DataFrame(columns).with_columns(estimate=(pl.col("wrong") / pl.col("n")).fill_nan(None))


def _breaches(labels: pl.DataFrame, target: float, alpha: float) -> Iterator[tuple[int, int]]:
    """Yield each night whose labels show the target broken, with the night on which that began."""
    labels = labels.filter(pl.col("target_error") <= target)
    while breach := find_breach(~labels["correct"].to_numpy().astype(bool), target, alpha):
        began, shown = breach
        night = labels["label_night"][shown]
        yield night, int(labels["night"][began : shown + 1].to_numpy().min())
        labels = labels.filter(pl.col("night") > night)  # those were let through by the tighter threshold
