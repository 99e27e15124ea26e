"""Cross-validating the candidates, and weighing them against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from calibrant.calibration.candidates import Candidate, Sample, fit
from calibrant.calibration.classifiers import Floats, losses, sigmoid
from calibrant.calibration.folds import Folds, Learnt, out_of_fold
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.signals import Measure
from calibrant.datasets.layout import SCORE_PREFIX

# How hard the weights are drawn to an even blend, against the summed log loss. Few labels leave it nearly even.
PULL = 20.0
LEAST_WEIGHT = 0.05  # a candidate with less is not worth saving and running


@dataclass(frozen=True)
class Design:
    """The training rows' signals, as each fold of the cross-validation may see them."""

    nested: Floats  # as in `Learnt`
    folds: Folds
    whole: Sample  # for the last fit: each row's line from the other folds
    typical: Floats  # each column's mean, which stands in where it has no value
    owners: list[str]  # the name of each column's signal

    @classmethod
    def of(cls, learnt: Sequence[Learnt], rows: Rows, folds: Folds, seed: int) -> "Design":
        nested = np.concat([each.nested for each in learnt], axis=2)
        lines = out_of_fold(nested, folds)
        typical = np.nansum(lines, 0) / np.maximum((~np.isnan(lines)).sum(0), 1)
        np.copyto(nested, typical, where=np.isnan(nested))
        owners = [each.signal.name for each in learnt for _ in range(each.nested.shape[2])]
        measures = [each.signal.name for each in learnt if isinstance(each.signal, Measure)]
        scores = [owners.index(name) for name in measures if name.startswith(SCORE_PREFIX)]
        whole = Sample(out_of_fold(nested, folds), rows.correct, rows.weights, scores, seed)
        return cls(nested, folds, whole, typical, owners)

    def where(self, rows: Mask, columns: Mask) -> "Design":
        """Some rows, with the columns that are not wanted held constant."""
        nested = np.where(columns, self.nested[:, rows], self.typical)
        whole = replace(self.whole.where(rows), features=out_of_fold(nested, self.folds[rows]))
        return replace(self, nested=nested, folds=self.folds[rows], whole=whole)

    def cross_validate(self, candidate: Candidate, used: Mask | bool = True) -> Floats:
        """Each row's logit from a classifier that has not seen its fold, and is fitted on the used rows alone."""
        logits = np.empty(len(self.folds))
        for fold in np.unique(self.folds):
            held, sample = self.folds == fold, replace(self.whole, features=self.nested[fold])
            logits[held] = fit(candidate, sample.where(~held & used)).logits(sample.features[held])
        return logits


@dataclass(frozen=True)
class Mix:
    weights: dict[str, float]
    intercept: float

    def of(self, logits: Mapping[str, Floats]) -> Floats:
        return np.asarray(self.intercept + sum(weight * logits[name] for name, weight in self.weights.items()))


def weigh(logits: Mapping[str, Floats], sample: Sample, used: Mask, audited: Mask) -> Mix:
    """The blend of the candidates' out-of-fold logits that has the least log loss on the used rows.

    Where some rows are audited, they alone then set its scale and level: only they are like the traffic.
    """
    mix = _least_loss(logits, sample, used)
    best = [name for name, weight in mix.weights.items() if weight >= min(LEAST_WEIGHT, max(mix.weights.values()))]
    mix = _least_loss({name: logits[name] for name in best}, sample, used)
    if audited.any() and not audited.all():
        scaled = _least_loss({"all": mix.of(logits)}, sample, used & audited)
        scale = scaled.weights["all"]
        mix = Mix({name: scale * each for name, each in mix.weights.items()}, scale * mix.intercept + scaled.intercept)
    return mix


def _least_loss(logits: Mapping[str, Floats], sample: Sample, used: Mask) -> Mix:
    columns = np.column_stack([*logits.values(), np.ones(len(used))])[used]
    correct, weights = sample.correct[used], sample.weights[used]
    even = np.append(np.full(len(logits), 1 / len(logits)), 0)
    pull = np.append(np.full(len(logits), PULL), 1)

    def objective(factors: Floats) -> tuple[float, Floats]:
        blended, offset = columns @ factors, factors - even
        slope = columns.T @ (weights * (sigmoid(blended) - correct)) + pull * offset
        return float(weights @ losses(blended, correct) + pull @ offset**2 / 2), slope

    *found, intercept = minimize(objective, even, jac=True, bounds=[(0, None)] * len(logits) + [(None, None)]).x
    return Mix(dict(zip(logits, map(float, found), strict=True)), float(intercept))
