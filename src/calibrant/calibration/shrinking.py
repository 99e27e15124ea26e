"""Fit a logistic regression that starts from the prior, and moves only as far as the labels warrant."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from calibrant.calibration.classifiers import Floats, Linear
from calibrant.calibration.prior import Ranking
from calibrant.calibration.rows import KINDS_BY_TEXT
from calibrant.calibration.signals import LinearProbe, Neighborhoods, NormalScore, NumericSignal, Signal
from calibrant.datasets.layout import SCORE_PREFIX

MIN_STD = 0.01  # so that standardising does not blow up a nearly constant column into noise
# How far the truth usually is from the prior: in the intercept, in the scale of all its weights at once, and in the
# weight of one standardised column. That is widest for what the user has supplied, and narrowest for what is
# itself learnt from the labels or only reshapes a score.
INTERCEPT_SPREAD, SCALE_SPREAD = 1.25, 0.3
WIDE, MIDDLING, NARROW = 0.2, 0.13, 0.06
TEXT_WEIGHT = 2
DEGREES_OF_FREEDOM = 6  # a t distribution's heavy tails let a signal that is plainly strong get its full weight

Loss = Callable[[Floats], tuple[float, Floats]]  # from the rows' logits to their loss, and its gradient in those


class Start(NamedTuple):
    """The prior of a regression: for each column, its usual weight, and the spread of the truth around that."""

    weights: Floats
    spreads: Floats
    intercept: float

    @classmethod
    def of(cls, ranking: Ranking, column_signals: Sequence[Signal]) -> "Start":
        """`column_signals` has the signal of each column."""
        usual = {score.name: weight for score, weight in zip(ranking.scores, ranking.weights, strict=True)}
        weights = [usual[signal.name] if isinstance(signal, NormalScore) else 0 for signal in column_signals]
        # A probe predicts the label, so one on a kind's own text starts with a weight, around a prediction of a half.
        of_texts = TEXT_WEIGHT * np.array([*map(_reads_own_text, column_signals)], float)
        return cls(
            weights + of_texts, np.array([*map(_spread, column_signals)]), ranking.intercept - of_texts.sum() / 2
        )


def fit_from(start: Start, features: Floats, loss: Loss) -> Linear:
    """Return the most probable weights, given the prior and the loss of the labels."""
    mean, std = features.mean(axis=0), features.std(axis=0).clip(min=MIN_STD)
    usual = features @ start.weights
    # Each column is scaled by its spread, so that all the changes have one penalty.
    inputs = np.column_stack([(features - mean) / std * start.spreads, SCALE_SPREAD * usual])

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        changes, shift = parameters[:-1], parameters[-1]
        value, slopes = loss(start.intercept + usual + inputs @ changes + INTERCEPT_SPREAD * shift)
        relative = changes**2 / DEGREES_OF_FREEDOM
        penalty = DEGREES_OF_FREEDOM / 2 * np.log1p(relative).sum() + shift**2 / 2
        gradient = np.append(slopes @ inputs + changes / (1 + relative), INTERCEPT_SPREAD * slopes.sum() + shift)
        return float(value + penalty), gradient

    parameters = minimize(loss_and_gradient, np.zeros(inputs.shape[1] + 1), jac=True, method="L-BFGS-B").x
    changes, (scale, shift) = parameters[:-2] * start.spreads / std, parameters[-2:]
    return Linear(
        weights=(1 + SCALE_SPREAD * scale) * start.weights + changes,
        intercept=float(start.intercept + INTERCEPT_SPREAD * shift - changes @ mean),
    )


def _reads_own_text(signal: Signal) -> bool:
    return isinstance(signal, LinearProbe) and signal.name in KINDS_BY_TEXT


def _spread(signal: Signal) -> float:
    if isinstance(signal, NormalScore):
        return WIDE
    if isinstance(signal, NumericSignal):
        return NARROW if signal.name.startswith(SCORE_PREFIX) else MIDDLING
    if isinstance(signal, LinearProbe):
        return WIDE if _reads_own_text(signal) or (signal.terms and signal.terms.tokenization == "whole") else NARROW
    return NARROW if isinstance(signal, Neighborhoods) else MIDDLING
