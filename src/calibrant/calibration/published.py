"""Fit the nearest-neighbour calibrator by its published recipe.

Half of the training groups are the reference set. On the other half, L1 logistic regression and a random forest are
cross-validated, and the better one gets temperature scaling.
"""

from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from calibrant._internal.column_hashes import uniform
from calibrant.calibration.baselines import fit_temperature
from calibrant.calibration.blending import DesignMatrix
from calibrant.calibration.calibrator import CrossValidatedModel, ProbabilityModel
from calibrant.calibration.candidates import Candidate, TrainingSet, fit_candidate
from calibrant.calibration.classifiers import Blend, Linear, Trees, log_losses, sigmoid
from calibrant.calibration.folds import FittedSignal, assign_folds, same_for_all_folds, sample
from calibrant.calibration.neighbors import Reference, group_codes
from calibrant.calibration.rows import Rows
from calibrant.calibration.signals import NeighborList, PlainScore
from calibrant.config import Calibration
from calibrant.datasets.layout import SCORE_PREFIX

LOG_TEMPERATURE_BOUNDS = (np.log(0.25), np.log(4))
MAX_ROWS = 10_000  # roughly, for the classifier, so that this baseline does not slow down a large fit
FOREST_SIZE = 100  # trees


def _fit_l1_logistic(inverse_penalty: float, data: TrainingSet) -> Linear:
    scaler = StandardScaler().fit(data.features)
    model = LogisticRegression(
        C=inverse_penalty,
        l1_ratio=1,
        solver="liblinear",
        intercept_scaling=100,  # liblinear penalises the intercept too, which this makes negligible
        tol=1e-3,
        random_state=data.seed,
    )
    model.fit(scaler.transform(data.features), data.correct, data.weights)
    # Fold the standardisation into the weights, so that the saved classifier reads raw features.
    weights = model.coef_[0] / scaler.scale_
    return Linear(weights=weights, intercept=model.intercept_[0] - weights @ scaler.mean_)


def _fit_random_forest(data: TrainingSet) -> Trees:
    leaf_size = max(5, len(data.correct) // 1000)
    n_jobs = -1 if len(data.correct) > 1000 else 1  # for small trees, threads cost more than they save
    forest = RandomForestClassifier(FOREST_SIZE, min_samples_leaf=leaf_size, n_jobs=n_jobs, random_state=data.seed)
    return Trees.from_forest(forest.fit(data.features, data.correct, data.weights))


CANDIDATES: dict[str, Candidate] = {
    **{f"l1_logistic(C={c})": partial(_fit_l1_logistic, c) for c in (0.01, 0.03, 0.1, 0.3, 1)},
    "random_forest": _fit_random_forest,
}


def fit_published(training: Rows, settings: Calibration, seed: int) -> CrossValidatedModel:
    """Fit the published recipe, and return it with a held-out prediction for every training row."""
    group_rank = uniform(training.frame["group_id"], "reference").rank("dense")
    is_reference = (group_rank % 2 == 1).to_numpy()
    reference = Reference.of(training.where(is_reference), settings.neighbors).indexed()
    is_fitted = ~is_reference & sample(training, 2 * MAX_ROWS)
    rows = training.where(is_fitted)

    score_names = [SCORE_PREFIX + method for method in training.methods]
    signals: list[PlainScore | NeighborList] = [
        *(PlainScore(name=name, median=float(np.nanmedian(training.number(name)))) for name in score_names),
        NeighborList(name="similar questions"),
    ]
    neighbors = reference.search(rows.vectors, group_codes(rows))
    nearest_similarity = neighbors.similarities[:, 0]
    folds = assign_folds(rows, settings.folds, seed)
    fitted_signals = [FittedSignal(signal, same_for_all_folds(signal.of(rows, neighbors), folds)) for signal in signals]
    design = DesignMatrix.from_signals(fitted_signals, rows, folds, seed)

    candidate_logits = {name: design.cross_validate(candidate) for name, candidate in CANDIDATES.items()}
    cv_losses = {name: float(log_losses(logits, rows.correct).mean()) for name, logits in candidate_logits.items()}
    best = min(cv_losses, key=lambda name: cv_losses[name])
    temperature = fit_temperature(candidate_logits[best], rows.correct, LOG_TEMPERATURE_BOUNDS)
    classifier = fit_candidate(CANDIDATES[best], design.training_set)
    blend = Blend(classifiers={best: classifier}, weights={best: 1 / temperature}, intercept=0)
    model = ProbabilityModel.of(reference, list(signals), design.training_set.features, blend, nearest_similarity)

    # The fitted rows get their out-of-fold predictions. The final model can predict the others, because their labels
    # reached no classifier and a row is never its own neighbour.
    fitted_predictions = model.describe(sigmoid(candidate_logits[best] / temperature), None, nearest_similarity)
    other_predictions = model.apply(training.where(~is_fitted))
    original_order = np.argsort(np.concat([np.flatnonzero(~is_fitted), np.flatnonzero(is_fitted)]))
    return CrossValidatedModel(model, training, other_predictions.vstack(fitted_predictions)[original_order], cv_losses)
