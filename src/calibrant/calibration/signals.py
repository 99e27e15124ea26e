"""Signals: the fitted feature extractors of a calibrator.

Each signal's `of` method turns rows into an array of shape (n_rows, n_columns), with NaN where it has no value.
"""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from calibrant.calibration import shapes
from calibrant.calibration.classifiers import USUAL_LIMITS, Floats, Limits, limits_for, logit, sigmoid
from calibrant.calibration.neighbors import Neighbors
from calibrant.calibration.rows import Mask, Rows, as_matrix
from calibrant.calibration.saved import Array, Saved
from calibrant.calibration.terms import HashedTfidf
from calibrant.datasets.layout import FEATURE_PREFIX, SCORE_PREFIX
from calibrant.values.columns import ThousandsMark, detect_thousands_mark

N_QUANTILES = 256
VALUE, LOGIT, LOG, RANK, MISSING = range(5)  # the columns of a `NumericSignal`
NEAREST_SIMILARITY = -1  # the last column of `Neighborhoods`


class BaseSignal(Saved):
    """What all signals have: a name. Signals with the same name are shown as one in an explanation."""

    name: str  # for a score or a feature, this is its column's name, such as `score_<method>`


class NumericSignal(BaseSignal):
    """A score or a numeric feature as five columns: its value, logit, log and rank, and a flag for a missing value.

    Beside that flag, a missing value is given the training median.
    """

    kind: Literal["measure"] = "measure"
    quantiles: Array  # distinct values from the training rows, in ascending order
    ranks: Array  # the mid-rank of each quantile among the training values, between 0 and 1
    median: float
    # How a feature's cells like `1,200` were read in training. It is None for a score, and in older calibrators.
    thousands_mark: ThousandsMark | None = None
    limits: Limits = USUAL_LIMITS  # for the logit and the log

    @classmethod
    def fit(cls, rows: Rows, name: str) -> "NumericSignal":
        """Learn the distribution of the column called `name` from the training rows."""
        thousands_mark = detect_thousands_mark(rows.text(name)) if name.startswith(FEATURE_PREFIX) else None
        values = np.sort(rows.number(name, thousands_mark))
        values = values[~np.isnan(values)]
        quantiles = np.unique(np.quantile(values, np.linspace(0, 1, N_QUANTILES), method="nearest"))
        n_below = values.searchsorted(quantiles, "left")
        n_at_or_below = values.searchsorted(quantiles, "right")
        ranks = (n_below + n_at_or_below) / (2 * len(values))
        median = float(np.median(values))
        limits = limits_for(values) if values[0] >= 0 and values[-1] <= 1 else USUAL_LIMITS
        return cls(
            name=name, quantiles=quantiles, ranks=ranks, median=median, thousands_mark=thousands_mark, limits=limits
        )

    def of(self, rows: Rows, _neighbors: Neighbors | None = None) -> Floats:
        raw = rows.number(self.name, self.thousands_mark)
        values = np.nan_to_num(raw, nan=self.median)
        ranks = np.interp(values, self.quantiles, self.ranks)
        lowest, highest = self.quantiles[0], self.quantiles[-1]
        # The logit and the log need a probability. For a column with another range, they are taken of its rank.
        is_probability = lowest >= 0 and highest <= 1
        probabilities = (values if is_probability else ranks).clip(self.limits[0], 1)
        clipped = values.clip(lowest, highest)
        logits = logit(probabilities, self.limits)
        return np.column_stack([clipped, logits, np.log(probabilities), ranks, np.isnan(raw)])


class NormalScore(BaseSignal):
    """A score's rank in the traffic, as a quantile of the normal distribution. All scores then have one scale."""

    kind: Literal["normal_score"] = "normal_score"
    quantiles: Array
    ranks: Array

    @classmethod
    def fit(cls, rows: Rows, name: str) -> "NormalScore":
        ranked = NumericSignal.fit(rows, name)
        return cls(name=name, quantiles=ranked.quantiles, ranks=ranked.ranks)

    def of(self, rows: Rows, _neighbors: Neighbors | None = None) -> Floats:
        from scipy.special import ndtri  # slow to import, and not needed by `status`

        return np.asarray(ndtri(np.interp(rows.number(self.name), self.quantiles, self.ranks)))[:, None]


class ScoreByLabel(BaseSignal):
    """A normal score with a column for each class, which is 0 unless that class is the predicted one."""

    kind: Literal["score_by_label"] = "score_by_label"
    score: NormalScore
    labels: list[str]

    def of(self, rows: Rows, _neighbors: Neighbors | None = None) -> Floats:
        predicted = rows.frame["predicted_label"].fill_null("").to_numpy()
        return np.where(predicted[:, None] == np.array(self.labels), self.score.of(rows), 0)


class PlainScore(BaseSignal):
    """A score as the published recipe reads it: its value, or the median if it is missing, and a flag for that."""

    kind: Literal["plain_score"] = "plain_score"
    median: float

    def of(self, rows: Rows, _neighbors: Neighbors) -> Floats:
        raw = rows.number(self.name)
        return np.column_stack([np.nan_to_num(raw, nan=self.median), np.isnan(raw)])


class ShapeSignal(BaseSignal):
    """Surface features of a row, which need no fitting."""

    kind: Literal["shape"] = "shape"
    part: str  # a text field's name, `echo` for the answer's overlap with the question, or `choice` for its option

    def of(self, rows: Rows, _neighbors: Neighbors | None = None) -> Floats:
        if self.part == "echo":
            return shapes.overlap_features(rows)
        if self.part == "choice":
            return shapes.choice_features(rows)
        return shapes.text_features(rows, self.part)


class NeighborList(BaseSignal):
    """Each neighbour's label and similarity, and their means and standard deviations, as in the published recipe."""

    kind: Literal["neighbor_list"] = "neighbor_list"

    def of(self, _rows: Rows, neighbors: Neighbors) -> Floats:
        return np.column_stack([neighbors.labels, neighbors.similarities, *neighbors.summary.values()]).astype(float)


class Neighborhoods(BaseSignal):
    """The mean label and mean similarity of the k nearest questions for several k, and the nearest one's similarity."""

    kind: Literal["neighborhoods"] = "neighborhoods"
    sizes: list[int]

    def of(self, _rows: Rows, neighbors: Neighbors, allowed: Mask | None = None) -> Floats:
        """Return the columns. If a mask of `allowed` neighbours is given, the others are skipped."""
        if allowed is None:
            allowed = np.ones(neighbors.indices.shape, bool)
        rank_among_allowed = allowed.cumsum(axis=1, dtype=np.int16)

        def mean_of_nearest(values: Any, size: int) -> Floats:
            included = allowed & (rank_among_allowed <= size)
            with np.errstate(invalid="ignore"):  # a row with no allowed neighbour gets NaN
                return np.asarray(values.sum(axis=1, where=included, dtype=float) / included.sum(axis=1))

        accuracies = [mean_of_nearest(neighbors.labels, size) for size in self.sizes]
        similarities = [mean_of_nearest(neighbors.similarities, size) for size in self.sizes]
        return np.column_stack([*accuracies, *similarities, mean_of_nearest(neighbors.similarities, 1)])


class LinearProbe(BaseSignal):
    """The probability of being right, as a linear function of a text's TF-IDF, the question's embedding, or both."""

    kind: Literal["probe"] = "probe"
    terms: HashedTfidf | None
    term_weights: Array
    vector_weights: Array
    intercept: float

    def of(self, rows: Rows, _neighbors: Neighbors | None = None) -> Floats:
        total = np.full(len(rows), self.intercept)
        if self.terms:
            total += self.terms.transform(rows) @ self.term_weights
        if len(self.vector_weights):
            total += np.einsum("rd,d->r", rows.vectors, self.vector_weights, dtype=float)
        return total.clip(0, 1)[:, None]


class HiddenProbe(BaseSignal):
    """A small MLP on the model's hidden state. A row without a state keeps any score that it has under this name."""

    kind: Literal["hidden_probe"] = "hidden_probe"
    center: Array
    scale: Array
    layers: list[tuple[Array, Array]]  # the weights and biases of each

    def of(self, rows: Rows, _neighbors: Neighbors | None = None) -> Floats:
        probabilities = rows.number(self.name).copy()
        states = rows.frame["hidden"]
        has_state = (states.list.len() == len(self.center)).fill_null(False)
        if has_state.any():
            probabilities[has_state.to_numpy()] = self._forward(as_matrix(states.filter(has_state)))
        return probabilities[:, None]

    def _forward(self, states: Any) -> Floats:
        activations = (states.astype(float) - self.center) / self.scale
        *hidden_layers, (output_weights, output_bias) = self.layers
        for weights, biases in hidden_layers:
            activations = (activations @ weights + biases).clip(min=0)  # ReLU
        logits = activations @ output_weights + output_bias
        return sigmoid(logits[:, 0])


class TemperatureScaledScore(BaseSignal):
    """Another method's score, with its logit divided by a temperature."""

    kind: Literal["tempered"] = "tempered"
    method: str
    temperature: float
    limits: Limits = USUAL_LIMITS

    def of(self, rows: Rows, _neighbors: Neighbors | None = None) -> Floats:
        with np.errstate(invalid="ignore"):
            return sigmoid(logit(rows.number(SCORE_PREFIX + self.method), self.limits) / self.temperature)[:, None]


# The signals that are also confidence methods in their own right.
Trained = Annotated[LinearProbe | HiddenProbe | TemperatureScaledScore, Field(discriminator="kind")]
Signal = Annotated[
    NumericSignal
    | NormalScore
    | ScoreByLabel
    | PlainScore
    | ShapeSignal
    | NeighborList
    | Neighborhoods
    | LinearProbe
    | HiddenProbe
    | TemperatureScaledScore,
    Field(discriminator="kind"),
]
