"""Cross-fitting: every row is given values by a fit that has seen neither its label nor its group's."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant._internal.hashing import uniform
from calibrant.calibration.classifiers import Floats
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.signals import Signal

Folds = NDArray[np.int64]


class Learnt(NamedTuple):
    """A signal fitted on all training rows, and what it says of those rows without having seen them.

    `nested[fold]` has a line for every row, from fits that have seen neither that fold nor the row's own. A
    classifier that is trained on those lines and tried on that fold has had no glimpse of the fold's labels.
    """

    signal: Signal
    nested: Floats  # by fold, row and column


def assign_folds(rows: Rows, count: int, seed: int) -> Folds:
    """Groups are dealt out by accuracy and then by hash, so that folds are alike and row order plays no part."""
    groups = rows.frame.select(
        pl.col("correct").mean().over("group_id"), draw=uniform(rows.frame["group_id"], f"fold {seed}")
    )
    return groups.select((pl.struct("correct", "draw").rank("dense") - 1) % count).to_series().to_numpy().astype(int)


def cross_fit(predict: Callable[[Mask, Mask], Floats], folds: Folds) -> Floats:
    """`Learnt.nested`, from a function that fits on some rows and gives one value for each of some others."""
    count = folds.max() + 1
    nested = np.empty((count, len(folds), 1))
    for one, other in combinations_with_replacement(range(count), 2):
        held = (folds == one) | (folds == other)
        values = np.empty(len(folds))
        values[held] = predict(~held, held)
        nested[one, folds == other, 0], nested[other, folds == one, 0] = values[folds == other], values[folds == one]
    return nested


def unlearnt(values: Floats, folds: Folds) -> Floats:
    """`Learnt.nested` for values that owe nothing to the labels."""
    return np.broadcast_to(values, (folds.max() + 1, *values.shape))


def out_of_fold(nested: Floats, folds: Folds) -> Floats:
    """Each row's line from the fit on all the other folds."""
    return np.asarray(nested[folds, np.arange(len(folds))])


def sample(rows: Rows, most: int) -> Mask:
    """So many rows, group by group in the order of their hashes."""
    return (uniform(rows.frame["group_id"], "sample").rank("ordinal") <= most).to_numpy()
