"""The steps that split long answers and records into claims, and give each claim its probability."""

from typing import Any

import polars as pl

from calibrant import tables
from calibrant.calibration.claim_predictions import predict_claims
from calibrant.calibration.rows import Rows
from calibrant.claims.signals import ClaimModels, read_claims
from calibrant.config import Model
from calibrant.scoring import by_claim
from calibrant.scoring.method import MethodInputs
from calibrant.steps.champion import share_champion
from calibrant.steps.checks import claims as checks
from calibrant.steps.checks.answers import probabilities_valid
from calibrant.steps.experiments import Experiment
from calibrant.steps.loading import has_claims, scores_of, selection
from calibrant.steps.recipes import claim_settings, judge_settings, non_defaults
from calibrant.steps.step import NO_ROWS, CalledModel, StepContext, step


def _signal_settings(experiment: Experiment) -> dict[str, Any]:
    return {
        **claim_settings(experiment),
        **judge_settings(experiment),
        **non_defaults(experiment.project.settings, "nli", "nli_precision", "multilingual_nli", "methods"),
        **non_defaults(experiment.dataset, "methods"),
    }


def _signal_models(experiment: Experiment) -> list[CalledModel]:
    models = (experiment.claims.splitter, experiment.claims.judge)
    return [experiment.project.settings.nli, *(model for model in models if isinstance(model, Model))]


def _claim_methods(context: StepContext) -> Any:
    if not has_claims(context):
        return NO_ROWS
    methods = selection(context)
    return [method.name for method in (*methods.from_columns, *methods.from_model) if method.name in by_claim.NAMES]


@step(
    tables.CLAIM_SIGNALS,
    settings=_signal_settings,
    code_version=2,
    checks=[checks.claims_read],
    calls=_signal_models,
    by_example=_claim_methods,
)
def build_claim_signals(
    context: StepContext, examples: pl.DataFrame, generations: pl.DataFrame, answers: pl.DataFrame
) -> pl.DataFrame:
    if (methods := _claim_methods(context)) is NO_ROWS:
        return tables.CLAIM_SIGNALS.empty()
    experiment, model_pool = context.experiment, context.model_pool
    inputs = MethodInputs(
        answers.drop_nulls("answer").join(examples, on="example_id"),
        generations,
        tables.LABEL_SCORES.empty(),
        model_pool.encoder(context.settings.encoder),
        model_pool.nli_model(),
    )
    return read_claims(inputs, methods, experiment.dataset, ClaimModels.from_pool(experiment.claims, model_pool))


def _share_champion_if_claims(context: StepContext) -> Any:
    return share_champion(context) if has_claims(context) else NO_ROWS


@step(tables.CLAIMS, code_version=3, checks=[probabilities_valid], by_example=_share_champion_if_claims)
def build_claims(
    context: StepContext,
    examples: pl.DataFrame,
    generations: pl.DataFrame,
    answers: pl.DataFrame,
    claim_signals: pl.DataFrame,
    scores: pl.LazyFrame,
    doubt_scores: pl.LazyFrame,
    embeddings: pl.DataFrame,
    calibrators: pl.LazyFrame,
) -> pl.DataFrame:
    own_scores = scores_of(context, examples["example_id"])
    rows = Rows.from_tables(examples, answers, embeddings, own_scores, generations, claim_signals)
    return predict_claims(context.shared, rows, claim_signals, are_new=False)
