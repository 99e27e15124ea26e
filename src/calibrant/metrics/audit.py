"""Make the labels from `review_queue` a random sample of all rows, and not only of those that had no label."""

import numpy as np
import polars as pl

from calibrant._internal.column_hashes import uniform

QUEUE_SALT = "queue"  # `review_queue` orders its rows by the same hash
SLICE_SALT = "slice"  # and by this one within a slice that needs labels for its certificate
FALSE_ALARM_RATE = 1e-4
MAX_SKIPPED_SHARE = 0.1  # of the rows from the queue, that a reviewer may have left blank
LABELLED = pl.col("correct").is_not_null()
HELD = pl.col("held_since").is_not_null()  # in `arrivals`: the label is suspect, and is kept out of fits
CHOSEN = pl.col("audited").eq_missing(False)  # labelled out of doubt or as feedback, and not at random


def trusted_traffic(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the answers as a figure about all traffic may count them: with `skipped`, and with no held label."""
    rows = complete_audit(with_skipped(rows).with_columns(correct=pl.when(~HELD).then("correct")))
    # Of a deleted log only the labelled rows are left, and those that people chose are not like its traffic.
    return rows.remove(CHOSEN & pl.col("log_deleted"))


def complete_audit(rows: pl.DataFrame) -> pl.DataFrame:
    """Mark as audited the labelled rows that the review queue would have drawn, had they had no label.

    A team that labels every escalated answer leaves only the surer ones to the queue. Its draw is then biased, until
    it is joined by the same share of the escalated answers.
    """
    is_labelled = rows["correct"].is_not_null()
    if not (rows["audited"] & is_labelled).any():
        return rows
    labelled = rows.filter(is_labelled)
    places = uniform(labelled["example_id"], QUEUE_SALT)
    reach = _reach_of_queue(places.filter(labelled["audited"].fill_null(False)))
    is_reached = pl.col("place") < pl.min_horizontal(reach, _last_drawn(pl.col("audited")))
    passed_over = labelled.with_columns(place=places).filter(is_reached)["example_id"]
    is_passed_over = is_labelled & pl.col("example_id").is_in(passed_over.implode())
    return rows.with_columns(audited=pl.when(is_passed_over).then(True).otherwise("audited"))


def with_judged_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Mark as audited the rows that a judge labelled, as far down the queue as people have settled the unclear ones.

    The queue lists only what the judge could not tell, and those answers alone are no sample of all.
    `rows` must be all the answers, with their `judge` and whether they are `unclear`.
    """
    by_person = pl.col("judge") == "user"
    drawn = rows.filter("audited", LABELLED)
    if drawn.is_empty() or not drawn.select(by_person.all()).item() or rows.select(by_person.all()).item():
        return rows
    placed = rows.with_columns(place=uniform(rows["example_id"], QUEUE_SALT))
    is_reached = placed.select(pl.col("place") <= _last_drawn(pl.col("audited") & LABELLED)).to_series()
    if rows.filter(is_reached, "unclear").height > MAX_SKIPPED_SHARE * drawn.height:  # it was drawn in another way
        return rows
    is_passed_over = is_reached & (LABELLED | pl.col("unclear"))
    return rows.with_columns(audited=pl.when(is_passed_over).then(True).otherwise("audited"))


def with_skipped(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the column `skipped`: the queue drew the row at random, and a reviewer went past it without a verdict."""
    drawn = rows.filter("audited")
    places = uniform(drawn["example_id"], QUEUE_SALT)
    is_labelled = drawn["correct"].is_not_null()
    reach = _reach_of_queue(places.filter(is_labelled)) if is_labelled.any() else 0
    is_reached = pl.col("place") < pl.min_horizontal(reach, _last_drawn(LABELLED))
    skipped = drawn.with_columns(place=places).filter(is_reached & ~LABELLED)["example_id"]
    return rows.with_columns(skipped=~LABELLED & pl.col("example_id").is_in(skipped.implode()))


def drawn_in_order(ids: pl.Series, salt: str, strata: pl.Series) -> pl.Series:
    """Return which labelled rows are a random sample of their stratum, since they lead it in the order of this hash."""
    rows = pl.DataFrame({"place": uniform(ids, salt), "stratum": strata})
    reaches = {
        name: _reach_of_queue(own["place"]) for (name,), own in rows.partition_by("stratum", as_dict=True).items()
    }
    return rows["place"] <= strata.replace_strict(reaches, default=0, return_dtype=pl.Float64)


def _last_drawn(is_drawn: pl.Expr) -> pl.Expr:
    """Return the last `place` that the queue has reached among rows like each one.

    It puts training rows first, and leaves out the systems that are no longer current.
    """
    last = pl.when(is_drawn).then("place").max().fill_null(-1)
    return pl.min_horizontal(last.over("split"), last.over("system"))


def _reach_of_queue(audited_places: pl.Series) -> float:
    """Return how far down the queue people have labelled, from 0 to 1.

    Rows from the queue crowd at its start. An audit that was drawn in another way is spread evenly, and gives 0.
    """
    places = audited_places.unique().sort().to_numpy()
    excess = np.arange(1, len(places) + 1) / len(places) - places
    p_value = np.exp(-2 * len(places) * excess.max() ** 2)  # of a one-sided Kolmogorov-Smirnov test, at most
    return float(places[excess.argmax()]) if p_value < FALSE_ALARM_RATE else 0.0
