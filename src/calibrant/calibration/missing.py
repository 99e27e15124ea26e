"""Inputs that a row lacks. A calibrator can judge such a row only if enough of its training rows lacked them too."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.signals import HiddenProbe, NumericSignal, Signal
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.tables import TEXT

# That case is learnt from a tenth of the training rows, within these bounds.
FEWEST_TO_LEARN, MOST_TO_LEARN = 10, 30
LIST_COLUMNS = {"options": "options", "claims": "recorded_claims"}


def is_missing(rows: Rows, name: str, signals: Sequence[Signal]) -> Mask:
    """Return which rows lack a score, a feature or a field. Text in a numeric feature counts as missing."""
    signal = next((signal for signal in signals if signal.name == name), None)
    if isinstance(signal, NumericSignal):
        return np.isnan(rows.number(name, signal.thousands_mark))
    if isinstance(signal, HiddenProbe):
        return np.isnan(signal.of(rows)[:, 0])
    if name.startswith(SCORE_PREFIX):
        return np.isnan(rows.number(name))
    return (rows.frame[LIST_COLUMNS[name]] if name in LIST_COLUMNS else rows.text(name)).is_null().to_numpy()


def is_learnt(n_missing: float, n_rows: float) -> bool:
    return bool(round(n_missing) >= np.clip(n_rows / 10, FEWEST_TO_LEARN, MOST_TO_LEARN))


def needed_inputs(names: Iterable[str], training: Rows, signals: Sequence[Signal]) -> list[str]:
    """Return those of the inputs that too few training rows lack, by their weight in the fit."""
    weights = training.fit_weights
    n_missing = {name: weights[is_missing(training, name, signals)].sum() for name in names}
    return [name for name, count in n_missing.items() if not is_learnt(count, weights.sum())]


def names_by_row(masks: Mapping[str, Mask], n_rows: int) -> pl.Series:
    """Return, for each row, the names whose mask selects it, joined by commas. It is null if there is none."""
    names = [pl.when(pl.Series(mask)).then(pl.lit(name)) for name, mask in masks.items() if mask.any()]
    if not names:
        return pl.Series(dtype=TEXT).clear(n_rows)
    return pl.select(pl.concat_str(names, separator=", ", ignore_nulls=True).replace("", None)).to_series()
