"""Limit the probability of a row with a flaw that logs hold too few of for a classifier to learn from."""

import numpy as np

from calibrant.calibration.calibrator import CrossValidatedModel
from calibrant.calibration.folds import Folds
from calibrant.calibration.rows import Mask, Rows
from calibrant.claims.rows import HAS_USUAL_FIELDS, NO_CONFLICT
from calibrant.claims.stage import Ceilings
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.grounding.conflicts import CONFLICTS

PRIOR_ROWS, PRIOR_RIGHT = 20, 0.2  # as if so many flawed rows had been seen, and this share of them were right
MAX_IN_CONFLICT = 0.45  # what conflicts with its evidence is never called more likely right than wrong
# The columns that are 0 in a flawed row, and the most that their ceilings may be.
FLAWS = {SCORE_PREFIX + name: MAX_IN_CONFLICT for name in CONFLICTS} | {
    NO_CONFLICT: MAX_IN_CONFLICT,
    HAS_USUAL_FIELDS: 1,
}


def with_ceilings(fit: CrossValidatedModel, rows: Rows, folds: Folds) -> CrossValidatedModel:
    """Limit the probability of the rows with each flaw to how often such rows are right, starting from a prior."""
    ceilings = {}
    probabilities = fit.out_of_fold["probability"].to_numpy().copy()
    for name in (name for name in FLAWS if name in rows.frame):
        is_flawed = rows.number(name) == 0
        ceilings[name] = min(_share_right(rows, is_flawed), FLAWS[name])
        for fold in np.unique(folds):
            held_out = is_flawed & (folds == fold)
            ceiling = min(_share_right(rows, is_flawed & ~held_out), FLAWS[name])
            probabilities[held_out] = probabilities[held_out].clip(max=ceiling)
    return fit._replace(
        probability_model=fit.probability_model.with_stage(Ceilings(ceilings=ceilings)),
        out_of_fold=fit.out_of_fold.with_columns(probability=probabilities),
    )


def _share_right(rows: Rows, used: Mask) -> float:
    weights = rows.weights[used]
    return float((weights @ rows.correct[used] + PRIOR_ROWS * PRIOR_RIGHT) / (weights.sum() + PRIOR_ROWS))
