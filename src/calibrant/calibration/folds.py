"""Folds and cross-fitting: each row gets its values from a fit that has seen neither its label nor its group's."""

from collections.abc import Callable, Iterable
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant._internal.column_hashes import uniform
from calibrant.calibration.classifiers import Floats
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.signals import Signal

Folds = NDArray[np.int64]  # each row's fold, from 0


class FittedSignal(NamedTuple):
    """A signal fitted on all training rows, with its cross-fitted values for those rows.

    `nested[fold, row]` comes from a fit that has seen neither `fold` nor the row's own fold. So a classifier can be
    trained on `nested[fold]` and tested on that fold, and none of the fold's labels has reached its features.
    """

    signal: Signal
    nested: Floats  # shape (n_folds, n_rows, n_columns)


def assign_folds(rows: Rows, count: int, seed: int) -> Folds:
    """Assign each row to one of `count` folds, keeping groups whole and stratifying by accuracy.

    Groups are sorted by accuracy and then by a hash of their id, and dealt out in turn. Row order plays no part.
    """
    sort_keys = rows.frame.select(
        accuracy=pl.col("correct").mean().over("group_id"), tie_break=uniform(rows.frame["group_id"], f"fold {seed}")
    )
    group_rank = pl.struct("accuracy", "tie_break").rank("dense") - 1
    return sort_keys.select(group_rank % count).to_series().to_numpy().astype(int)


def cross_fit(fit_predict: Callable[[Mask, Mask], Floats], folds: Folds) -> Floats:
    """Return `FittedSignal.nested` for a signal with one column, by fitting once without each pair of folds.

    `fit_predict(train, held_out)` must fit on the rows in `train`, and return one value for each row in `held_out`.
    """
    predictions = []
    for held_out in held_out_pairs(folds):
        values = np.empty(len(folds))
        values[held_out] = fit_predict(~held_out, held_out)
        predictions.append(values)
    return nest(predictions, folds)


def held_out_pairs(folds: Folds) -> list[Mask]:
    """Return the rows of each pair of folds, and of each fold alone."""
    return [np.isin(folds, pair) for pair in _pairs(folds)]


def nest(predictions: Iterable[Floats], folds: Folds) -> Floats:
    """Return `FittedSignal.nested`, given every row's value from the fit without each of `held_out_pairs`."""
    nested = np.empty((folds.max() + 1, len(folds), 1))
    for (first, second), values in zip(_pairs(folds), predictions, strict=True):
        nested[first, folds == second, 0] = values[folds == second]
        nested[second, folds == first, 0] = values[folds == first]
    return nested


def _pairs(folds: Folds) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(folds.max() + 1), 2))


def same_for_all_folds(values: Floats, folds: Folds) -> Floats:
    """Return `FittedSignal.nested` for a signal that does not depend on labels, and so needs no cross-fitting."""
    return np.broadcast_to(values, (folds.max() + 1, *values.shape))


def out_of_fold(nested: Floats, folds: Folds) -> Floats:
    """Return each row's values from the fit that left out only its own fold, of shape (n_rows, n_columns)."""
    return np.asarray(nested[folds, np.arange(len(folds))])


def sample(rows: Rows, most: int) -> Mask:
    """Return a repeatable sample of up to `most` rows, as a mask. Groups are taken in the order of their hashes."""
    return (uniform(rows.frame["group_id"], "sample").rank("ordinal") <= most).to_numpy()
