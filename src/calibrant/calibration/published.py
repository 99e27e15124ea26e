"""The neighbour calibrator as published: a reference half, a fitting half, two candidates, a temperature."""

from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from calibrant._internal.hashing import uniform
from calibrant.calibration.baselines import fit_temperature
from calibrant.calibration.blending import Design
from calibrant.calibration.calibrator import CrossValidatedModel, ProbabilityModel
from calibrant.calibration.candidates import Candidate, Sample, fit
from calibrant.calibration.classifiers import Blend, Linear, Trees, losses, sigmoid
from calibrant.calibration.folds import Learnt, assign_folds, sample, unlearnt
from calibrant.calibration.neighbors import Reference, group_codes
from calibrant.calibration.rows import Rows
from calibrant.calibration.signals import NeighborList, PlainScore
from calibrant.config import Calibration
from calibrant.datasets.layout import SCORE_PREFIX

LOG_TEMPERATURES = (np.log(0.25), np.log(4))
MOST_ROWS = 10_000  # for the classifier. So that a baseline does not slow a large fit


def _l1_logistic(strength: float, sample: Sample) -> Linear:
    scaler = StandardScaler().fit(sample.features)
    # liblinear penalises the intercept too, unless it is scaled up.
    model = LogisticRegression(C=strength, l1_ratio=1, solver="liblinear", intercept_scaling=100, tol=1e-3)
    model.set_params(random_state=sample.seed).fit(scaler.transform(sample.features), sample.correct, sample.weights)
    weights = model.coef_[0] / scaler.scale_
    return Linear(weights=weights, intercept=model.intercept_[0] - weights @ scaler.mean_)


def _random_forest(sample: Sample) -> Trees:
    leaf = max(5, len(sample.correct) // 1000)
    jobs = -1 if len(sample.correct) > 1000 else 1  # threads cost more than small trees do
    forest = RandomForestClassifier(100, min_samples_leaf=leaf, n_jobs=jobs, random_state=sample.seed)
    return Trees.of_forest(forest.fit(sample.features, sample.correct, sample.weights))


CANDIDATES: dict[str, Candidate] = {
    **{f"l1_logistic(C={c})": partial(_l1_logistic, c) for c in (0.01, 0.03, 0.1, 0.3, 1)},
    "random_forest": _random_forest,
}


def fit_published(training: Rows, settings: Calibration, seed: int) -> CrossValidatedModel:
    is_reference = (uniform(training.frame["group_id"], "reference").rank("dense") % 2 == 1).to_numpy()
    reference = Reference.of(training.where(is_reference), settings.neighbors)
    is_fitted = ~is_reference & sample(training, 2 * MOST_ROWS)
    rows = training.where(is_fitted)
    names = [SCORE_PREFIX + method for method in training.methods]
    signals: list[PlainScore | NeighborList] = [
        *(PlainScore(name=name, median=float(np.nanmedian(training.number(name)))) for name in names),
        NeighborList(name="similar questions"),
    ]
    found, folds = reference.search(rows.vectors, group_codes(rows)), assign_folds(rows, settings.folds, seed)
    design = Design.of([Learnt(each, unlearnt(each.of(rows, found), folds)) for each in signals], rows, folds, seed)
    held_out = {name: design.cross_validate(candidate) for name, candidate in CANDIDATES.items()}
    cv_losses = {name: float(losses(logits, rows.correct).mean()) for name, logits in held_out.items()}
    best = min(cv_losses, key=cv_losses.__getitem__)
    temperature = fit_temperature(held_out[best], rows.correct, LOG_TEMPERATURES)
    blend = Blend(classifiers={best: fit(CANDIDATES[best], design.whole)}, weights={best: 1 / temperature}, intercept=0)
    predictor = ProbabilityModel.of(reference, list(signals), design.whole.features, blend, found.similarities[:, 0])
    # The other rows' labels reached no classifier, and a row is never its own neighbour.
    held = predictor.apply(training.where(~is_fitted))
    fitted = predictor.describe(sigmoid(held_out[best] / temperature), None, found.similarities[:, 0])
    order = np.argsort(np.concat([np.flatnonzero(~is_fitted), np.flatnonzero(is_fitted)]))
    return CrossValidatedModel(predictor, held.vstack(fitted)[order], cv_losses)
