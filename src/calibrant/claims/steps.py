"""The steps that split long answers and records into claims, and give each claim its probability."""

from typing import Any

import polars as pl

from calibrant import tables
from calibrant.answers.kinds import HAS_CLAIMS
from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.claims.finding import SPLITTING_PROMPT
from calibrant.claims.methods import NAMES
from calibrant.claims.predictions import predict_claims
from calibrant.claims.signals import CLAIM_JUDGE, CLAIM_RUBRIC, SPLITTER, read_claims
from calibrant.claims.stage import ClaimStage
from calibrant.claims.tables import CLAIM_SIGNALS, CLAIMS
from calibrant.scoring import grading
from calibrant.steps.champion import share_champion
from calibrant.steps.checks.answers import probabilities_valid
from calibrant.steps.checks.findings import Finding, list_reasons
from calibrant.steps.experiments import Experiment
from calibrant.steps.loading import ROW_TABLES, any_example, batch_of, due_rows, selection
from calibrant.steps.recipes import judge_settings, non_defaults
from calibrant.steps.step import NO_ROWS, CalledModel, StepContext, step


def claims_read(claim_signals: pl.LazyFrame) -> Finding:
    """Every claim could be split off, placed and judged."""
    has_problem = pl.col("reason").is_not_null() & (pl.col("field").is_null() | pl.col("correct").is_null())
    rows = claim_signals.filter(has_problem).select("reason").collect()
    return f"{rows.height:,} claims have a gap: {list_reasons(rows)}. See claims.reason." if rows.height else None


def fit_settings(experiment: Experiment) -> dict[str, Any]:
    """Return the setting `claims` where it is not the default, with each model described by what it is asked."""
    described = non_defaults(experiment.dataset.claims, "nli_samples")
    if splitter := experiment.roles.get(SPLITTER):
        described["splitter"] = [splitter.identity(), SPLITTING_PROMPT]
    if judge := experiment.roles.get(CLAIM_JUDGE):
        described["judge"] = [judge.identity(), grading.PROMPT, CLAIM_RUBRIC]
    return {"claims": described} if described else {}


def _signal_settings(experiment: Experiment) -> dict[str, Any]:
    return {
        **fit_settings(experiment),
        **judge_settings(experiment),
        **non_defaults(experiment.project.settings, "nli", "nli_precision", "multilingual_nli", "methods"),
        **non_defaults(experiment.dataset, "methods"),
    }


def _signal_models(experiment: Experiment) -> list[CalledModel]:
    models = [model for role, model in experiment.roles.items() if role in (SPLITTER, CLAIM_JUDGE)]
    return [experiment.project.settings.nli, *models]


def _has_claims(context: StepContext) -> bool:
    """Whether the examples are of a kind whose answers are split into claims."""
    return any_example(context, "claims", HAS_CLAIMS)


def _claim_methods(context: StepContext) -> Any:
    if not _has_claims(context):
        return NO_ROWS
    methods = selection(context)
    return [method.name for method in methods.computed if method.name in NAMES]


@step(
    CLAIM_SIGNALS,
    [tables.EXAMPLES, tables.GENERATIONS, tables.ANSWERS],
    settings=_signal_settings,
    code_version=2,
    checks=[claims_read],
    calls=_signal_models,
    by_example=_claim_methods,
)
def build_claim_signals(context: StepContext) -> pl.DataFrame:
    return read_claims(batch_of(context)) if _has_claims(context) else CLAIM_SIGNALS.empty()


def _share_champion_if_claims(context: StepContext) -> Any:
    return share_champion(context) if _has_claims(context) else NO_ROWS


@step(
    CLAIMS,
    [*ROW_TABLES, tables.CALIBRATORS],
    code_version=5,
    checks=[probabilities_valid],
    by_example=_share_champion_if_claims,
)
def build_claims(context: StepContext) -> pl.DataFrame:
    champion: CalibratorVersion | None = context.shared
    stages = champion.probability_model.stages if champion else []
    usual = next((stage.usual_fields for stage in stages if isinstance(stage, ClaimStage)), {})
    return predict_claims(champion, due_rows(context), context.read(CLAIM_SIGNALS), usual, are_new=False)
