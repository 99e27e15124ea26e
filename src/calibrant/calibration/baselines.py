"""Fit the confidence methods that learn from labels: `probe`, `apricot` and `p_true_scaled`.

They are cross-fitted on the calibrator's own folds, so that their scores on training rows do not leak labels to it.
"""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from sklearn.cluster import HDBSCAN
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from calibrant.calibration.classifiers import Floats, limits_for, log_losses, logit
from calibrant.calibration.folds import FittedSignal, Folds, cross_fit, sample
from calibrant.calibration.learning import fit_linear_probe
from calibrant.calibration.rows import Mask, Rows, as_matrix
from calibrant.calibration.signals import HiddenProbe, TemperatureScaledScore
from calibrant.calibration.terms import HashedTfidf
from calibrant.datasets.layout import SCORE_PREFIX

MAX_ROWS = 5000  # for the probe's network and APRICOT's clustering, whose time grows fastest with the rows
PROBE_LAYER_SIZES = (256, 128, 64)
PROBE_EPOCHS = 20
CLUSTER_DIMENSIONS = 16
MIN_CLUSTER_SIZE = 3
NO_CLUSTER = -1  # HDBSCAN's label for noise
LOG_TEMPERATURE_BOUNDS = (-3, 4)  # temperatures from 0.05 to 55


def fit_baselines(names: Sequence[str], rows: Rows, folds: Folds, seed: int) -> dict[str, FittedSignal]:
    """Fit the named methods, and skip any whose input these rows lack."""
    baselines = {}
    for name in names:
        if fitted := BASELINES[name](rows, folds, seed):
            baselines[name] = fitted
    return baselines


def fit_temperature(logits: Floats, correct: Mask, log_bounds: tuple[float, float] = LOG_TEMPERATURE_BOUNDS) -> float:
    """Return the temperature that minimises the log loss of `logits / temperature`."""

    def total_loss(log_temperature: float) -> float:
        return float(log_losses(logits / np.exp(log_temperature), correct).sum())

    return float(np.exp(minimize_scalar(total_loss, bounds=log_bounds).x))


def _fit_hidden_probe(rows: Rows, folds: Folds, seed: int) -> FittedSignal | None:
    """Fit an MLP that predicts correctness from the model's hidden state. Return None if some fold has no states."""
    has_state = rows.frame["hidden"].is_not_null().to_numpy()
    n_folds = folds.max() + 1
    if len(set(folds[has_state])) < n_folds:
        return None
    states = as_matrix(rows.frame["hidden"].drop_nulls())
    usable = has_state & sample(rows, MAX_ROWS)

    def fit(train: Mask) -> HiddenProbe:
        used = train & usable
        inputs = states[used[has_state]]
        scaler = StandardScaler().fit(inputs)
        network = MLPClassifier(PROBE_LAYER_SIZES, alpha=1, batch_size=min(64, len(inputs)), random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for _ in range(PROBE_EPOCHS):  # unlike `fit`, `partial_fit` copes with a fold that has one class
                network.partial_fit(scaler.transform(inputs), rows.correct[used], classes=[False, True])
        layers = list(zip(network.coefs_, network.intercepts_, strict=True))
        return HiddenProbe(name=f"{SCORE_PREFIX}probe", center=scaler.mean_, scale=scaler.scale_, layers=layers)

    def fit_predict(train: Mask, held_out: Mask) -> Floats:
        return fit(train).of(rows.where(held_out))[:, 0]

    nested = cross_fit(fit_predict, folds)
    return FittedSignal(fit(has_state), nested)


def _fit_apricot(rows: Rows, folds: Folds, _seed: int) -> FittedSignal:
    """Fit APRICOT, which predicts the accuracy of a question's cluster from its embedding and the answer's words."""
    clusters = _cluster_questions(rows)

    def cluster_accuracies(train: Mask) -> Floats:
        """Return each training row's target: its cluster's accuracy, or its own label if it is in no cluster."""
        correct = rows.correct[train]
        _, cluster_index = np.unique(clusters[train], return_inverse=True)
        accuracies = np.bincount(cluster_index, correct) / np.bincount(cluster_index)
        return np.where(clusters[train] == NO_CLUSTER, correct, accuracies[cluster_index])

    answers = HashedTfidf.fit_transform(rows, "answer", "words")
    return fit_linear_probe(rows, folds, f"{SCORE_PREFIX}apricot", answers, embedding=True, targets=cluster_accuracies)


def _cluster_questions(rows: Rows) -> NDArray[np.int64]:
    """Return each row's cluster, from HDBSCAN on the principal components of the question embeddings.

    Only a sample is clustered. Every other row joins the cluster of its nearest sampled row.
    """
    sampled = sample(rows, MAX_ROWS)
    with np.errstate(invalid="ignore"):  # the variance is 0 if all questions are alike
        pca = PCA(min(CLUSTER_DIMENSIONS, *rows.vectors.shape), svd_solver="full").fit(rows.vectors[sampled])
    points = pca.transform(rows.vectors)
    clusters = np.empty(len(rows), int)
    clusters[sampled] = HDBSCAN(min_cluster_size=MIN_CLUSTER_SIZE, copy=True).fit_predict(points[sampled])
    if not sampled.all():
        nearest = KNeighborsClassifier(n_neighbors=1).fit(points[sampled], clusters[sampled])
        clusters[~sampled] = nearest.predict(points[~sampled])
    return clusters


def _fit_scaled_p_true(rows: Rows, folds: Folds, _seed: int) -> FittedSignal | None:
    """Fit temperature scaling of the `p_true` score. Return None if no row has that score."""
    if "p_true" not in rows.methods:
        return None
    scores = rows.number(f"{SCORE_PREFIX}p_true")
    limits = limits_for(scores)
    logits = logit(scores, limits)

    def fit(train: Mask) -> TemperatureScaledScore:
        used = train & ~np.isnan(logits)
        temperature = fit_temperature(logits[used], rows.correct[used])
        return TemperatureScaledScore(
            name=f"{SCORE_PREFIX}p_true_scaled", method="p_true", temperature=temperature, limits=limits
        )

    def fit_predict(train: Mask, held_out: Mask) -> Floats:
        return fit(train).of(rows)[held_out, 0]

    nested = cross_fit(fit_predict, folds)
    return FittedSignal(fit(np.ones(len(rows), bool)), nested)


BASELINES: dict[str, Callable[[Rows, Folds, int], FittedSignal | None]] = {
    "probe": _fit_hidden_probe,
    "apricot": _fit_apricot,
    "p_true_scaled": _fit_scaled_p_true,
}
