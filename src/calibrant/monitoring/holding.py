"""Hold suspect batches of labels out of fits, until they are corrected or a person accepts them."""

import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.classifiers import Floats
from calibrant.calibration.rows import TRAINING, Mask, Rows
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.audit import CHOSEN, HELD, LABELLED
from calibrant.monitoring.recency import has_key_in
from calibrant.monitoring.screening import STRONG_EVIDENCE, diagnose_labels, direction, is_one_sided, looks_sound
from calibrant.scoring.registry import BUILT_IN
from calibrant.tables import NUMBER

# Labels are screened by file, then by night, and then all together. So one bad file cannot hide among good ones, and
# a trickle of bad labels cannot escape because each batch is small.
BATCH_KEYS = (("label_night", "label_file"), ("label_night",), ())
# Only new training labels are used to judge a batch. Its other labels are held or released with them.
IS_EVIDENCE = pl.col("is_training") & ~pl.col("champion_has_label") & pl.col("label_probability").is_not_null()
# A champion is not needed to tell that labels run against the raw scores. Only people's can be the wrong way up.
IS_SCORED = (
    pl.col("is_training") & ~pl.col("champion_has_label") & (pl.col("judge") == "user") & pl.col("rank").is_not_null()
)
HOLD_COLUMNS = ("held_since", "reason")
MAX_FILES_NAMED = 3
ONE_SIDED = "are all alike, against the odds. If they were chosen for that, mark them with audited false"
AGAINST_SCORES = "look inverted: the surer the model was, the more often they say wrong"


def hold_suspect_labels(
    arrivals: pl.DataFrame,
    rows: Rows,
    next_training_keys: pl.DataFrame,
    champion: CalibratorVersion | None,
    is_stale: bool,
    night: int,
) -> pl.DataFrame:
    """Return `arrivals` with suspect batches of labels marked as held, and corrected ones released.

    `arrivals` has one line for each row, in the same order. `next_training_keys` names the rows that the next fit
    would train on. A champion that `is_stale`, as one of another model is, cannot tell how labels should look.
    """
    known = [method for method in rows.methods if _is_direction_known(rows, method)]
    scores = [pl.col(SCORE_PREFIX + method) for method in known or rows.methods]
    rank = pl.mean_horizontal(score.rank() / score.count() for score in scores) if scores else pl.lit(None, NUMBER)
    own = rows.frame.select("label_file", "judge", is_training=TRAINING, is_chosen=CHOSEN, rank=rank)
    record = champion.training_record if champion else None
    arrivals = arrivals.hstack(own).with_columns(
        champion_has_label=record.has_labels(rows) if record else False,
        in_next_fit=has_key_in(rows, next_training_keys),
        index=pl.int_range(pl.len()),
    )
    arrivals = _release_labels(arrivals, night, can_judge=bool(record) and not is_stale)

    if record and not is_stale:
        arrivals = _hold_one_sided(arrivals, night)
    # Nor can a champion that cannot tell right from wrong on its own labels.
    has_skill = (
        record and not is_stale and looks_sound(record.out_of_fold["probability"], record.correct, STRONG_EVIDENCE)
    )
    is_evidence = IS_EVIDENCE if has_skill else IS_SCORED
    for keys in BATCH_KEYS:
        to_screen = _to_screen(arrivals, is_evidence)
        for batch in to_screen.partition_by(keys) if keys else [to_screen]:
            if has_skill:
                problem = diagnose_labels(*_evidence(batch))
            else:
                is_inverted = _direction(batch) < 0 and (known or _direction(_others(arrivals, batch)) > 0)
                problem = AGAINST_SCORES if is_inverted else None
            if problem:
                arrivals = _hold(arrivals, batch, is_evidence, problem, night)
    return arrivals


def _is_direction_known(rows: Rows, method: str) -> bool:
    """Higher is surer for our own methods, and for a probability under one's name. For others, labels must show it."""
    is_recorded = rows.frame["recorded_scores"].map.get(method).count() > 0
    return method in BUILT_IN and (not is_recorded or rows.frame[SCORE_PREFIX + method].is_between(0, 1).all())


def _to_screen(arrivals: pl.DataFrame, is_evidence: pl.Expr) -> pl.DataFrame:
    file_affects_next_fit = (is_evidence & pl.col("in_next_fit")).any().over("label_night", "label_file")
    return arrivals.filter(LABELLED, ~HELD).filter(file_affects_next_fit, ~pl.col("champion_has_label"))


def _hold(arrivals: pl.DataFrame, batch: pl.DataFrame, is_evidence: pl.Expr, problem: str, night: int) -> pl.DataFrame:
    reason = f"{batch.filter(is_evidence).height:,} training labels in {_name_files(batch)} {problem}"
    return arrivals.update(batch.select("index", held_since=night, reason=pl.lit(reason)), on="index")


def _hold_one_sided(arrivals: pl.DataFrame, night: int) -> pl.DataFrame:
    """Hold the files whose labels are all alike. They count together, since another file may have the rest."""
    is_alike = pl.col("correct").filter(IS_EVIDENCE).n_unique().over("label_night", "label_file") == 1
    batch = _to_screen(arrivals, IS_EVIDENCE).filter(~pl.col("is_chosen"), ~pl.col("corrected")).filter(is_alike)
    return _hold(arrivals, batch, IS_EVIDENCE, ONE_SIDED, night) if is_one_sided(*_evidence(batch)) else arrivals


def _release_labels(arrivals: pl.DataFrame, night: int, can_judge: bool) -> pl.DataFrame:
    """Clear the holds that no longer apply.

    A label that the champion was trained on has been accepted. A batch is screened again as a whole when any of its
    labels is corrected, and is also released once none of its labels counts as evidence.
    """
    is_released = pl.col("champion_has_label")
    for batch in arrivals.filter(HELD).partition_by(HOLD_COLUMNS):
        if batch["reason"][0].endswith(AGAINST_SCORES):
            is_cleared = _direction(batch.filter(IS_SCORED)) >= 0
        elif batch["reason"][0].endswith(ONE_SIDED):
            is_cleared = not is_one_sided(*_evidence(batch.remove("is_chosen")))
        else:
            was_corrected = night in batch["label_night"] and looks_sound(*_evidence(batch))
            is_cleared = can_judge and (was_corrected or batch.filter(IS_EVIDENCE).is_empty())
        if is_cleared:
            is_released |= pl.col("index").is_in(batch["index"].implode())
    return arrivals.with_columns(pl.when(~is_released).then(pl.col(HOLD_COLUMNS)))


def _direction(labels: pl.DataFrame) -> int:
    scored = labels.filter(LABELLED, "is_training").drop_nulls("rank")
    return direction(scored["rank"].to_numpy(), scored["correct"].to_numpy().astype(bool))


def _others(arrivals: pl.DataFrame, batch: pl.DataFrame) -> pl.DataFrame:
    return arrivals.filter(~HELD).join(batch, on="index", how="anti")


def _evidence(batch: pl.DataFrame) -> tuple[Floats, Mask]:
    """Return the champion's probabilities and the labels by which a batch is judged."""
    rows = batch.filter(IS_EVIDENCE)
    return rows["label_probability"].to_numpy(), rows["correct"].to_numpy().astype(bool)


def _name_files(batch: pl.DataFrame) -> str:
    names = batch["label_file"].drop_nulls().unique().sort()
    text = ", ".join(names.head(MAX_FILES_NAMED))
    if len(names) > MAX_FILES_NAMED:
        text += f" and {len(names) - MAX_FILES_NAMED} more files"
    return text
