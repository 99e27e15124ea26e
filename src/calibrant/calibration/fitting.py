"""Our calibrator: every labelled row is both reference and training data, and the best candidates are blended."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from calibrant.calibration.blending import Design, weigh
from calibrant.calibration.calibrator import CrossValidatedModel, ProbabilityModel
from calibrant.calibration.candidates import choose_candidates, fit, fit_logistic
from calibrant.calibration.classifiers import Blend, Classifier, Floats, losses, sigmoid
from calibrant.calibration.folds import Folds, Learnt, out_of_fold
from calibrant.calibration.learning import learn_signals
from calibrant.calibration.neighbors import Reference
from calibrant.calibration.rows import Rows
from calibrant.calibration.signals import Neighborhoods

FEWEST_AUDITED = 30


def fit_blend(rows: Rows, folds: Folds, trained: Mapping[str, Learnt], seed: int) -> tuple[CrossValidatedModel, Design]:
    learnt = [*learn_signals(rows, folds), *trained.values()]
    design = Design.of(learnt, rows, folds, seed)
    candidates = choose_candidates(design.whole)
    held_out = {name: design.cross_validate(candidate) for name, candidate in candidates.items()}
    audited = rows.audited & (rows.audited.sum() >= FEWEST_AUDITED)
    # A fold's own labels do not weigh the candidates for it either.
    logits = np.empty(len(rows))
    for fold in np.unique(folds):
        logits[folds == fold] = weigh(held_out, design.whole, folds != fold, audited).of(held_out)[folds == fold]
    mix = weigh(held_out, design.whole, np.ones(len(rows), bool), audited)
    classifiers = {name: fit(candidates[name], design.whole) for name in mix.weights}
    blend = Blend(classifiers=classifiers, weights=mix.weights, intercept=mix.intercept)

    around, nested = next((each, nested) for each, nested in learnt if isinstance(each, Neighborhoods))
    nearest = out_of_fold(nested, folds)[:, -1]
    grader, partly = _fit_grades(design, rows)
    signals = [each.signal for each in learnt]
    predictor = ProbabilityModel.of(
        Reference.of(rows, max(around.sizes)), signals, design.whole.features, blend, nearest, grader
    )
    cv_losses = {
        name: float(np.average(losses(each, rows.correct), weights=rows.weights))
        for name, each in {**held_out, "blend": logits}.items()
    }
    return CrossValidatedModel(predictor, predictor.describe(sigmoid(logits), partly, nearest), cv_losses), design


def _fit_grades(design: Design, rows: Rows) -> tuple[Classifier | None, Floats | None]:
    """The chance that an answer which is not right is partly right; and that chance for each row, out of fold."""
    grade = pl.col("recorded_grade")
    graded = rows.frame.select(grade.is_in(["partly", "wrong"]).fill_null(False) & ~pl.col("correct")).to_series()
    used, partly = graded.to_numpy(), rows.frame["recorded_grade"].eq_missing("partly").to_numpy()
    if not (used & partly).any():
        return None, None
    whole = replace(design.whole, correct=partly)
    logits = replace(design, whole=whole).cross_validate(fit_logistic, used)
    return fit(fit_logistic, whole.where(used)), sigmoid(logits)
