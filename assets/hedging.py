"""RALC: the lexicon, each answer's confidence as a distribution, and its wording."""

import polars as pl

from calibrant import tables
from calibrant.assets.table_asset import Step, table_asset
from calibrant.steps.hedging import Wording


def _wording(step: Step) -> Wording:
    return Wording(step.experiment.project, step.model_pool)


@table_asset(tables.HEDGE_RATINGS, group="hedging")
def hedge_ratings(step: Step) -> pl.DataFrame:
    return _wording(step).rate_hedges()


@table_asset(tables.HEDGE_LEXICON, group="hedging")
def hedge_lexicon(step: Step, hedge_ratings: pl.DataFrame) -> pl.DataFrame:
    lexicon, step.note = _wording(step).fit_lexicon(hedge_ratings)
    return lexicon


@table_asset(tables.BETAS, group="hedging")
def betas(step: Step, **inputs: pl.DataFrame) -> pl.DataFrame:
    return _wording(step).measure(step.experiment, inputs)


@table_asset(tables.REWRITES, group="hedging")
def rewrites(
    step: Step, examples: pl.DataFrame, answers: pl.DataFrame, betas: pl.DataFrame, hedge_lexicon: pl.DataFrame
) -> pl.DataFrame:
    task = step.experiment.dataset.task
    return _wording(step).rewrite(answers.join(examples, on="example_id"), betas, hedge_lexicon, task)
