"""The steps that apply the champion to the experiment's own rows, and show what was measured when it was fitted."""

from datetime import UTC, datetime

import polars as pl

from calibrant import tables
from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.champion import find_champion
from calibrant.calibration.confidences import compute_confidences, first_probabilities, trained_results
from calibrant.calibration.rows import Rows
from calibrant.scoring.registry import find_methods
from calibrant.scoring.scores import to_score_rows
from calibrant.steps.calibrator_inputs import opinion_savings, savings
from calibrant.steps.checks import calibration as checks
from calibrant.steps.checks.answers import probabilities_valid
from calibrant.steps.fit_settings import why_unusable
from calibrant.steps.loading import first_example, of_examples, scores_of
from calibrant.steps.step import StepContext, step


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
    if champion.inputs.adapter:  # `doubt_scores` is not stored in parts, so no memo follows its rows
        return f"{folder} {context.warehouse.fingerprint(tables.DOUBT_SCORES, context.experiment.name)}"
    return folder


def _find_champion_with_trained_methods(context: StepContext) -> str | None:
    folder = share_champion(context)
    return folder if folder and context.shared.trained else None


@step(tables.TRAINED_SCORES, checks=[probabilities_valid], by_example=_find_champion_with_trained_methods)
def build_trained_scores(
    context: StepContext,
    examples: pl.DataFrame,
    generations: pl.DataFrame,
    answers: pl.DataFrame,
    scores: pl.LazyFrame,
    doubt_scores: pl.LazyFrame,
    embeddings: pl.DataFrame,
    calibrators: pl.LazyFrame,
) -> pl.DataFrame:
    champion: CalibratorVersion | None = context.shared
    if not (champion and champion.trained):
        return tables.TRAINED_SCORES.empty()
    own_scores = scores_of(context, examples["example_id"])
    rows = Rows.from_tables(examples, answers, embeddings, own_scores, generations)
    answers_with_examples = answers.join(examples, on="example_id")
    return pl.concat(
        to_score_rows(trained_results(champion, rows, method.name), method, answers_with_examples, generations)
        for method in find_methods(champion.trained)
        if method.name in champion.trained
    )


@step(tables.CONFIDENCES, code_version=2, checks=[probabilities_valid], by_example=share_champion)
def build_confidences(
    context: StepContext,
    examples: pl.DataFrame,
    generations: pl.DataFrame,
    answers: pl.DataFrame,
    scores: pl.LazyFrame,
    doubt_scores: pl.LazyFrame,
    embeddings: pl.DataFrame,
    claim_signals: pl.DataFrame,
    opinions: pl.DataFrame,
    calibrators: pl.LazyFrame,
    arrivals: pl.LazyFrame,
) -> pl.DataFrame:
    champion: CalibratorVersion | None = context.shared
    if not champion:
        return tables.CONFIDENCES.empty()
    ids = examples["example_id"]
    own_scores = scores_of(context, ids)
    rows = Rows.from_tables(examples, answers, embeddings, own_scores, generations, claim_signals, opinions)
    firsts = first_probabilities(of_examples(arrivals, ids), of_examples(context.scan(tables.CONFIDENCES), ids))
    return compute_confidences(champion, rows, examples, answers, firsts)


@step(tables.THRESHOLDS, checks=[checks.target_certified], keeps_history=True)
def build_thresholds(context: StepContext, calibrators: pl.DataFrame) -> pl.DataFrame:
    earlier = context.stored(tables.THRESHOLDS)
    champion = find_champion(context.warehouse, calibrators)
    if not champion:
        return earlier
    certificates = champion.certificates_in_force
    filters = champion.of_claims.certificates_in_force if champion.of_claims else []
    rows = [
        {**dict(each), "version": champion.version, "in_use": each.target_error == certificates[0].target_error}
        for each in (*certificates, *filters)
    ]
    if rows and rows[0]["threshold"] is None:
        rows[0]["lost_at"] = _time_of_loss(earlier.filter("in_use", pl.col("slice").is_null()), champion.version)
    return earlier.remove(version=champion.version).vstack(pl.DataFrame(rows, tables.THRESHOLDS.schema))


def _time_of_loss(earlier: pl.DataFrame, version: int) -> datetime | None:
    """Return now if the last champion, or this one, had a threshold until now, and otherwise any earlier time."""
    last = earlier.filter(pl.col("version") <= version).sort("version").tail(1)
    if last["threshold"].count():
        return datetime.now(UTC)
    return last["lost_at"][0] if last.height else None


@step(tables.ABLATIONS, checks=[checks.calls_pay_off])
def build_ablations(
    context: StepContext, generations: pl.LazyFrame, opinions: pl.LazyFrame, calibrators: pl.DataFrame
) -> pl.DataFrame:
    champion = find_champion(context.warehouse, calibrators)
    if not champion:
        return tables.ABLATIONS.empty()
    rows = [{**dict(ablation), "version": champion.version} for ablation in champion.ablations]
    ablations = pl.DataFrame(rows, tables.ABLATIONS.schema).update(savings(generations), on="left_out")
    return ablations.update(opinion_savings(opinions), on="left_out")
