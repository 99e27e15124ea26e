"""Notice, without waiting for the night, that the rows being served are plainly unlike the fitted ones."""

from collections import OrderedDict

import numpy as np
import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.classifiers import Floats
from calibrant.calibration.signals import NormalScore, NumericSignal
from calibrant.datasets.layout import SCORE_PREFIX

WINDOW, MIN_ROWS, CHECK_EVERY = 300, 100, 10  # distinct questions
NEARLY_ALL, USUALLY_AT_MOST = 0.98, 0.85  # the share of the rows that have one value: now, and at the fit
MAX_RANK_SHIFT = 0.25


class Watch:
    """The scores of the last questions that one champion has served. A repeated one, as from a probe, counts once."""

    def __init__(self, fitted: CalibratorVersion) -> None:
        names = {SCORE_PREFIX + method for method in fitted.inputs.methods}
        signals = fitted.probability_model.signals
        # A normal score comes later, and has the ranks of the traffic, where the other has those of the labelled rows.
        self._fitted = {
            each.name: each for each in signals if isinstance(each, NumericSignal | NormalScore) and each.name in names
        }
        self._needed = fitted.probability_model.needed
        self._scores: OrderedDict[str, tuple[float, ...]] = OrderedDict()
        self._unchecked = 0
        self.findings: dict[str, str] = {}  # by score

    def add(self, results: pl.DataFrame) -> None:
        for question, *scores in results.filter(status="ok").select("group_id", *self._fitted).iter_rows():
            self._scores[question] = tuple(scores)
            self._scores.move_to_end(question)
            if len(self._scores) > WINDOW:
                self._scores.popitem(last=False)
        self._unchecked += results.height
        if self._unchecked >= CHECK_EVERY and len(self._scores) >= MIN_ROWS:
            self._unchecked, columns = 0, np.array(list(self._scores.values()), float).T
            found = {name: self._check(name, values) for name, values in zip(self._fitted, columns, strict=True)}
            self.findings = {
                name: f"In the last {len(self._scores)} questions, {name} {why}." for name, why in found.items() if why
            }

    def _check(self, name: str, values: Floats) -> str | None:
        present = values[~np.isnan(values)]
        if len(present) < len(values) / 2:
            return "is mostly missing" if name in self._needed else None
        signal, commonest = self._fitted[name], float(np.median(present))
        if np.mean(present == commonest) >= NEARLY_ALL and _share_at(commonest, signal) <= USUALLY_AT_MOST:
            cause = ", as when samples come from a cache" if "consistency" in name or "sample" in name else ""
            return f"is nearly always {commonest:g}{cause}, though it varied at the fit"
        shift = np.interp(present, signal.quantiles, signal.ranks).mean() - 0.5
        return f"is far {'higher' if shift > 0 else 'lower'} than at the fit" if abs(shift) > MAX_RANK_SHIFT else None


def _share_at(value: float, signal: NumericSignal | NormalScore) -> float:
    """Return the largest share of the fitted rows that can have had this value, given the mid-ranks."""
    if value not in signal.quantiles:
        return 0
    place = int(signal.quantiles.searchsorted(value))
    return float(2 * np.diff([0, *signal.ranks, 1])[place : place + 2].min())
