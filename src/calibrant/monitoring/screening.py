"""Test whether a batch of labels looks inverted or random, given the champion's probabilities for its rows.

The test is a likelihood ratio between hypotheses under which the labels are sound and ones under which they are faulty.
A model that has really got worse is wrong more often, but its mistakes still fall mostly where the champion doubted
it. So every hypothesis is free to fit the overall accuracy, and they differ in how the labels follow the probabilities.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import rankdata

from calibrant.calibration.classifiers import Floats, log_losses, logit
from calibrant.calibration.rows import Mask
from calibrant.metrics.formulas import values

FEW_LABELS = 10  # a smaller batch needs twice the evidence, since a night may bring very many of those
STRONG_EVIDENCE = 3.0  # a log-likelihood ratio: the labels are 20 times as likely under one hypothesis as under another
DAMPING = 0.6  # the factor by which the champion's logits may shrink after an honest change, such as a new model
INTERCEPT_BOUNDS = (-12, 12)
HONEST_SHIFT = 1.0  # how far the log-odds may move overnight, before labels that are all alike look like a selection
MAX_INVERTED_AUROC, MIN_Z = 0.35, 3.3


def diagnose_labels(probabilities: Floats, correct: Mask) -> str | None:
    """Return what is wrong with the labels, as the end of a sentence, or None if there is no strong evidence."""
    if correct.all() or not correct.any():
        return None
    fault_losses = _losses_if_faulty(probabilities, correct)
    fault = min(fault_losses, key=lambda name: fault_losses[name])
    evidence = _loss_if_sound(probabilities, correct) - fault_losses[fault]
    if evidence < STRONG_EVIDENCE * (2 if len(correct) < FEW_LABELS else 1):
        return None
    auroc = values(probabilities, correct).get("auroc")  # there is none with very few of one class
    return f"look {fault} to the champion" + ("" if auroc is None else f" (AUROC {auroc:.2f})")


def is_one_sided(probabilities: Floats, correct: Mask) -> bool:
    """Whether the labels are all right or all wrong, against the odds, as when only the thumbs up were kept."""
    if len(correct) < FEW_LABELS or (correct.any() and not correct.all()):
        return False
    shift = HONEST_SHIFT if correct.all() else -HONEST_SHIFT
    return bool(log_losses(logit(probabilities) + shift, correct).sum() >= STRONG_EVIDENCE)


def direction(scores: Floats, correct: Mask) -> int:
    """Return 1 if the right answers clearly have the higher scores, -1 if they have far lower ones, and otherwise 0."""
    n_right, n_wrong = correct.sum(), (~correct).sum()
    if not (n_right and n_wrong):
        return 0
    auroc = (rankdata(scores)[correct].mean() - (n_right + 1) / 2) / n_wrong
    z = (auroc - 0.5) / np.sqrt((n_right + n_wrong + 1) / (12 * n_right * n_wrong))  # Mann-Whitney's
    return 1 if z > MIN_Z else -1 if z < -MIN_Z and auroc < MAX_INVERTED_AUROC else 0


def looks_sound(probabilities: Floats, correct: Mask, min_evidence: float = 0) -> bool:
    """Return whether the labels follow the probabilities. A mere lack of evidence for a fault is not enough."""
    if not len(correct):
        return False
    loss_if_faulty = min(_losses_if_faulty(probabilities, correct).values())
    return loss_if_faulty - _loss_if_sound(probabilities, correct) > min_evidence


def _loss_if_sound(probabilities: Floats, correct: Mask) -> float:
    """Return the least total log loss among three hypotheses under which the labels are sound.

    They are that the odds have shifted, that the odds have shifted and the logits are damped, and that some right
    answers have turned wrong at random.
    """
    logits = logit(probabilities)
    shifted = _loss_with_best_intercept(logits, correct)
    damped = _loss_with_best_intercept(DAMPING * logits, correct)
    share_still_right = min(correct.mean() / probabilities.mean(), 1)
    thinned = float(log_losses(logit(probabilities * share_still_right), correct).sum())
    return min(shifted, damped, thinned)


def _losses_if_faulty(probabilities: Floats, correct: Mask) -> dict[str, float]:
    """Return the total log loss if the labels are unrelated to the probabilities, and if they are inverted."""
    logits = logit(probabilities)
    return {
        "random": _loss_with_best_intercept(np.zeros_like(logits), correct),
        "inverted": _loss_with_best_intercept(-DAMPING * logits, correct),
    }


def _loss_with_best_intercept(logits: Floats, correct: Mask) -> float:
    """Return the total log loss after adding the constant to the logits that minimises it."""
    best = minimize_scalar(lambda intercept: np.sum(log_losses(logits + intercept, correct)), bounds=INTERCEPT_BOUNDS)
    return float(best.fun)
