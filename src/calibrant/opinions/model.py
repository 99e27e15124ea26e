"""What the calibrator reads of one set of second opinions."""

from collections.abc import Sequence

import numpy as np

from calibrant.calibration.classifiers import Blend, Floats
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.saved import Saved
from calibrant.calibration.signals import MISSING, RANK, NumericSignal
from calibrant.datasets.layout import OPINION_PREFIX

OWN_LOGIT, MAJORITY = 0, -2  # two columns of `opinion_features`


class OpinionModel(Saved):
    """The correction for rows that have all of these opinions."""

    names: list[str]
    scores: list[NumericSignal]  # the other models' and this one's, whose meaning depends on whether they agree
    blend: Blend


def has_opinions(rows: Rows, names: Sequence[str]) -> Mask:
    return np.asarray(np.all([~np.isnan(rows.number(OPINION_PREFIX + name)) for name in names], axis=0))


def opinion_features(rows: Rows, logits: Floats, names: Sequence[str], scores: Sequence[NumericSignal]) -> Floats:
    """Return the first stage's logit, then the agreements and the scores, alone and multiplied by each agreement."""
    agreements = [rows.number(OPINION_PREFIX + name) for name in names]
    overlaps = [rows.number(f"{OPINION_PREFIX}{name}:overlap") for name in names]
    read = [signal.of(rows) for signal in scores]
    confidences = [logits, *(columns[:, RANK] - 0.5 for columns in read)]
    products = [(agreement - 0.5) * confidence for agreement in agreements for confidence in confidences]
    missing = [columns[:, MISSING] for columns in read]
    majority = np.mean(agreements, axis=0)
    return np.column_stack([*confidences, *agreements, *overlaps, *products, *missing, majority, _rivals(rows, names)])


def _rivals(rows: Rows, names: Sequence[str]) -> Floats:
    """Return the size of the largest group of opinions that give one answer, which is not this row's."""
    answers = np.column_stack([rows.frame[f"{OPINION_PREFIX}{name}:answer"].to_numpy() for name in names])
    disagrees = np.column_stack([rows.number(OPINION_PREFIX + name) < 0.5 for name in names])
    is_alike = (answers[:, :, None] == answers[:, None, :]) & disagrees[:, :, None]
    return np.asarray(is_alike.sum(axis=2).max(axis=1, initial=0), float)
