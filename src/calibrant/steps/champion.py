"""The steps that apply the champion to the experiment's own rows, and show what was measured when it was fitted."""

from datetime import UTC, datetime

import polars as pl

from calibrant import tables
from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.champion import find_champion
from calibrant.calibration.confidences import compute_confidences, first_probabilities, trained_results
from calibrant.scoring.path import path_steps
from calibrant.scoring.registry import find_methods
from calibrant.scoring.scores import to_score_rows
from calibrant.steps.checks import calibration as checks
from calibrant.steps.checks.answers import probabilities_valid
from calibrant.steps.fit_settings import why_unusable
from calibrant.steps.loading import ROW_TABLES, due_rows, first_example, of_examples, read_examples
from calibrant.steps.step import NO_ROWS, StepContext, step
from calibrant.tables.listing import SCORE_TABLES

SAVINGS = [(each.table, each.savings) for each in path_steps().values() if each.savings]


def share_champion(context: StepContext) -> str | None:
    """Share the champion, and return its folder, whose content never changes, with the state of its adapter's scores.

    If it cannot be applied to today's rows, there is none, and the step's note says why.
    """
    calibrators = context.stored(tables.CALIBRATORS)
    champion = find_champion(context.warehouse, calibrators)
    if champion and (problem := why_unusable(champion.inputs, first_example(context), context.experiment)):
        context.note = f"There are no confidences: {problem} Restore that, or add labels."
        champion = None
    context.shared = champion
    if not champion:
        return None
    folder: str = calibrators.filter(status="champion")["path"][0]
    # An adapter's scores are not stored in parts, so no memo follows their rows.
    adapted = SCORE_TABLES if champion.inputs.adapter else []
    return " ".join(
        [folder, *(context.warehouse.fingerprint(table, context.experiment.name) or "" for table in adapted)]
    )


def _find_champion_with_trained_methods(context: StepContext) -> object:
    folder = share_champion(context)
    return folder if folder and context.shared.trained else NO_ROWS


@step(
    tables.TRAINED_SCORES,
    [*ROW_TABLES, tables.CALIBRATORS],
    checks=[probabilities_valid],
    by_example=_find_champion_with_trained_methods,
)
def build_trained_scores(context: StepContext) -> pl.DataFrame:
    champion: CalibratorVersion | None = context.shared
    if not (champion and champion.trained):
        return tables.TRAINED_SCORES.empty()
    examples = context.read(tables.EXAMPLES)
    generations = context.read(tables.GENERATIONS)
    answers = context.read(tables.ANSWERS)
    rows, answers_with_examples = due_rows(context), answers.join(examples, on="example_id")
    return pl.concat(
        to_score_rows(trained_results(champion, rows, method.name), method, answers_with_examples, generations)
        for method in find_methods(champion.trained)
        if method.name in champion.trained
    )


@step(
    tables.CONFIDENCES,
    [*ROW_TABLES, tables.CALIBRATORS, tables.ARRIVALS],
    code_version=4,
    checks=[probabilities_valid],
    by_example=share_champion,
)
def build_confidences(context: StepContext) -> pl.DataFrame:
    champion: CalibratorVersion | None = context.shared
    if not champion:
        return tables.CONFIDENCES.empty()
    examples = context.read(tables.EXAMPLES)
    answers = context.read(tables.ANSWERS)
    arrivals = context.read(tables.ARRIVALS).lazy()
    ids = examples["example_id"]
    firsts = first_probabilities(of_examples(arrivals, ids), read_examples(context, tables.CONFIDENCES, ids))
    return compute_confidences(champion, due_rows(context), examples, answers, firsts)


@step(
    tables.THRESHOLDS,
    [tables.CALIBRATORS, tables.SERVED_ERROR],
    checks=[checks.target_certified, checks.promise_watched],
    keeps_history=True,
)
def build_thresholds(context: StepContext) -> pl.DataFrame:
    calibrators = context.read(tables.CALIBRATORS)
    earlier = context.stored(tables.THRESHOLDS)
    champion = find_champion(context.warehouse, calibrators)
    if not champion:
        return earlier
    certificates = champion.certificates_in_force
    filters = [each for part in champion.parts.values() for each in part.certificates_in_force]
    rows = [
        {**dict(each), "version": champion.version, "in_use": each.target_error == certificates[0].target_error}
        for each in (*certificates, *filters)
    ]
    if rows and rows[0]["threshold"] is None:
        rows[0]["lost_at"] = _time_of_loss(earlier.filter("in_use", pl.col("slice").is_null()), champion.version)
    if not champion.decisions.target_by:
        for row in (row for row in rows if row["target_by"]):  # a slice that breaks the target rings once
            row["lost_at"] = max(
                earlier.filter(slice=row["slice"], version=_last_version(earlier, champion.version))[
                    "lost_at"
                ].drop_nulls(),
                default=datetime.now(UTC),
            )
    return earlier.remove(version=champion.version).vstack(pl.DataFrame(rows, tables.THRESHOLDS.schema))


def _last_version(earlier: pl.DataFrame, version: int) -> int:
    return max(earlier.filter(pl.col("version") <= version)["version"], default=0)


def _time_of_loss(earlier: pl.DataFrame, version: int) -> datetime | None:
    """Return now if the last champion, or this one, had a threshold until now, and otherwise any earlier time."""
    last = earlier.filter(pl.col("version") <= version).sort("version").tail(1)
    if last["threshold"].count():
        return datetime.now(UTC)
    return last["lost_at"][0] if last.height else None


@step(tables.ABLATIONS, [*(table for table, _ in SAVINGS), tables.CALIBRATORS], checks=[checks.calls_pay_off])
def build_ablations(context: StepContext) -> pl.DataFrame:
    calibrators = context.read(tables.CALIBRATORS)
    champion = find_champion(context.warehouse, calibrators)
    if not champion:
        return tables.ABLATIONS.empty()
    rows = [{**dict(ablation), "version": champion.version} for ablation in champion.ablations]
    ablations = pl.DataFrame(rows, tables.ABLATIONS.schema)
    for table, savings in SAVINGS:
        ablations = ablations.update(savings(context.scan(table)), on="left_out")
    return ablations
