"""Cross-validate the candidate classifiers, and find the weights with which to blend them (stacking)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from calibrant.calibration.candidates import MIN_LABELS_FOR_TREES, PRIOR, Candidate, TrainingSet, fit_candidate
from calibrant.calibration.classifiers import Blend, Floats, log_losses, sigmoid
from calibrant.calibration.folds import FittedSignal, Folds, out_of_fold
from calibrant.calibration.prior import Ranking
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.shrinking import Start
from calibrant.calibration.signals import NumericSignal, Signal
from calibrant.datasets.layout import SCORE_PREFIX

# An L2 penalty pulls the weights towards `_usual_weights`. It is added to the summed log loss, not to the mean, so with
# few labels they stay near those.
WEIGHT_PENALTY = 20.0
INTERCEPT_PENALTY = 1.0
MIN_WEIGHT = 0.05  # a candidate with less is not worth saving and running


@dataclass(frozen=True)
class DesignMatrix:
    """The features of the training rows, in one version for each fold of the cross-validation."""

    nested: Floats  # shape (n_folds, n_rows, n_features), as in `FittedSignal`
    folds: Folds
    training_set: TrainingSet  # for the final fit. Each row's features come from signals fitted on the other folds
    column_means: Floats  # these replace missing values
    column_signals: list[str]  # the name of the signal that each column belongs to

    @classmethod
    def from_signals(
        cls, signals: Sequence[FittedSignal], rows: Rows, folds: Folds, seed: int, ranking: Ranking | None = None
    ) -> "DesignMatrix":
        """Put the signals' columns side by side, and fill missing values with their column's mean."""
        nested = np.concat([fitted.nested for fitted in signals], axis=2)
        features = out_of_fold(nested, folds)
        n_present = (~np.isnan(features)).sum(axis=0)
        column_means = np.nansum(features, axis=0) / np.maximum(n_present, 1)
        np.copyto(nested, column_means, where=np.isnan(nested))

        column_signals: list[Signal] = []
        score_columns = []
        for signal, columns in signals:
            if isinstance(signal, NumericSignal) and signal.name.startswith(SCORE_PREFIX):
                score_columns.append(len(column_signals))
            column_signals += [signal] * columns.shape[2]
        start = Start.of(ranking, column_signals) if ranking else None
        data = TrainingSet(out_of_fold(nested, folds), rows.correct, rows.fit_weights, score_columns, seed, start)
        return cls(nested, folds, data, column_means, [signal.name for signal in column_signals])

    def subset(self, rows: Mask, columns: Mask) -> "DesignMatrix":
        """Return the matrix for some rows and columns. The other columns stay in place, but are set to their means."""
        nested = np.where(columns, self.nested[:, rows], self.column_means)
        folds = self.folds[rows]
        training_set = replace(self.training_set.where(rows), features=out_of_fold(nested, folds))
        return replace(self, nested=nested, folds=folds, training_set=training_set)

    def without(self, signals: Sequence[str]) -> "DesignMatrix":
        is_left_out = np.isin(self.column_signals, signals)
        return self.subset(np.ones(len(self.folds), bool), ~is_left_out) if is_left_out.any() else self

    def cross_validate(self, candidate: Candidate, used: Mask | bool = True) -> Floats:
        """Return each row's out-of-fold logit, from the candidate fitted on the `used` rows of the other folds."""
        logits = np.empty(len(self.folds))
        for fold in np.unique(self.folds):
            held_out = self.folds == fold
            data = replace(self.training_set, features=self.nested[fold])
            classifier = fit_candidate(candidate, data.where(~held_out & used))
            logits[held_out] = classifier.logits(data.features[held_out])
        return logits


@dataclass(frozen=True)
class BlendWeights:
    """A weight for each candidate's logit, and an intercept."""

    weights: dict[str, float]
    intercept: float

    def combine(self, logits: Mapping[str, Floats]) -> Floats:
        return np.asarray(self.intercept + sum(weight * logits[name] for name, weight in self.weights.items()))


class Stacked(NamedTuple):
    """A blend that is fitted on all rows, and each row's logit from one that left out its fold."""

    blend: Blend
    logits: Floats
    cv_losses: dict[str, float]  # of each candidate, and of the blend


def stack(design: DesignMatrix, candidates: Mapping[str, Candidate], audited: Mask) -> Stacked:
    """Cross-validate the candidates, and blend them."""
    data = design.training_set
    logits = {name: design.cross_validate(candidate) for name, candidate in candidates.items()}
    blended = cross_validate_blend(logits, data, design.folds, audited)
    final = fit_blend_weights(logits, data, np.ones(len(blended), bool), audited)
    classifiers = {name: fit_candidate(candidates[name], data) for name in final.weights}
    cv_losses = {
        name: float(np.average(log_losses(values, data.correct), weights=data.weights))
        for name, values in {**logits, "blend": blended}.items()
    }
    return Stacked(Blend(classifiers=classifiers, weights=final.weights, intercept=final.intercept), blended, cv_losses)


def fit_blend_weights(logits: Mapping[str, Floats], data: TrainingSet, used: Mask, audited: Mask) -> BlendWeights:
    """Return the blend of the candidates' out-of-fold logits that has the least log loss on the `used` rows.

    If only some rows are audited, the blend's final scale and intercept are fitted on those, because only they are a
    random sample of the traffic.
    """
    blend = BlendWeights(dict.fromkeys(logits, 1.0), 0)
    if len(logits) > 1:
        blend = _minimize_log_loss(logits, data, used)
        # Drop the candidates with little weight, though never the best one, and fit the rest again.
        min_weight = min(MIN_WEIGHT, max(blend.weights.values()))
        kept = {name: logits[name] for name, weight in blend.weights.items() if weight >= min_weight}
        blend = _minimize_log_loss(kept, data, used)
    if audited.any() and not audited.all():
        rescaling = _minimize_log_loss({"blend": blend.combine(logits)}, data, used & audited)
        scale = rescaling.weights["blend"]
        weights = {name: scale * weight for name, weight in blend.weights.items()}
        blend = BlendWeights(weights, intercept=scale * blend.intercept + rescaling.intercept)
    return blend


def cross_validate_blend(logits: Mapping[str, Floats], data: TrainingSet, folds: Folds, audited: Mask) -> Floats:
    """Blend the candidates' out-of-fold logits, with weights in which a row's own fold has had no say."""
    blended = np.empty(len(folds))
    for fold in np.unique(folds):
        held_out = folds == fold
        blended[held_out] = fit_blend_weights(logits, data, ~held_out, audited).combine(logits)[held_out]
    return blended


def _minimize_log_loss(logits: Mapping[str, Floats], data: TrainingSet, used: Mask) -> BlendWeights:
    """Fit a logistic regression on the logits, with non-negative weights and a penalty towards the usual ones."""
    n_candidates = len(logits)
    # The parameters are the candidates' weights followed by the intercept, whose input is a column of ones.
    inputs = np.column_stack([*logits.values(), np.ones(len(used))])[used]
    usual = np.append(_usual_weights(list(logits), data.weights.sum()), 0)
    penalties = np.append(np.full(n_candidates, WEIGHT_PENALTY), INTERCEPT_PENALTY)
    bounds = [(0, None)] * n_candidates + [(None, None)]
    correct = data.correct[used]
    row_weights = data.weights[used]

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        blended = inputs @ parameters
        deviation = parameters - usual
        loss = row_weights @ log_losses(blended, correct) + penalties @ deviation**2 / 2
        gradient = inputs.T @ (row_weights * (sigmoid(blended) - correct)) + penalties * deviation
        return float(loss), gradient

    *weights, intercept = minimize(loss_and_gradient, usual, jac=True, bounds=bounds).x
    return BlendWeights(dict(zip(logits, map(float, weights), strict=True)), float(intercept))


def _usual_weights(names: Sequence[str], n_labels: float) -> Floats:
    """Return weights that go from the prior's candidate alone to an even blend, as the labels grow."""
    is_prior = np.equal(names, PRIOR)
    prior_share = min(MIN_LABELS_FOR_TREES / n_labels, 1) if is_prior.any() else 0
    return np.asarray(prior_share * is_prior + (1 - prior_share) / len(names))
