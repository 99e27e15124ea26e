"""Fit the calibrator of claims on the labels of whole answers, where few claims have their own."""

import numpy as np
import polars as pl

from calibrant.calibration.calibrator import CrossValidatedModel, ProbabilityModel
from calibrant.calibration.classifiers import Blend, Floats, Linear, sigmoid
from calibrant.calibration.folds import Folds
from calibrant.calibration.neighbors import Reference
from calibrant.calibration.prior import Ranking
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.shrinking import Start, fit_from
from calibrant.calibration.signals import NormalScore, NumericSignal, ShapeSignal, Signal
from calibrant.claims.rows import ANSWER_PREFIX
from calibrant.claims.stage import FROM_ANSWERS
from calibrant.datasets.layout import SCORE_PREFIX

MAX_LOG_PROBABILITY = -1e-9


def fit_on_answer_labels(claims: Rows, as_labelled: Rows, folds: Folds, ranking: Ranking) -> CrossValidatedModel:
    """Fit a logistic regression under which an answer is right if all its claims are (multiple-instance learning).

    No claim is given a guessed label. `as_labelled` counts the unknown ones as wrong, and is not learnt from.
    """
    own_scores = [SCORE_PREFIX + name for name in claims.methods if not name.startswith(ANSWER_PREFIX)]
    readers: list[NumericSignal | ShapeSignal | NormalScore] = [NumericSignal.fit(claims, name) for name in own_scores]
    readers += [ShapeSignal(name="the answer's form", part="answer"), *ranking.scores]
    columns = [signal.of(claims) for signal in readers]
    start = Start.of(ranking, [signal for signal, own in zip(readers, columns, strict=True) for _ in own.T])
    features = np.nan_to_num(np.column_stack(columns))
    logits = np.empty(len(claims))
    for fold in np.unique(folds):
        logits[folds == fold] = _fit_linear(features, claims, folds != fold, start).logits(features[folds == fold])
    classifier = _fit_linear(features, claims, np.ones(len(claims), bool), start)
    blend = Blend(classifiers={FROM_ANSWERS: classifier}, weights={FROM_ANSWERS: 1}, intercept=0)
    signals: list[Signal] = [*readers]
    nearest = np.ones(len(claims))  # whether a question is familiar is told for its answer
    model = ProbabilityModel.of(Reference.of(as_labelled, 1), signals, features, blend, nearest)
    return CrossValidatedModel(model, as_labelled, model.describe(sigmoid(logits), None, nearest), {})


def _fit_linear(features: Floats, claims: Rows, used: Mask, start: Start) -> Linear:
    frame = claims.frame.filter(used).select(
        "correct",
        # The unknown claims of a wrong answer hold a mistake among them, unless a known one accounts for it.
        in_bag=pl.col("correct").is_null() & pl.col("correct").all().over("example_id"),
        bag=pl.col("example_id").rle_id(),
    )
    weights = claims.weights[used]
    right, wrong = (weights * frame["correct"].eq_missing(label).to_numpy() for label in (True, False))
    in_bag = frame["in_bag"].to_numpy()
    _, first_claims, bags = np.unique(frame["bag"].to_numpy()[in_bag], return_index=True, return_inverse=True)
    bag_weights = weights[in_bag][first_claims]

    def loss(logits: Floats) -> tuple[float, Floats]:
        log_right, log_wrong = -np.logaddexp(0, -logits), -np.logaddexp(0, logits)
        log_all_right = np.bincount(bags, log_right[in_bag]).clip(max=MAX_LOG_PROBABILITY)
        likelihood = right @ log_right + wrong @ log_wrong + bag_weights @ np.log(-np.expm1(log_all_right))
        slopes = right * np.exp(log_wrong) - wrong * np.exp(log_right)
        odds_all_right = np.exp(log_all_right) / -np.expm1(log_all_right)
        slopes[in_bag] -= (bag_weights * odds_all_right)[bags] * np.exp(log_wrong[in_bag])
        return float(-likelihood), -slopes

    return fit_from(start, features[used], loss)
