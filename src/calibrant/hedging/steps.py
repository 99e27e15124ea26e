"""The steps of hedging (RALC): a lexicon of hedges, each answer's confidence as a Beta, and the reworded answers."""

from typing import Any

import polars as pl

from calibrant import tables
from calibrant.claims.tables import CLAIMS
from calibrant.datasets.sources import find_files
from calibrant.hedging import checks
from calibrant.hedging.hedger import Hedger
from calibrant.hedging.prompts import TEMPLATES
from calibrant.hedging.scaling import borrowed_scalings, platt_scaled, signal_betas
from calibrant.hedging.tables import BETAS, HEDGE_LEXICON, HEDGE_RATINGS, REWRITES
from calibrant.metrics.audit import HELD
from calibrant.steps.experiments import Experiment
from calibrant.steps.loading import batch_of
from calibrant.steps.recipes import file_hashes, non_defaults
from calibrant.steps.step import HEDGE, CalledModel, StepContext, step
from calibrant.tables import ANSWER_KEY
from calibrant.tables.listing import SCORE_TABLES

ALL_SCORES = [tables.SCORES, tables.TRAINED_SCORES, *SCORE_TABLES]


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
    HEDGE_RATINGS,
    settings=lambda experiment: _hedging_settings(experiment, "raters", "ratings", "lexicon", "sentences", "hedges"),
    checks=[checks.raters_agree_with_people],
    calls=_raters,
    job=HEDGE,
)
def build_hedge_ratings(context: StepContext) -> pl.DataFrame:
    return _hedger(context).rate_hedges()


@step(
    HEDGE_LEXICON,
    [HEDGE_RATINGS],
    settings=lambda experiment: _hedging_settings(experiment, "lexicon", "hedges"),
    checks=[checks.range_covered],
    job=HEDGE,
)
def build_hedge_lexicon(context: StepContext) -> pl.DataFrame:
    hedge_ratings = context.read(HEDGE_RATINGS)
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


@step(
    BETAS,
    [tables.EXAMPLES, tables.GENERATIONS, tables.ANSWERS, *ALL_SCORES, tables.ARRIVALS, tables.CONFIDENCES],
    settings=_beta_settings,
    checks=[checks.betas_present],
    calls=_beta_models,
    job=HEDGE,
)
def build_betas(context: StepContext) -> pl.DataFrame:
    examples = context.read(tables.EXAMPLES)
    answers = context.read(tables.ANSWERS)
    arrivals = context.read(tables.ARRIVALS)
    confidences = context.read(tables.CONFIDENCES)
    rows = answers.join(examples, on="example_id")
    inputs = batch_of(context).method_inputs
    all_scores = pl.concat(context.read(table) for table in ALL_SCORES)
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
    REWRITES,
    [tables.EXAMPLES, tables.ANSWERS, BETAS, HEDGE_LEXICON, CLAIMS],
    settings=_rewriting_settings,
    checks=[checks.editor_succeeds],
    calls=_raters_and_editor,
    job=HEDGE,
)
def build_rewrites(context: StepContext) -> pl.DataFrame:
    examples = context.read(tables.EXAMPLES)
    answers = context.read(tables.ANSWERS)
    betas = context.read(BETAS)
    hedge_lexicon = context.read(HEDGE_LEXICON)
    claims = context.read(CLAIMS)
    by_answer = claims.group_by("example_id").agg(claims=pl.struct("start", "end", "probability"))
    rows = answers.join(examples, on="example_id").join(by_answer, on="example_id", how="left")
    return _hedger(context).rewrite(rows, betas, hedge_lexicon, context.experiment.dataset.task)
