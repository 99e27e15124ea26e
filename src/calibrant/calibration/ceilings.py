"""Limit the probability of a row with a flaw that logs hold too few of for a classifier to learn from."""

from collections.abc import Mapping

import numpy as np

from calibrant.calibration.calibrator import CrossValidatedModel
from calibrant.calibration.folds import Folds
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.stages import Ceilings

PRIOR_ROWS, PRIOR_RIGHT = 20, 0.2  # as if so many flawed rows had been seen, and this share of them were right


def with_ceilings(
    fit: CrossValidatedModel, rows: Rows, folds: Folds, flaws: Mapping[str, float]
) -> CrossValidatedModel:
    """Limit the probability of the rows with each flaw to how often such rows are right, starting from a prior.

    `flaws` has the columns that are 0 in a flawed row, and the most that their ceilings may be.
    """
    ceilings = {}
    probabilities = fit.out_of_fold["probability"].to_numpy().copy()
    for name in (name for name in flaws if name in rows.frame):
        is_flawed = rows.number(name) == 0
        ceilings[name] = min(_share_right(rows, is_flawed), flaws[name])
        for fold in np.unique(folds):
            held_out = is_flawed & (folds == fold)
            ceiling = min(_share_right(rows, is_flawed & ~held_out), flaws[name])
            probabilities[held_out] = probabilities[held_out].clip(max=ceiling)
    return fit._replace(
        probability_model=fit.probability_model.with_stage(Ceilings(ceilings=ceilings)),
        out_of_fold=fit.out_of_fold.with_columns(probability=probabilities),
    )


def _share_right(rows: Rows, used: Mask) -> float:
    weights = rows.weights[used]
    return float((weights @ rows.correct[used] + PRIOR_ROWS * PRIOR_RIGHT) / (weights.sum() + PRIOR_ROWS))
