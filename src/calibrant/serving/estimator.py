"""`calibrant.fit` as a scikit-learn classifier, for its pipelines and model selection."""

from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from calibrant.datasets.frames import as_sheet
from calibrant.serving.fitting import fit


class Estimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts whether answers are right. `settings` are those of `calibrant.fit`, and every row is fitted on."""

    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        self.settings = settings

    def fit(self, frame: Any, correct: Any) -> Self:
        sheet = as_sheet(frame)
        rows = sheet.rows.select(sheet.headers).with_columns(
            correct=pl.Series(np.asarray(correct)), split=pl.lit("train")
        )
        self.calibrator_ = fit(rows, **(self.settings or {}))
        self.classes_ = np.array([False, True])
        return self

    def predict_proba(self, frame: Any) -> NDArray[np.float64]:
        """A row without an answer counts as wrong."""
        right = self.calibrator_.predict(frame)["probability"].fill_null(0).to_numpy()
        return np.column_stack([1 - right, right])

    def predict(self, frame: Any) -> NDArray[np.bool_]:
        return self.predict_proba(frame)[:, 1] >= 0.5
