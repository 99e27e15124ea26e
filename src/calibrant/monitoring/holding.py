"""Keeping suspect batches of labels out of fits, until they are corrected or a person accepts them."""

import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.classifiers import Floats
from calibrant.calibration.rows import LABELLED, TRAINING, Mask, Rows
from calibrant.monitoring.recency import has_key_in
from calibrant.monitoring.screening import STRONG_EVIDENCE, looks_sound, suspicion

# From small to large: one bad file must not hide among good ones, nor a trickle of them escape for being small.
BATCHES = (("label_night", "label_file"), ("label_night",), ())
# Only training labels are evidence. The rest of a batch shares their fate.
EVIDENCE = pl.col("is_training") & ~pl.col("is_known") & pl.col("label_probability").is_not_null()
HOLD = ("held_since", "reason")
FILES_NAMED = 3


def hold_suspects(
    ledger: pl.DataFrame, rows: Rows, in_reach: pl.DataFrame, champion: CalibratorVersion, night: int
) -> pl.DataFrame:
    """`ledger` has a line for each row, and `in_reach` the keys of those that the next fit would train on."""
    ledger = ledger.hstack(rows.frame.select("label_file", is_training=TRAINING)).with_columns(
        is_known=champion.training_record.has_labels(rows),
        in_reach=has_key_in(rows, in_reach),
        place=pl.int_range(pl.len()),
    )
    ledger = _release(ledger, night)
    if not looks_sound(
        champion.training_record.out_of_fold["probability"], champion.training_record.correct, STRONG_EVIDENCE
    ):
        return ledger  # a champion that cannot tell right from wrong is no judge
    for keys in BATCHES:
        unheld = ledger.filter(LABELLED, pl.col("held_since").is_null())
        waiting = unheld.filter(
            (EVIDENCE & pl.col("in_reach")).any().over("label_night", "label_file"), ~pl.col("is_known")
        )
        for batch in waiting.partition_by(keys) if keys else [waiting]:
            if fault := suspicion(*_evidence(batch)):
                reason = f"{batch.filter(EVIDENCE).height:,} training labels in {_files(batch)} {fault}"
                ledger = ledger.update(batch.select("place", held_since=night, reason=pl.lit(reason)), on="place")
    return ledger


def _release(ledger: pl.DataFrame, night: int) -> pl.DataFrame:
    """A batch is judged again, whole, when any of it is corrected. A label that the champion has is accepted."""
    freed = pl.col("is_known")
    for batch in ledger.drop_nulls("held_since").partition_by(HOLD):
        if batch.filter(EVIDENCE).is_empty() or (night in batch["label_night"] and looks_sound(*_evidence(batch))):
            freed |= pl.col("place").is_in(batch["place"].implode())
    return ledger.with_columns(pl.when(~freed).then(pl.col(HOLD)))


def _evidence(batch: pl.DataFrame) -> tuple[Floats, Mask]:
    rows = batch.filter(EVIDENCE)
    return rows["label_probability"].to_numpy(), rows["correct"].to_numpy()


def _files(batch: pl.DataFrame) -> str:
    names = batch["label_file"].drop_nulls().unique().sort()
    others = f" and {len(names) - FILES_NAMED} more files" if len(names) > FILES_NAMED else ""
    return ", ".join(names.head(FILES_NAMED)) + others
