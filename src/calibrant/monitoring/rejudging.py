"""Labels that change because the judge did. They are the same answers told more truly, and no news about the data."""

import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.rows import HELD, LABELLED, Rows
from calibrant.config import Recency
from calibrant.monitoring.recency import usable_rows
from calibrant.tables import ANSWER_KEY

# With more of its labels outdated than this, a champion cannot tell how new ones should look.
MAX_REJUDGED_SHARE = 0.1


def rejudge(rows: Rows, earlier: pl.DataFrame, night: int) -> pl.DataFrame:
    """`arrivals` as it would stand if today's judge had read its answers from the start.

    So the new labels are neither screened against a champion that learnt the old ones, nor taken for drift.
    """
    now = rows.frame.select(*ANSWER_KEY, "correct", "judge").with_columns(rows.signatures)
    both = earlier.join(now, on=ANSWER_KEY, how="left", suffix="_now", maintain_order="left")
    is_present = pl.col("signature_now").is_not_null() & (pl.col("change") != "removed")
    is_reread = is_present & (pl.col("signature") != pl.col("signature_now"))
    # What a person changed on the same night is screened as ever.
    is_relabelled = (
        is_present & pl.col("judge").ne_missing("user") & pl.col("correct").ne_missing(pl.col("correct_now"))
    )
    return both.with_columns(
        signature=pl.when(is_reread).then("signature_now").otherwise("signature"),
        correct=pl.when(is_relabelled).then("correct_now").otherwise("correct"),
        label_night=pl.when(is_relabelled & ~LABELLED).then("night").otherwise("label_night"),
        rejudged_night=pl.when(is_reread | is_relabelled).then(night).otherwise("rejudged_night"),
        **{name: pl.when(~is_relabelled).then(name) for name in ("label_probability", "held_since", "reason")},
    ).select(earlier.columns)


def rejudged_share(
    champion: CalibratorVersion, calibrators: pl.DataFrame, rows: Rows, arrivals: pl.DataFrame, recency: Recency
) -> float:
    """Of the rows that the champion learnt from or a challenger would, the share judged again since its fit."""
    fitted_night = calibrators.filter(status="champion")["night"].fill_null(0)[0]
    since = arrivals.filter(pl.col("rejudged_night") > fitted_night)
    if since.is_empty():
        return 0
    usable = [each.frame.select(ANSWER_KEY) for each in usable_rows(rows, arrivals.filter(HELD), recency)]
    learnt = pl.concat([champion.training_record.keys, *usable]).unique()
    return learnt.join(since, on=ANSWER_KEY, how="semi").height / learnt.height
