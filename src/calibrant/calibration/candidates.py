"""The candidate classifiers for the blend, from Platt scaling of one score to trees over every signal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from threadpoolctl import ThreadpoolController

from calibrant.calibration.classifiers import (
    Classifier,
    Floats,
    Linear,
    PiecewiseLinear,
    Trees,
    log_losses,
    logit,
    sigmoid,
)
from calibrant.calibration.rows import Mask
from calibrant.calibration.shrinking import MIN_STD, Start, fit_from
from calibrant.calibration.signals import LOG, LOGIT, MISSING, RANK

MIN_LABELS_FOR_TREES = 400
LARGE_FIT = 20_000  # rows. Beyond it, boosting takes fewer and longer steps, and a smaller forest sees samples
PRIOR = "from_prior"  # the name of the candidate that starts from the prior
ISOTONIC_RANGE = (0.01, 0.99)


@dataclass(frozen=True)
class TrainingSet:
    """The features, labels and sample weights that a classifier is fitted on."""

    features: Floats  # shape (n_rows, n_features)
    correct: Mask
    weights: Floats
    score_columns: Sequence[int] = ()  # the first column of each score. Add `LOGIT`, `RANK` and so on for the others
    seed: int = 0
    start: Start | None = None

    def where(self, mask: Mask) -> "TrainingSet":
        return replace(self, features=self.features[mask], correct=self.correct[mask], weights=self.weights[mask])


Candidate = Callable[[TrainingSet], Classifier]  # a function that fits one kind of classifier


def choose_candidates(data: TrainingSet) -> dict[str, Candidate]:
    """Return the candidates that suit the data. With few labels, any that has no prior would only add noise."""
    candidates: dict[str, Candidate] = {PRIOR: fit_from_prior}
    if round(data.weights.sum()) < MIN_LABELS_FOR_TREES:
        return candidates
    # In a large fit the prior no longer counts, so `logistic` gives the same for a quarter of the time.
    if len(data.correct) > LARGE_FIT:
        candidates = {}
    candidates |= {"logistic": fit_logistic, "boosted_trees": fit_boosted_trees, "extra_trees": _fit_extra_trees}
    if data.score_columns:
        candidates["platt"] = partial(_fit_on_best_score, [LOGIT])
        candidates["scores_logistic"] = _fit_on_all_scores
        # Beta calibration is a logistic regression on log(p) and log(1 - p), which these two columns span.
        candidates["beta"] = partial(_fit_on_best_score, [LOGIT, LOG])
        candidates["isotonic"] = _fit_isotonic
    return candidates


def fit_candidate(candidate: Candidate, data: TrainingSet) -> Classifier:
    """Fit the candidate. If it has no prior and the data only one class, as a fold may, return the base rate."""
    if candidate is fit_from_prior or (data.correct.any() and not data.correct.all()):
        return candidate(data)
    return _fit_base_rate(data)


def _fit_base_rate(data: TrainingSet) -> Linear:
    base_rate = np.array((data.weights @ data.correct + 1) / (data.weights.sum() + 2))  # Laplace's rule of succession
    return Linear(weights=np.zeros(data.features.shape[1]), intercept=float(logit(base_rate)))


def fit_from_prior(data: TrainingSet) -> Linear:
    """Fit a logistic regression on all columns, which keeps the prior's weights until the labels say otherwise."""

    def loss(logits: Floats) -> tuple[float, Floats]:
        return float(data.weights @ log_losses(logits, data.correct)), data.weights * (sigmoid(logits) - data.correct)

    assert data.start
    return fit_from(data.start, data.features, loss)


def fit_logistic(data: TrainingSet, columns: Sequence[int] | None = None, inverse_penalty: float = 0.05) -> Linear:
    """Fit an L2 logistic regression on the given columns, or on all. `inverse_penalty` is scikit-learn's C."""
    n_features = data.features.shape[1]
    used = np.arange(n_features) if columns is None else np.array(columns)
    features = data.features[:, used]
    mean = features.mean(axis=0)
    std = features.std(axis=0).clip(min=MIN_STD)
    model = LogisticRegression(C=inverse_penalty, max_iter=1000)
    model.fit((features - mean) / std, data.correct, data.weights)
    # Fold the standardisation into the weights, so that the saved classifier reads raw features.
    weights = np.zeros(n_features)
    weights[used] = model.coef_[0] / std
    return Linear(weights=weights, intercept=model.intercept_[0] - weights[used] @ mean)


def fit_boosted_trees(data: TrainingSet) -> Trees:
    """Fit gradient-boosted trees, whose number and depth grow with the number of rows."""
    n_rows = len(data.correct)
    is_large = n_rows > LARGE_FIT
    boosting = HistGradientBoostingClassifier(
        learning_rate=0.2 if is_large else 0.04,
        max_iter=70 if is_large else int(np.clip(n_rows // 30, 120, 400)),
        max_depth=3 if n_rows < 4000 else 4,
        l2_regularization=5,
        max_features=0.3,
        max_bins=63,
        early_stopping=False,
        random_state=data.seed,
    )
    sample_weight = None if np.ptp(data.weights) == 0 else data.weights
    # On so few columns more threads gain nothing, and on a busy machine they wait for each other.
    with _thread_controller().limit(limits=1, user_api="openmp"):
        boosting.fit(data.features.astype(np.float32), data.correct, sample_weight)
    return Trees.from_boosting(boosting)


def _fit_extra_trees(data: TrainingSet) -> Trees:
    n_rows = len(data.correct)
    leaf_size = max(8, min(n_rows, LARGE_FIT) // 1000)
    forest = ExtraTreesClassifier(
        n_estimators=100, min_samples_leaf=leaf_size, max_features=0.4, n_jobs=-1, random_state=data.seed
    )
    if n_rows > LARGE_FIT:
        forest.set_params(n_estimators=40, bootstrap=True, max_samples=LARGE_FIT)
    return Trees.from_forest(forest.fit(data.features, data.correct, data.weights))


def _fit_on_all_scores(data: TrainingSet) -> Linear:
    """Fit a logistic regression on the logit, the rank and the missing flag of every score."""
    columns = [first + offset for first in data.score_columns for offset in (LOGIT, RANK, MISSING)]
    return fit_logistic(data, columns, inverse_penalty=0.2)


def _fit_on_best_score(offsets: Sequence[int], data: TrainingSet) -> Linear:
    """Fit a logistic regression on some of the columns of the best score."""
    first = _best_score_column(data)
    return fit_logistic(data, [first + offset for offset in offsets], inverse_penalty=1)


def _fit_isotonic(data: TrainingSet) -> PiecewiseLinear:
    """Fit an isotonic regression on the rank of the best score."""
    column = _best_score_column(data) + RANK
    low, high = ISOTONIC_RANGE
    isotonic = IsotonicRegression(y_min=low, y_max=high).fit(data.features[:, column], data.correct, data.weights)
    return PiecewiseLinear(feature=column, knots=isotonic.X_thresholds_, heights=logit(isotonic.y_thresholds_))


def _best_score_column(data: TrainingSet) -> int:
    """Return the first column of the score with the highest AUROC.

    AUROC grows linearly with the gap between the mean ranks of right and wrong answers, so the gaps are compared.
    """
    ranks = data.features[:, [first + RANK for first in data.score_columns]]
    right, wrong = data.weights * data.correct, data.weights * ~data.correct
    rank_gaps = right @ ranks / right.sum() - wrong @ ranks / wrong.sum()
    return data.score_columns[int(np.argmax(rank_gaps))]


@cache  # creating one scans the loaded libraries, which is slow
def _thread_controller() -> ThreadpoolController:
    return ThreadpoolController()
