"""The rows of `arrivals`: what is new, changed or gone since the last run, and which labels are held."""

import numpy as np
import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.rows import HELD, LABELLED, Rows
from calibrant.config import Recency
from calibrant.monitoring.holding import hold_suspects
from calibrant.monitoring.recency import usable_rows
from calibrant.tables import ANSWER_KEY, ARRIVALS, NUMBER

PRESENT = pl.col("change") != "removed"


def last_night(arrivals: pl.DataFrame) -> int:
    return int(
        arrivals.select(pl.max_horizontal("night", "label_night", "held_since", "rejudged_night").max()).item() or 0
    )


def record_arrivals(
    rows: Rows, earlier: pl.DataFrame, champion: CalibratorVersion | None, is_stale: bool, recency: Recency, night: int
) -> pl.DataFrame:
    """`earlier` is the table as it stood, and `night` the one after its last.

    Given its own result, this changes nothing.
    """
    ledger = _compare(rows, earlier, night)
    fresh = ledger.select((pl.col("night") == night) | pl.col("label_night").eq_missing(night)).to_series().to_numpy()
    foreseen = np.full(len(rows), np.nan)
    if champion:
        foreseen[fresh] = champion.held_out_probabilities(rows.where(fresh))
    probability = pl.lit(pl.Series(foreseen, dtype=NUMBER, nan_to_null=True))
    ledger = ledger.with_columns(
        first_probability=pl.when(night=night).then(probability).otherwise("first_probability"),
        label_probability=pl.when(label_night=night)
        .then(pl.when(LABELLED).then(probability))
        .otherwise("label_probability"),
    )
    # The champion of another model or prompt cannot tell how these labels should look.
    if champion and not is_stale:
        in_reach = usable_rows(rows, ledger.filter(HELD), recency).training
        ledger = hold_suspects(ledger, rows, in_reach.frame, champion, night)
    gone = earlier.join(ledger, on=ANSWER_KEY, how="anti").with_columns(
        night=pl.when(PRESENT).then(night).otherwise("night"), change=pl.lit("removed"), held_since=None, reason=None
    )
    return pl.concat(map(ARRIVALS.conform, (ledger, gone)))


def summary(arrivals: pl.DataFrame) -> str | None:
    """The last night in a sentence. The first has nothing to be compared with."""
    if (night := last_night(arrivals)) < 2:
        return None
    rows = arrivals.filter(night=night)["change"]
    counts = ", ".join(f"{(rows == change).sum():,} {change}" for change in ("new", "changed", "removed"))
    labels = arrivals.filter(PRESENT, LABELLED, label_night=night).height
    rejudged = arrivals.filter(rejudged_night=night).height
    also = f" {rejudged:,} earlier answers were read or judged differently." if rejudged else ""
    return f"Night {night}: {counts} answers, and {labels:,} new or corrected labels.{also}"


def _compare(rows: Rows, earlier: pl.DataFrame, night: int) -> pl.DataFrame:
    """A line for each row, in their order."""
    now = rows.frame.select(*ANSWER_KEY, "correct").with_columns(rows.signatures)
    both = now.join(earlier.filter(PRESENT), on=ANSWER_KEY, how="left", suffix="_before", maintain_order="left")
    is_new, same = pl.col("night").is_null(), pl.col("signature").eq_missing(pl.col("signature_before"))
    same_label = pl.col("correct").eq_missing(pl.col("correct_before"))
    return both.with_columns(
        change=pl.when(is_new).then(pl.lit("new")).when(same).then("change").otherwise(pl.lit("changed")),
        night=pl.when(same).then("night").otherwise(night),
        label_night=pl.when(same_label & (same | ~LABELLED)).then("label_night").otherwise(night),
        corrected=same & pl.when(same_label).then("corrected").otherwise(pl.col("correct_before").is_not_null()),
        held_since=pl.when(LABELLED).then("held_since"),
        reason=pl.when(LABELLED).then("reason"),
    )
