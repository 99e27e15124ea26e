"""Keep labels that are no random sample from moving the level of the probabilities. They may still sharpen the ranking.

People give a thumbs up far more often than a thumbs down, or the reverse. A fit on those labels as they come would
learn that rows like them are right.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from calibrant._internal.column_hashes import uniform
from calibrant.calibration.classifiers import Floats
from calibrant.calibration.fitting import fit_blend
from calibrant.calibration.folds import assign_folds, sample
from calibrant.calibration.prior import rank_by_prior, shipped_prior
from calibrant.calibration.rows import Mask, Rows, why_not_fittable

MAX_PILOT_ROWS = 2000
MAX_Z = 2  # a smaller surplus of one label may be chance, and the final scaling takes it out

Predict = Callable[[Rows], Floats]


def without_surplus(training: Rows, champion: Predict | None, n_folds: int, seed: int) -> Rows:
    """Return the rows, less as many right or wrong ones among the chosen as there are too many.

    How many to expect is told by a pilot fit on the other labels or, if those are too few, by the champion.
    """
    is_chosen = training.chosen
    chosen, others = training.where(is_chosen), training.where(~is_chosen)
    has_pilot = not why_not_fittable(others)
    if not len(chosen) or not (has_pilot or champion):
        return training
    if chosen.correct.min() == chosen.correct.max():  # all of them are a surplus
        return others

    if champion and not has_pilot:
        expected, n_known = champion(chosen), np.inf
    else:
        pilot = others.where(sample(others, MAX_PILOT_ROWS))
        pilot = others if why_not_fittable(pilot) else pilot
        ranking = rank_by_prior(pilot, pilot.methods, shipped_prior("answers"))
        fit, _ = fit_blend(pilot, assign_folds(pilot, n_folds, seed), {}, seed, ranking)
        expected, n_known = fit.probability_model.apply(chosen)["probability"].to_numpy(), len(pilot)
    is_kept = ~is_chosen
    is_kept[is_chosen] = _thin(chosen, expected, n_known)
    return training.where(is_kept)


def _thin(chosen: Rows, expected: Floats, n_known: float) -> Mask:
    """Return which rows to keep so that they are right as often as expected.

    If right answers were labelled k times as readily as wrong ones, the two sums below have the ratio k.
    """
    correct = chosen.correct
    above, below = (1 - expected)[correct].sum(), expected[~correct].sum()
    variance = expected @ (1 - expected) * (1 + len(chosen) / n_known)
    if abs(above - below) <= MAX_Z * np.sqrt(variance):
        return np.ones(len(chosen), bool)
    draws = uniform(chosen.frame["example_id"] + "/" + chosen.frame["answer_index"].cast(pl.String), "level")
    is_in_surplus = correct == (above > below)
    return np.asarray(~is_in_surplus | (draws.to_numpy() < min(above, below) / max(above, below)))
