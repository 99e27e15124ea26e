"""Whether a batch of labels looks inverted or random to the champion.

A model that has really got worse is wrong more often, but still more often where the champion doubted it.
So each story is free to move the accuracy, and they differ in how the labels follow the probabilities.
"""

import numpy as np
from scipy.optimize import minimize_scalar

from calibrant.calibration.classifiers import Floats, logit, losses
from calibrant.calibration.rows import Mask
from calibrant.metrics.formulas import values

MIN_LABELS = 10
STRONG_EVIDENCE = 3.0  # in nats: the labels are 20 times as likely under one story as under the other
BLUNTED = 0.6  # what may be left of the champion's sharpness after an honest change, such as a new model
SHIFTS = (-12, 12)


def suspicion(probabilities: Floats, correct: Mask) -> str | None:
    """What is wrong with the labels, if the evidence is strong."""
    if len(correct) < MIN_LABELS:
        return None
    faults = _faults(probabilities, correct)
    likeliest = min(faults, key=faults.__getitem__)
    if _sound(probabilities, correct) - faults[likeliest] < STRONG_EVIDENCE or correct.min() == correct.max():
        return None
    return f"look {likeliest} to the champion (AUROC {values(probabilities, correct)['auroc']:.2f})"


def looks_sound(probabilities: Floats, correct: Mask, evidence: float = 0) -> bool:
    """More than the lack of suspicion: the labels follow the probabilities."""
    return (
        bool(len(correct)) and min(_faults(probabilities, correct).values()) - _sound(probabilities, correct) > evidence
    )


def _sound(probabilities: Floats, correct: Mask) -> float:
    """The least loss if the odds have shifted, or if right answers have turned wrong at random."""
    thinned = probabilities * min(correct.mean() / probabilities.mean(), 1)
    shifted = (_shifted_loss(sharpness * logit(probabilities), correct) for sharpness in (1, BLUNTED))
    return min(*shifted, float(losses(logit(thinned), correct).sum()))


def _faults(probabilities: Floats, correct: Mask) -> dict[str, float]:
    logits = logit(probabilities)
    return {"random": _shifted_loss(0 * logits, correct), "inverted": _shifted_loss(-BLUNTED * logits, correct)}


def _shifted_loss(logits: Floats, correct: Mask) -> float:
    return float(minimize_scalar(lambda shift: np.sum(losses(logits + shift, correct)), bounds=SHIFTS).fun)
