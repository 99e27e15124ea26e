"""The trained confidence methods. They use the calibrator's folds, so that their scores do not mislead it."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.cluster import HDBSCAN
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from calibrant.calibration.classifiers import Floats, logit, losses
from calibrant.calibration.folds import Folds, Learnt, cross_fit, sample
from calibrant.calibration.learning import learn_probe
from calibrant.calibration.rows import Mask, Rows, as_matrix
from calibrant.calibration.signals import HiddenProbe, Tempered
from calibrant.calibration.terms import Terms
from calibrant.datasets.layout import SCORE_PREFIX

MOST_ROWS = 5000  # for the network and the clustering, whose time grows fastest
LAYERS, EPOCHS = (256, 128, 64), 20
CLUSTER_DIMENSIONS, SMALLEST_CLUSTER, NO_CLUSTER = 16, 3, -1
LOG_TEMPERATURES = (-3, 4)


def learn_baselines(names: Sequence[str], rows: Rows, folds: Folds, seed: int) -> dict[str, Learnt]:
    """Those of the named methods that these rows have the inputs for."""
    learnt = {name: LEARNERS[name](rows, folds, seed) for name in names}
    return {name: each for name, each in learnt.items() if each}


def fit_temperature(logits: Floats, correct: Mask, bounds: tuple[float, float] = LOG_TEMPERATURES) -> float:
    return float(np.exp(minimize_scalar(lambda t: losses(logits / np.exp(t), correct).sum(), bounds=bounds).x))


def _probe(rows: Rows, folds: Folds, seed: int) -> Learnt | None:
    known = rows.frame["hidden"].is_not_null().to_numpy()
    if len(set(folds[known])) <= folds.max():
        return None
    states = as_matrix(rows.frame["hidden"].drop_nulls())
    used = known & sample(rows, MOST_ROWS)

    def fit(train: Mask) -> HiddenProbe:
        inputs = states[(train & used)[known]]
        scaler = StandardScaler().fit(inputs)
        network = MLPClassifier(LAYERS, alpha=1, batch_size=min(64, len(inputs)), random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for _ in range(EPOCHS):  # unlike `fit`, this copes with a fold that has one class
                network.partial_fit(scaler.transform(inputs), rows.correct[train & used], classes=[False, True])
        layers = list(zip(network.coefs_, network.intercepts_, strict=True))
        return HiddenProbe(name=f"{SCORE_PREFIX}probe", center=scaler.mean_, scale=scaler.scale_, layers=layers)

    nested = cross_fit(lambda train, held: fit(train).of(rows.where(held))[:, 0], folds)
    return Learnt(fit(known), nested)


def _apricot(rows: Rows, folds: Folds, _seed: int) -> Learnt:
    drawn = sample(rows, MOST_ROWS)
    with np.errstate(invalid="ignore"):  # all questions may be alike
        reduction = PCA(min(CLUSTER_DIMENSIONS, *rows.vectors.shape), svd_solver="full").fit(rows.vectors[drawn])
    places = reduction.transform(rows.vectors)
    clusters = np.empty(len(rows), int)
    clusters[drawn] = HDBSCAN(min_cluster_size=SMALLEST_CLUSTER, copy=True).fit_predict(places[drawn])
    if not drawn.all():
        clusters[~drawn] = KNeighborsClassifier(1).fit(places[drawn], clusters[drawn]).predict(places[~drawn])

    def accuracies(train: Mask) -> Floats:
        """A question in no cluster keeps its own label."""
        index, correct = np.unique(clusters[train], return_inverse=True)[1], rows.correct[train]
        return np.where(
            clusters[train] == NO_CLUSTER, correct, (np.bincount(index, correct) / np.bincount(index))[index]
        )

    answers = Terms.learn(rows, "answer", "words")
    return learn_probe(rows, folds, f"{SCORE_PREFIX}apricot", answers, embedding=True, targets=accuracies)


def _scaled_p_true(rows: Rows, folds: Folds, _seed: int) -> Learnt | None:
    if "p_true" not in rows.methods:
        return None
    logits = logit(rows.number(f"{SCORE_PREFIX}p_true"))

    def fit(train: Mask) -> Tempered:
        used = train & ~np.isnan(logits)
        temperature = fit_temperature(logits[used], rows.correct[used])
        return Tempered(name=f"{SCORE_PREFIX}p_true_scaled", method="p_true", temperature=temperature)

    nested = cross_fit(lambda train, held: fit(train).of(rows)[held, 0], folds)
    return Learnt(fit(np.ones(len(rows), bool)), nested)


LEARNERS: dict[str, Callable[[Rows, Folds, int], Learnt | None]] = {
    "probe": _probe,
    "apricot": _apricot,
    "p_true_scaled": _scaled_p_true,
}
