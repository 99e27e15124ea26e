"""What a calibrator reads. Each signal gives a few columns of numbers, with NaN for what it cannot tell."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from calibrant.calibration import shapes
from calibrant.calibration.classifiers import LEAST_PROBABILITY, Floats, logit, sigmoid
from calibrant.calibration.neighbors import Neighbors
from calibrant.calibration.rows import Mask, Rows, as_matrix
from calibrant.calibration.saved import Array, Saved
from calibrant.calibration.terms import Terms
from calibrant.datasets.layout import SCORE_PREFIX

KNOTS = 256
VALUE, LOGIT, LOG, RANK, MISSING = range(5)  # the columns of a `Measure`


class Named(Saved):
    name: str  # signals of one name count as one in a reason. A score's is its column's: `score_<method>`


class Measure(Named):
    """A score or a numeric feature, in several forms. A missing one takes the median, and a flag."""

    kind: Literal["measure"] = "measure"
    knots: Array
    ranks: Array
    median: float

    @classmethod
    def learn(cls, rows: Rows, name: str) -> "Measure":
        values = np.sort(rows.number(name))
        values = values[~np.isnan(values)]
        knots = np.unique(np.quantile(values, np.linspace(0, 1, KNOTS), method="nearest"))
        ranks = (values.searchsorted(knots) + values.searchsorted(knots, "right")) / (2 * len(values))
        return cls(name=name, knots=knots, ranks=ranks, median=float(np.median(values)))

    def of(self, rows: Rows, _found: Neighbors | None = None) -> Floats:
        given = rows.number(self.name)
        values = np.nan_to_num(given, nan=self.median)
        ranks = np.interp(values, self.knots, self.ranks)
        is_share = self.knots[0] >= 0 and self.knots[-1] <= 1
        shares = (values if is_share else ranks).clip(LEAST_PROBABILITY, 1)
        within = values.clip(self.knots[0], self.knots[-1])
        return np.column_stack([within, logit(shares), np.log(shares), ranks, np.isnan(given)])


class PlainScore(Named):
    """A score as the published recipe reads it."""

    kind: Literal["plain_score"] = "plain_score"
    median: float

    def of(self, rows: Rows, _found: Neighbors) -> Floats:
        given = rows.number(self.name)
        return np.column_stack([np.nan_to_num(given, nan=self.median), np.isnan(given)])


class Shape(Named):
    kind: Literal["shape"] = "shape"
    part: str  # a text field, `echo` or `choice`

    def of(self, rows: Rows, _found: Neighbors | None = None) -> Floats:
        special = {"echo": shapes.of_echo, "choice": shapes.of_choice}.get(self.part)
        return special(rows) if special else shapes.of_text(rows, self.part)


class NeighborList(Named):
    """Each neighbour's label and similarity, and their summaries, as published."""

    kind: Literal["neighbor_list"] = "neighbor_list"

    def of(self, _rows: Rows, found: Neighbors) -> Floats:
        return np.column_stack([found.labels, found.similarities, *found.summary.values()]).astype(float)


class Neighborhoods(Named):
    """The accuracy and similarity of the nearest questions, at several sizes; and the nearest one's similarity."""

    kind: Literal["neighborhoods"] = "neighborhoods"
    sizes: list[int]

    def of(self, _rows: Rows, found: Neighbors, allowed: Mask | None = None) -> Floats:
        allowed = np.ones(found.places.shape, bool) if allowed is None else allowed
        turn = allowed.cumsum(1, dtype=np.int16)

        def mean(values: Any, size: int) -> Floats:
            taken = allowed & (turn <= size)
            with np.errstate(invalid="ignore"):
                return np.asarray(values.sum(1, where=taken, dtype=float) / taken.sum(1))

        means = [mean(values, size) for values in (found.labels, found.similarities) for size in self.sizes]
        return np.column_stack([*means, mean(found.similarities, 1)])


class Probe(Named):
    """The chance of being right, as a linear function of a text's terms, the question's embedding, or both."""

    kind: Literal["probe"] = "probe"
    terms: Terms | None
    term_weights: Array
    vector_weights: Array
    intercept: float

    def of(self, rows: Rows, _found: Neighbors | None = None) -> Floats:
        total = np.full(len(rows), self.intercept)
        if self.terms:
            total += self.terms.matrix(rows) @ self.term_weights
        if len(self.vector_weights):
            total += np.einsum("rd,d->r", rows.vectors, self.vector_weights, dtype=float)
        return total.clip(0, 1)[:, None]


class HiddenProbe(Named):
    """A small network on the model's hidden state. A row that brings the score itself needs no state."""

    kind: Literal["hidden_probe"] = "hidden_probe"
    center: Array
    scale: Array
    layers: list[tuple[Array, Array]]

    def of(self, rows: Rows, _found: Neighbors | None = None) -> Floats:
        chances, states = rows.number(self.name).copy(), rows.frame["hidden"]
        if (usable := (states.list.len() == len(self.center)).fill_null(False)).any():
            chances[usable.to_numpy()] = self.chances(as_matrix(states.filter(usable)))
        return chances[:, None]

    def chances(self, states: Any) -> Floats:
        values = (states.astype(float) - self.center) / self.scale
        for at, (weights, biases) in enumerate(self.layers):
            values = (values.clip(0) if at else values) @ weights + biases
        return sigmoid(values[:, 0])


class Tempered(Named):
    """Another score, with its logit divided by a temperature."""

    kind: Literal["tempered"] = "tempered"
    method: str
    temperature: float

    def of(self, rows: Rows, _found: Neighbors | None = None) -> Floats:
        with np.errstate(invalid="ignore"):
            return sigmoid(logit(rows.number(SCORE_PREFIX + self.method)) / self.temperature)[:, None]


Trained = Annotated[Probe | HiddenProbe | Tempered, Field(discriminator="kind")]
Signal = Annotated[
    Measure | PlainScore | Shape | NeighborList | Neighborhoods | Probe | HiddenProbe | Tempered,
    Field(discriminator="kind"),
]
