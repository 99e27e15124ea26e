"""The adapter's step of the path: the confidence that the model states with it."""

import polars as pl

from calibrant.config import Task
from calibrant.doubt.methods import EXPECTED, METHODS, read_doubt
from calibrant.doubt.tables import DOUBT_SCORES
from calibrant.engines.protocol import Ask
from calibrant.scoring.batch import ADAPTED, Batch
from calibrant.scoring.path import PathStep
from calibrant.scoring.scores import to_score_rows
from calibrant.tables import ANSWER_KEY, GENERATIONS


def score_with(ask: Ask, answers: pl.DataFrame, task: Task) -> pl.DataFrame:
    """Return the rows of `doubt_scores` for answers that are joined with their examples."""
    results, calls = read_doubt(answers.drop_nulls("answer"), task, ask)
    scores = pl.concat(to_score_rows(results[method.name], method, answers, GENERATIONS.empty()) for method in METHODS)
    return scores.update(calls, on=ANSWER_KEY)


def _doubt_scores(batch: Batch) -> pl.DataFrame:
    ask = batch.models.ask(ADAPTED)
    if not ask or EXPECTED.name in batch.spec.selection.recorded:
        return DOUBT_SCORES.empty()
    return score_with(ask, batch.answers, batch.spec.dataset.task)


STEP = PathStep(DOUBT_SCORES, _doubt_scores)
