"""Hold suspect batches of labels out of fits, until they are corrected or a person accepts them."""

import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.classifiers import Floats
from calibrant.calibration.rows import LABELLED, TRAINING, Mask, Rows
from calibrant.monitoring.recency import has_key_in
from calibrant.monitoring.screening import STRONG_EVIDENCE, diagnose_labels, looks_sound

# Labels are screened by file, then by night, and then all together. So one bad file cannot hide among good ones, and
# a trickle of bad labels cannot escape because each batch is small.
BATCH_KEYS = (("label_night", "label_file"), ("label_night",), ())
# Only new training labels are used to judge a batch. Its other labels are held or released with them.
IS_EVIDENCE = pl.col("is_training") & ~pl.col("champion_has_label") & pl.col("label_probability").is_not_null()
HOLD_COLUMNS = ("held_since", "reason")
MAX_FILES_NAMED = 3


def hold_suspect_labels(
    arrivals: pl.DataFrame, rows: Rows, next_training_keys: pl.DataFrame, champion: CalibratorVersion, night: int
) -> pl.DataFrame:
    """Return `arrivals` with suspect batches of labels marked as held, and corrected ones released.

    `arrivals` has one line for each row, in the same order. `next_training_keys` names the rows that the next fit
    would train on.
    """
    record = champion.training_record
    arrivals = arrivals.hstack(rows.frame.select("label_file", is_training=TRAINING)).with_columns(
        champion_has_label=record.has_labels(rows),
        in_next_fit=has_key_in(rows, next_training_keys),
        index=pl.int_range(pl.len()),
    )
    arrivals = _release_labels(arrivals, night)
    if not looks_sound(record.out_of_fold["probability"], record.correct, STRONG_EVIDENCE):
        return arrivals  # a champion that cannot tell right from wrong on its own labels cannot judge new ones
    file_affects_next_fit = (IS_EVIDENCE & pl.col("in_next_fit")).any().over("label_night", "label_file")
    for keys in BATCH_KEYS:
        not_held = arrivals.filter(LABELLED, pl.col("held_since").is_null())
        to_screen = not_held.filter(file_affects_next_fit, ~pl.col("champion_has_label"))
        batches = to_screen.partition_by(keys) if keys else [to_screen]
        for batch in batches:
            if problem := diagnose_labels(*_evidence(batch)):
                reason = f"{batch.filter(IS_EVIDENCE).height:,} training labels in {_name_files(batch)} {problem}"
                arrivals = arrivals.update(batch.select("index", held_since=night, reason=pl.lit(reason)), on="index")
    return arrivals


def _release_labels(arrivals: pl.DataFrame, night: int) -> pl.DataFrame:
    """Clear the holds that no longer apply.

    A label that the champion was trained on has been accepted. A batch is screened again as a whole when any of its
    labels is corrected, and is also released once none of its labels counts as evidence.
    """
    is_released = pl.col("champion_has_label")
    for batch in arrivals.drop_nulls("held_since").partition_by(HOLD_COLUMNS):
        has_no_evidence = batch.filter(IS_EVIDENCE).is_empty()
        was_corrected = night in batch["label_night"]
        if has_no_evidence or (was_corrected and looks_sound(*_evidence(batch))):
            is_released |= pl.col("index").is_in(batch["index"].implode())
    return arrivals.with_columns(pl.when(~is_released).then(pl.col(HOLD_COLUMNS)))


def _evidence(batch: pl.DataFrame) -> tuple[Floats, Mask]:
    """Return the champion's probabilities and the labels by which a batch is judged."""
    rows = batch.filter(IS_EVIDENCE)
    return rows["label_probability"].to_numpy(), rows["correct"].to_numpy()


def _name_files(batch: pl.DataFrame) -> str:
    names = batch["label_file"].drop_nulls().unique().sort()
    text = ", ".join(names.head(MAX_FILES_NAMED))
    if len(names) > MAX_FILES_NAMED:
        text += f" and {len(names) - MAX_FILES_NAMED} more files"
    return text
