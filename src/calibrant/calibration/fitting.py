"""Fit Calibrant's own calibrator, a blend of the best candidate classifiers.

Unlike in the published recipe, every labelled row serves both as a reference question and as training data.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.stats import rankdata

from calibrant.calibration.blending import DesignMatrix, stack
from calibrant.calibration.calibrator import CrossValidatedModel, ProbabilityModel
from calibrant.calibration.candidates import PRIOR, choose_candidates, fit_candidate, fit_logistic
from calibrant.calibration.classifiers import Blend, Classifier, Floats, Linear, sigmoid
from calibrant.calibration.folds import FittedSignal, Folds, out_of_fold, same_for_all_folds
from calibrant.calibration.learning import fit_scores_by_label, fit_signals, neighborhood_sizes
from calibrant.calibration.neighbors import Reference
from calibrant.calibration.prior import Ranking
from calibrant.calibration.rows import MIN_LABELS, Mask, Rows
from calibrant.calibration.signals import NEAREST_SIMILARITY, Neighborhoods
from calibrant.calibration.systems import current_systems, fit_scalings

LEAK_AUROC = 0.98
MIN_ROWS_FOR_LEAK = 15  # of each label


def fit_blend(
    rows: Rows, folds: Folds, trained: Mapping[str, FittedSignal], seed: int, ranking: Ranking
) -> tuple[CrossValidatedModel, DesignMatrix]:
    """Fit the signals, the candidates and their blend. Return the model, and its design matrix for ablations.

    `trained` has the trained confidence methods, which join the other signals. The fit starts from the `ranking`.
    """
    reference = Reference.of(rows, max(neighborhood_sizes(rows))).indexed()
    ranked = [FittedSignal(score, same_for_all_folds(score.of(rows), folds)) for score in ranking.scores]
    by_label = fit_scores_by_label(rows, folds, ranking)
    fitted_signals = [*fit_signals(rows, folds, reference), *by_label, *trained.values(), *ranked]
    design = DesignMatrix.from_signals(fitted_signals, rows, folds, seed, ranking)
    data = design.training_set
    blend, blend_logits, cv_losses = stack(design, choose_candidates(data), scaling_rows(rows))
    system_scalings, blend_logits = fit_scalings(blend_logits, rows, folds)
    grader, partly_right = _fit_grader(design, rows)
    neighbor_columns = next(nested for signal, nested in fitted_signals if isinstance(signal, Neighborhoods))
    nearest_similarity = out_of_fold(neighbor_columns, folds)[:, NEAREST_SIMILARITY]
    signals = [fitted.signal for fitted in fitted_signals]
    model = ProbabilityModel.of(reference, signals, data.features, blend, nearest_similarity, grader)
    model = model.model_copy(update={"systems": current_systems(rows.frame), "system_scalings": system_scalings})

    predictions = model.describe(sigmoid(blend_logits), partly_right, nearest_similarity)
    return CrossValidatedModel(model, rows, predictions, cv_losses, _suspect_signals(design)), design


def rank_without_labels(traffic: Rows, ranking: Ranking) -> CrossValidatedModel:
    """Return a model that orders rows as the prior does, and gives them no probabilities."""
    no_rows = traffic.where(np.zeros(len(traffic), bool))
    weighted = [score for score, weight in zip(ranking.scores, ranking.weights, strict=True) if weight]
    classifier = Linear(weights=ranking.weights[ranking.weights > 0], intercept=ranking.intercept)
    no_limit = np.full(len(weighted), np.inf)
    model = ProbabilityModel(
        reference=Reference.of(no_rows, 0),
        signals=[*weighted],
        typical=np.zeros(len(weighted)),
        bounds=(-no_limit, no_limit),
        blend=Blend(classifiers={PRIOR: classifier}, weights={PRIOR: 1}, intercept=0),
        grader=None,
        familiar_from=0,
        systems=current_systems(traffic.frame),
        is_calibrated=False,
    )
    return CrossValidatedModel(model, no_rows, model.apply(no_rows), {})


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
