"""Fit Calibrant's own calibrator, a blend of the best candidate classifiers.

Unlike in the published recipe, every labelled row serves both as a reference question and as training data.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.stats import rankdata

from calibrant.calibration.blending import DesignMatrix, cross_validate_blend, fit_blend_weights
from calibrant.calibration.calibrator import CrossValidatedModel, ProbabilityModel
from calibrant.calibration.candidates import (
    choose_baselines,
    choose_candidates,
    fit_candidate,
    fit_logistic,
)
from calibrant.calibration.classifiers import Blend, Classifier, Floats, log_losses, sigmoid
from calibrant.calibration.folds import FittedSignal, Folds, out_of_fold
from calibrant.calibration.learning import fit_signals, neighborhood_sizes
from calibrant.calibration.neighbors import Reference
from calibrant.calibration.rows import MIN_LABELS, Mask, Rows
from calibrant.calibration.signals import NEAREST_SIMILARITY, Neighborhoods
from calibrant.calibration.systems import current_systems, fit_scalings

LEAK_AUROC = 0.98
MIN_ROWS_FOR_LEAK = 15  # of each label


def fit_blend(
    rows: Rows, folds: Folds, trained: Mapping[str, FittedSignal], seed: int
) -> tuple[CrossValidatedModel, DesignMatrix]:
    """Fit the signals, the candidates and their blend. Return the model, and its design matrix for ablations.

    `trained` has the trained confidence methods, which join the other signals.
    """
    reference = Reference.of(rows, max(neighborhood_sizes(rows))).indexed()
    fitted_signals = [*fit_signals(rows, folds, reference), *trained.values()]
    design = DesignMatrix.from_signals(fitted_signals, rows, folds, seed)
    data = design.training_set
    candidates = choose_candidates(data)
    baselines = choose_baselines(data)
    logits = {name: design.cross_validate(candidate) for name, candidate in (candidates | baselines).items()}
    audited = scaling_rows(rows)

    def mean_loss(out_of_fold_logits: Floats) -> float:
        return float(np.average(log_losses(out_of_fold_logits, rows.correct), weights=data.weights))

    # The blend serves only if it beats every simple baseline out of fold. Otherwise the best of those does.
    choices = [{name: logits[name] for name in names} for names in (candidates, *([name] for name in baselines))]
    blended = [cross_validate_blend(choice, data, folds, audited) for choice in choices]
    best = int(np.argmin([mean_loss(choice_logits) for choice_logits in blended]))
    candidate_logits, blend_logits = choices[best], blended[best]
    cv_losses = {name: mean_loss(values) for name, values in {**logits, "blend": blended[0]}.items()}
    system_scalings, blend_logits = fit_scalings(blend_logits, rows, folds)

    # The model that is saved is fitted on all rows.
    final = fit_blend_weights(candidate_logits, data, np.ones(len(rows), bool), audited)
    classifiers = {name: fit_candidate((candidates | baselines)[name], data) for name in final.weights}
    blend = Blend(classifiers=classifiers, weights=final.weights, intercept=final.intercept)
    grader, partly_right = _fit_grader(design, rows)
    neighbor_columns = next(nested for signal, nested in fitted_signals if isinstance(signal, Neighborhoods))
    nearest_similarity = out_of_fold(neighbor_columns, folds)[:, NEAREST_SIMILARITY]
    signals = [fitted.signal for fitted in fitted_signals]
    model = ProbabilityModel.of(reference, signals, data.features, blend, nearest_similarity, grader)
    model = model.model_copy(update={"systems": current_systems(rows.frame), "system_scalings": system_scalings})

    predictions = model.describe(sigmoid(blend_logits), partly_right, nearest_similarity)
    return CrossValidatedModel(model, rows, predictions, cv_losses, _suspect_signals(design)), design


def scaling_rows(rows: Rows) -> Mask:
    """Return the rows that set the probabilities' scale and level, or none if too few stand out as a random sample.

    They are the audited ones or, failing that, all but those that are known to have been chosen.
    """
    for is_random in (rows.audited, ~rows.chosen):
        if is_random.sum() >= MIN_LABELS:
            return is_random
    return np.zeros(len(rows), bool)


def _suspect_signals(design: DesignMatrix) -> list[str]:
    """Return the signals that separate right from wrong so well that they probably contain the label."""
    data = design.training_set
    right, wrong = data.correct.sum(), (~data.correct).sum()
    if min(right, wrong) < MIN_ROWS_FOR_LEAK:
        return []
    aurocs = (rankdata(data.features, axis=0)[data.correct].mean(axis=0) - (right + 1) / 2) / wrong
    is_suspect = np.maximum(aurocs, 1 - aurocs) >= LEAK_AUROC
    return list(dict.fromkeys(name for name, suspect in zip(design.column_signals, is_suspect, strict=True) if suspect))


def _fit_grader(design: DesignMatrix, rows: Rows) -> tuple[Classifier | None, Floats | None]:
    """Fit a classifier for whether an answer that is not right is partly right, as opposed to wrong.

    Return it with each row's out-of-fold probability of that, or two Nones if no row is graded as partly right.
    """
    is_graded_mistake = pl.col("recorded_grade").is_in(["partly", "wrong"]).fill_null(False) & ~pl.col("correct")
    used = rows.frame.select(is_graded_mistake).to_series().to_numpy()
    is_partly_right = rows.frame["recorded_grade"].eq_missing("partly").to_numpy()
    if not (used & is_partly_right).any():
        return None, None
    data = replace(design.training_set, correct=is_partly_right)
    logits = replace(design, training_set=data).cross_validate(fit_logistic, used)
    return fit_candidate(fit_logistic, data.where(used)), sigmoid(logits)
