"""Track labels that changed only because the judge did.

The answers themselves are the same as before, so such a change is not treated as new data.
"""

import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.rows import Rows
from calibrant.config import Recency
from calibrant.metrics.audit import HELD, LABELLED
from calibrant.monitoring.recency import usable_rows
from calibrant.tables import ANSWER_KEY

# If more than this share of its labels is outdated, a champion cannot tell how new labels should look.
MAX_REJUDGED_SHARE = 0.1


def rejudge(rows: Rows, earlier: pl.DataFrame, night: int) -> pl.DataFrame:
    """Return `arrivals` as it would be if the present judge had read its answers from the start.

    This keeps the new labels from being screened by a champion that learnt the old ones, or mistaken for drift.
    """
    current = rows.frame.select(*ANSWER_KEY, "correct", "judge").with_columns(rows.signatures)
    joined = earlier.join(current, on=ANSWER_KEY, how="left", suffix="_now", maintain_order="left")
    is_present = pl.col("signature_now").is_not_null() & (pl.col("change") != "removed")
    is_reread = is_present & (pl.col("signature") != pl.col("signature_now"))
    # A label that a person changed on the same night is left as it was, so that it is screened as usual.
    is_relabelled = (
        is_present & pl.col("judge").ne_missing("user") & pl.col("correct").ne_missing(pl.col("correct_now"))
    )
    return joined.with_columns(
        signature=pl.when(is_reread).then("signature_now").otherwise("signature"),
        correct=pl.when(is_relabelled).then("correct_now").otherwise("correct"),
        label_night=pl.when(is_relabelled & ~LABELLED).then("night").otherwise("label_night"),
        rejudged_night=pl.when(is_reread | is_relabelled).then(night).otherwise("rejudged_night"),
        **{name: pl.when(~is_relabelled).then(name) for name in ("label_probability", "held_since", "reason")},
    ).select(earlier.columns)


def rejudged_share(
    champion: CalibratorVersion, calibrators: pl.DataFrame, rows: Rows, arrivals: pl.DataFrame, recency: Recency
) -> float:
    """Return the share of the champion's and the next fit's rows that were judged again since the champion's fit."""
    fitted_night = calibrators.filter(status="champion")["night"].fill_null(0)[0]
    rejudged = arrivals.filter(pl.col("rejudged_night") > fitted_night)
    if rejudged.is_empty():
        return 0
    usable = usable_rows(rows, arrivals.filter(HELD), recency)
    next_keys = [part.frame.select(ANSWER_KEY) for part in (usable.training, usable.holdout)]
    training_keys = pl.concat([champion.training_record.keys, *next_keys]).unique()
    return training_keys.join(rejudged, on=ANSWER_KEY, how="semi").height / training_keys.height
