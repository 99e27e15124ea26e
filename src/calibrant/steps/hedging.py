"""The steps of hedging (RALC): a lexicon of hedges, each answer's confidence as a Beta, and the reworded answers."""

from typing import Any

import polars as pl

from calibrant import tables
from calibrant.calibration.rows import HELD
from calibrant.datasets.sources import find_files
from calibrant.hedging.prompts import TEMPLATES
from calibrant.scoring.method import MethodInputs
from calibrant.steps.betas import borrowed_scalings, platt_scaled, signal_betas
from calibrant.steps.checks import hedging as checks
from calibrant.steps.experiments import Experiment
from calibrant.steps.hedger import Hedger
from calibrant.steps.recipes import file_hashes, non_defaults
from calibrant.steps.step import HEDGE, CalledModel, StepContext, step
from calibrant.tables import ANSWER_KEY


def _hedging_settings(experiment: Experiment, *names: str) -> dict[str, Any]:
    """Return the named keys of `hedging`, with models and files described by their content and not their names."""
    settings, hedging = experiment.project.settings, experiment.project.settings.hedging
    chosen = non_defaults(hedging, *names)
    if "raters" in chosen:
        chosen["raters"] = [settings.resolve_model(rater).identity() for rater in hedging.raters]
    if "editor" in chosen and hedging.editor:
        chosen["editor"] = [settings.resolve_model(hedging.editor).identity()]
    if "raters" in chosen or "editor" in chosen:
        chosen["prompts"] = TEMPLATES
    if "hedges" in chosen:
        chosen["files"] = file_hashes(find_files(experiment.project.root, chosen["hedges"]))
    return chosen


def _raters(experiment: Experiment) -> list[CalledModel]:
    settings = experiment.project.settings
    return [settings.resolve_model(rater) for rater in settings.hedging.raters]


def _hedger(context: StepContext) -> Hedger:
    return Hedger(context.experiment.project, context.model_pool)


@step(
    tables.HEDGE_RATINGS,
    settings=lambda experiment: _hedging_settings(experiment, "raters", "ratings", "lexicon", "sentences", "hedges"),
    checks=[checks.raters_agree_with_people],
    calls=_raters,
    job=HEDGE,
)
def build_hedge_ratings(context: StepContext) -> pl.DataFrame:
    return _hedger(context).rate_hedges()


@step(
    tables.HEDGE_LEXICON,
    settings=lambda experiment: _hedging_settings(experiment, "lexicon", "hedges"),
    checks=[checks.range_covered],
    job=HEDGE,
)
def build_hedge_lexicon(context: StepContext, hedge_ratings: pl.DataFrame) -> pl.DataFrame:
    lexicon, context.note = _hedger(context).fit_lexicon(hedge_ratings)
    return lexicon


def _beta_settings(experiment: Experiment) -> dict[str, Any]:
    chosen = _hedging_settings(experiment, "signal", "compare", "platt", "raters", "ratings")
    if experiment.dataset.platt_from:
        chosen |= {"platt_from": experiment.dataset.platt_from, "borrowed": borrowed_scalings(experiment)}
    return chosen


def _beta_models(experiment: Experiment) -> list[CalledModel]:
    settings = experiment.project.settings
    signals = {settings.hedging.signal, *settings.hedging.compare}
    models = _raters(experiment) if "linguistic" in signals else []
    if signals & {"semantic", "token"}:
        models += [settings.encoder, settings.nli]
    return models


@step(tables.BETAS, settings=_beta_settings, checks=[checks.betas_present], calls=_beta_models, job=HEDGE)
def build_betas(
    context: StepContext,
    examples: pl.DataFrame,
    generations: pl.DataFrame,
    answers: pl.DataFrame,
    scores: pl.DataFrame,
    trained_scores: pl.DataFrame,
    doubt_scores: pl.DataFrame,
    arrivals: pl.DataFrame,
    confidences: pl.DataFrame,
) -> pl.DataFrame:
    rows = answers.join(examples, on="example_id")
    inputs = MethodInputs(
        rows.drop_nulls("answer").sort(ANSWER_KEY),
        generations,
        tables.LABEL_SCORES.empty(),
        context.model_pool.encoder(context.settings.encoder),
        context.model_pool.nli_model(),
    )
    all_scores = pl.concat([scores, trained_scores, doubt_scores])
    by_signal = signal_betas(context.experiment, inputs, all_scores, confidences, _hedger(context).raters())
    held = arrivals.filter(HELD)
    return pl.concat(
        platt_scaled(context.experiment, signal, rows.drop("reason").join(betas, on=ANSWER_KEY, how="left"), held)
        for signal, betas in by_signal.items()
    )


def _rewriting_settings(experiment: Experiment) -> dict[str, Any]:
    names = ("signal", "raters", "ratings", "editor", "strategies", "tolerance", "attempts", "people_only")
    chosen = _hedging_settings(experiment, *names)
    wording = non_defaults(experiment.dataset.task, "prompt", "instruction", "examples")
    if wording and "hedged_qa" in experiment.project.settings.hedging.chosen_strategies:
        chosen["task"] = wording
    return chosen


def _raters_and_editor(experiment: Experiment) -> list[CalledModel]:
    settings = experiment.project.settings
    models = _raters(experiment)
    if settings.hedging.editor:
        models.append(settings.resolve_model(settings.hedging.editor))
    return models


@step(
    tables.REWRITES, settings=_rewriting_settings, checks=[checks.editor_succeeds], calls=_raters_and_editor, job=HEDGE
)
def build_rewrites(
    context: StepContext,
    examples: pl.DataFrame,
    answers: pl.DataFrame,
    betas: pl.DataFrame,
    hedge_lexicon: pl.DataFrame,
    claims: pl.DataFrame,
) -> pl.DataFrame:
    by_answer = claims.group_by("example_id").agg(claims=pl.struct("start", "end", "probability"))
    rows = answers.join(examples, on="example_id").join(by_answer, on="example_id", how="left")
    return _hedger(context).rewrite(rows, betas, hedge_lexicon, context.experiment.dataset.task)
