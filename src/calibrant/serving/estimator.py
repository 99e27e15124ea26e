"""`calibrant.fit` as a scikit-learn classifier, for its pipelines and model selection."""

from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from calibrant.datasets.cells import Cells
from calibrant.datasets.frames import as_sheet
from calibrant.errors import CalibrantError
from calibrant.serving.fitting import fit


class Estimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts whether answers are right. `settings` are those of `calibrant.fit`, and every row is fitted on."""

    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        self.settings = settings

    def fit(self, frame: Any, correct: Any) -> Self:
        """`correct` has one label for right and one for wrong, such as yes and no. `predict` gives the same two."""
        sheet, labels = as_sheet(frame), np.asarray(correct).ravel()
        cells = as_sheet([{"correct": label} for label in labels.tolist()]).rows
        is_right = Cells(cells, "correct").boolean()
        self.classes_, firsts = np.unique(labels[is_right.is_not_null().to_numpy()], return_index=True)
        self.class_is_right_ = is_right.drop_nulls().to_numpy()[firsts]
        if sorted(self.class_is_right_) != [False, True]:
            raise CalibrantError(f"Give one label for right and one for wrong, and not {self.classes_.tolist()}.")
        rows = sheet.rows.select(sheet.headers).with_columns(correct=is_right, split=pl.lit("train"))
        self.calibrator_ = fit(rows, **(self.settings or {}))
        return self

    def predict_proba(self, frame: Any) -> NDArray[np.float64]:
        """The columns are in the order of `classes_`. A row without an answer counts as wrong."""
        right = self.calibrator_.predict(frame)["probability"].fill_null(0).to_numpy()
        return np.column_stack([right if is_right else 1 - right for is_right in self.class_is_right_])

    def predict(self, frame: Any) -> NDArray[Any]:
        right = int(self.class_is_right_.argmax())
        return self.classes_[np.where(self.predict_proba(frame)[:, right] >= 0.5, right, 1 - right)]
