"""The steps from scores and similar questions to a fitted calibrator."""

from functools import cache, partial
from typing import Any

import polars as pl

from calibrant import tables
from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.champion import find_champion
from calibrant.calibration.inputs import SAMPLE_TEXT
from calibrant.calibration.neighbors import Reference, describe_neighbors
from calibrant.calibration.rows import Rows
from calibrant.calibration.systems import has_unlearnt_system
from calibrant.metrics.audit import HELD, LABELLED, complete_audit
from calibrant.monitoring.recency import timestamps_note, usable_rows
from calibrant.monitoring.rejudging import MAX_REJUDGED_SHARE, rejudge, rejudged_share
from calibrant.scoring import path
from calibrant.steps.answers import ANSWERS_CODE_VERSION
from calibrant.steps.checks import calibration as checks
from calibrant.steps.experiments import Experiment
from calibrant.steps.fit_settings import fit_settings, serving_settings, why_stale, why_unusable
from calibrant.steps.loading import (
    ROW_TABLES,
    batch_of,
    by_part,
    first_example,
    is_among,
    labelled_ids,
    labelled_rows,
    load_rows,
    load_vectors,
)
from calibrant.steps.recipes import judge_settings, non_defaults
from calibrant.steps.step import StepContext, nothing_shared, step
from calibrant.steps.traffic import TRAFFIC_TABLES, traffic


@step(
    tables.EMBEDDINGS,
    [tables.EXAMPLES],
    settings=lambda experiment: {"encoder": experiment.project.settings.encoder},
    checks=[checks.vectors_alike],
    calls=lambda experiment: [experiment.project.settings.encoder],
    by_example=nothing_shared,
)
def build_embeddings(context: StepContext) -> pl.DataFrame:
    batch = batch_of(context)
    if not batch.read(tables.EXAMPLES)["recorded_embedding"].count():
        # This is cached with the questions' vectors, so that it is from the same weights.
        batch.models.encoder.encode([SAMPLE_TEXT])
    return path.embeddings(batch)


def _arrivals_settings(experiment: Experiment) -> dict[str, Any]:
    # The step must tell labels that a new judge changed from labels that the data changed.
    return {"judging": {**judge_settings(experiment), "code_version": ANSWERS_CODE_VERSION}}


@step(
    tables.ARRIVALS,
    ROW_TABLES,
    last_night=[tables.CALIBRATORS],
    settings=_arrivals_settings,
    code_version=2,
    checks=[checks.labels_trusted],
    keeps_history=True,
)
def build_arrivals(context: StepContext) -> pl.DataFrame:
    from calibrant.monitoring.arrivals import last_night, record_arrivals, set_apart_settled, summary  # SciPy

    answers = context.scan(tables.ANSWERS)
    experiment = context.experiment
    stored = context.stored(tables.ARRIVALS)
    night = last_night(stored) + 1
    # Most rows are unlabelled, and as they were. Those keep their lines, and need not be loaded.
    labelled = labelled_ids(context)
    ids, settled = set_apart_settled(answers, stored, also=labelled)
    # Labels are judged together. The other rows are many on a first night, and so are taken a part at a time.
    was_labelled = stored.filter(LABELLED)["example_id"]
    has_label = ids.is_in(pl.concat([labelled, was_labelled]).implode())
    others = ids.filter(~has_label)
    unsettled = stored.filter(~settled)

    def load(ids: pl.Series, earlier: pl.DataFrame, purpose: str | None = None) -> tuple[Rows, pl.DataFrame]:
        rows = load_rows(context, ids, purpose)
        rows = Rows(complete_audit(rows.frame), rows.vectors)
        return rows, rejudge(rows, earlier, night) if "judging" in context.changed else earlier

    rows, earlier = load(ids.filter(has_label), unsettled.remove(is_among(others)), "labelled")
    champion, is_stale = _judging_champion(context, rows, earlier, ids)
    record = partial(record_arrivals, champion=champion, is_stale=is_stale, recency=experiment.recency, night=night)
    lines = [record(rows, earlier)]
    lines += (record(*load(batch, unsettled.filter(is_among(batch)))) for batch in by_part(context, others).values())
    arrivals = stored.filter(settled).merge_sorted(pl.concat(lines).sort(tables.ANSWER_KEY), "example_id")
    context.note = summary(arrivals)
    return arrivals


def _judging_champion(
    context: StepContext, labelled: Rows, earlier: pl.DataFrame, arrived: pl.Series
) -> tuple[CalibratorVersion | None, bool]:
    """Return the champion, if it can score tonight's rows, and whether it is too stale to judge their labels."""
    experiment, calibrators = context.experiment, context.stored(tables.CALIBRATORS)
    champion = find_champion(context.warehouse, calibrators, missing_ok=True)
    if not (champion and champion.is_calibrated) or why_unusable(champion.inputs, first_example(context), experiment):
        return None, False
    return champion, (
        rejudged_share(champion, calibrators, labelled, earlier, experiment.recency) > MAX_REJUDGED_SHARE
        or why_stale(champion.inputs, experiment) is not None
        or has_unlearnt_system(labelled, traffic(context).frame.filter(is_among(arrived)), champion)
    )


@step(
    tables.DRIFT,
    [*TRAFFIC_TABLES, tables.EMBEDDINGS, tables.ARRIVALS],
    last_night=[tables.CALIBRATORS],
    checks=[
        checks.questions_steady,
        checks.scores_steady,
        checks.inputs_arrive,
        checks.system_unchanged,
        checks.accuracy_steady,
        checks.calibration_holds,
    ],
    keeps_history=True,
)
def build_drift(context: StepContext) -> pl.DataFrame:
    from calibrant.monitoring.drift import measure_drift  # SciPy's statistics take a second to import

    arrivals = context.read(tables.ARRIVALS)
    champion = find_champion(context.warehouse, context.stored(tables.CALIBRATORS), missing_ok=True)
    watched = champion.inputs.scores_and_features if champion else []
    false_alarm_rate = context.settings.nightly.false_alarm_rate
    earlier = context.stored(tables.DRIFT)
    return measure_drift(
        traffic(context), partial(load_vectors, context, "drift"), arrivals, earlier, false_alarm_rate, watched
    )


@step(
    tables.SERVED_ERROR,
    [*TRAFFIC_TABLES, tables.ARRIVALS],
    settings=lambda experiment: experiment.decisions.model_dump(include={"target_error", "target_by"}),
    checks=[checks.promise_kept],
    keeps_history=True,
)
def build_served_error(context: StepContext) -> pl.DataFrame:
    from calibrant.monitoring.arrivals import last_night  # SciPy
    from calibrant.monitoring.served_error import measure_served_error

    arrivals, earlier = context.read(tables.ARRIVALS), context.stored(tables.SERVED_ERROR)
    return measure_served_error(
        traffic(context).frame, arrivals, context.experiment.decisions, earlier, last_night(arrivals)
    )


def _neighbor_settings(experiment: Experiment) -> dict[str, Any]:
    return {"neighbors": experiment.project.settings.calibration.neighbors, **non_defaults(experiment.recency)}


def _find_reference(context: StepContext) -> str:
    """Share the labelled questions that may be neighbours, and return their fingerprint."""
    rows, recency = labelled_rows(context), context.experiment.recency
    context.note = timestamps_note(rows, recency)
    training = usable_rows(rows, context.read(tables.ARRIVALS).filter(HELD), recency).training
    reference = Reference.of(training, context.settings.calibration.neighbors)
    context.shared = cache(reference.indexed)  # called only if some row needs its neighbours
    return reference.fingerprint()


@step(
    tables.NEIGHBOR_FEATURES,
    [*ROW_TABLES, tables.ARRIVALS],
    settings=_neighbor_settings,
    checks=[checks.no_own_neighbor],
    by_example=_find_reference,
)
def build_neighbor_features(context: StepContext) -> pl.DataFrame:
    """This table is for users. The calibrator searches for neighbours again within each fold, or labels would leak."""
    examples = context.read(tables.EXAMPLES)
    answers = context.read(tables.ANSWERS)
    embeddings = context.read(tables.EMBEDDINGS)
    return describe_neighbors(Rows.from_tables(examples, answers, embeddings), context.shared())


def _calibrator_settings(experiment: Experiment) -> dict[str, Any]:
    return {
        **fit_settings(experiment),
        **serving_settings(experiment),
        **non_defaults(experiment.project.settings.nightly, "min_new_labels"),
        **non_defaults(experiment.project.settings.calibration, "store_text"),
    }


@step(
    tables.CALIBRATORS,
    [*ROW_TABLES, tables.ARRIVALS, tables.SERVED_ERROR],
    settings=_calibrator_settings,
    code_version=3,
    checks=[checks.has_champion, checks.champion_current, checks.none_held, checks.no_label_leak],
    keeps_history=True,
)
def build_calibrators(context: StepContext) -> pl.DataFrame:
    from calibrant.steps.promotion import Refit  # SciPy

    arrivals = context.read(tables.ARRIVALS)
    calibrators, context.note = Refit(context, arrivals).run()
    return calibrators
