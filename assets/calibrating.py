"""From scores and similar questions to a fitted calibrator."""

import polars as pl

from calibrant import tables
from calibrant.assets.table_asset import Step, table_asset
from calibrant.calibration.champion import find_champion
from calibrant.calibration.neighbors import describe_neighbors
from calibrant.calibration.rows import HELD, Rows
from calibrant.monitoring.arrivals import last_night, record_arrivals, summary
from calibrant.monitoring.recency import missing_timestamps_note, usable_rows
from calibrant.monitoring.rejudging import MAX_REJUDGED_SHARE, rejudge, rejudged_share
from calibrant.steps.calibrator_inputs import staleness


@table_asset(tables.EMBEDDINGS)
def embeddings(step: Step, examples: pl.DataFrame) -> pl.DataFrame:
    return step.asking.embeddings(examples)


@table_asset(tables.ARRIVALS)
def arrivals(step: Step, **inputs: pl.DataFrame) -> pl.DataFrame:
    # Last night's champion, which this graph's own `calibrators` may be about to replace.
    calibrators = step.stored(tables.CALIBRATORS)
    champion = find_champion(step.warehouse, calibrators, missing_ok=True)
    if champion and champion.inputs.mismatch(inputs["examples"], step.settings.encoder):
        champion = None
    rows, earlier = Rows.of(**inputs), step.stored(tables.ARRIVALS)
    night = last_night(earlier) + 1
    if "judging" in step.changed:
        earlier = rejudge(rows, earlier, night)
    is_stale = champion is not None and (
        bool(staleness(champion.inputs, step.experiment))
        or rejudged_share(champion, calibrators, rows, earlier, step.experiment.recency) > MAX_REJUDGED_SHARE
    )
    ledger = record_arrivals(rows, earlier, champion, is_stale, step.experiment.recency, night)
    step.note = summary(ledger)
    return ledger


@table_asset(tables.DRIFT)
def drift(step: Step, arrivals: pl.DataFrame, **inputs: pl.DataFrame) -> pl.DataFrame:
    from calibrant.monitoring.drift import measure_drift  # SciPy's statistics take a second to import

    return measure_drift(Rows.of(**inputs), arrivals, step.stored(tables.DRIFT), step.settings.nightly.false_alarm_rate)


@table_asset(tables.NEIGHBOR_FEATURES)
def neighbor_features(step: Step, arrivals: pl.DataFrame, **inputs: pl.DataFrame) -> pl.DataFrame:
    rows, recency = Rows.of(**inputs), step.experiment.recency
    step.note = missing_timestamps_note(rows, recency)
    training = usable_rows(rows, arrivals.filter(HELD), recency).training
    return describe_neighbors(rows, training, step.settings.calibration.neighbors)


@table_asset(tables.CALIBRATORS)
def calibrators(
    step: Step, arrivals: pl.DataFrame, neighbor_features: pl.DataFrame, **inputs: pl.DataFrame
) -> pl.DataFrame:
    from calibrant.steps.promotion import Challenge  # scikit-learn takes seconds to import

    # The calibrator has the same reference set, but must search it again within each fold, or labels would leak.
    challenge = Challenge(step.warehouse, step.experiment, inputs["examples"], Rows.of(**inputs), arrivals)
    history, step.note = challenge.settle()
    return history
