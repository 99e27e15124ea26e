"""The reference set, and each question's nearest neighbours in it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant._internal.hashing import integer_hashes
from calibrant.calibration.rows import Rows
from calibrant.calibration.saved import Array, Saved
from calibrant.tables import NEIGHBOR_FEATURES

PAIRS_AT_ONCE, ROWS_AT_ONCE = 2**24, 256  # no more of the all-pairs matrix is ever held
SPARE = 8  # found beyond those wanted, in case the exact similarities rank them otherwise
ROUNDING = 1e-6  # by which a product in single precision may be off
OWN_GROUP = -2.0  # below any cosine


@dataclass(frozen=True)
class Neighbors:
    """For each question, nearest first: places in the reference set, their labels and their similarities."""

    places: NDArray[np.int32]
    labels: NDArray[np.float32]
    similarities: NDArray[np.float32]

    @property
    def summary(self) -> dict[str, NDArray[np.float32]]:
        return {
            "label_mean": self.labels.mean(1),
            "label_std": self.labels.std(1),
            "similarity_mean": self.similarities.mean(1),
            "similarity_std": self.similarities.std(1),
        }


class Reference(Saved):
    """Labelled questions, with the share of each one's answers that were right."""

    ids: list[str]
    groups: Array
    labels: Array
    vectors: Array
    k: int

    @classmethod
    def of(cls, rows: Rows, k: int, groups: NDArray[Any] | None = None) -> "Reference":
        """`groups` are codes of rows that are never each other's neighbours, in place of their own groups."""
        first = rows.frame["example_id"].is_first_distinct().to_numpy()
        frame = rows.frame.select("example_id", share=pl.col("correct").mean().over("example_id")).filter(first)
        kin = (group_codes(rows) if groups is None else groups)[first]
        # Every question must have k neighbours outside its own group.
        outside = frame.height - np.unique_counts(kin).counts.max(initial=0)
        return cls(
            ids=frame["example_id"].to_list(),
            groups=kin,
            labels=frame["share"].to_numpy().astype(np.float32),
            vectors=rows.vectors if first.all() else rows.vectors[first],
            k=int(min(k, outside)),
        )

    def search(self, vectors: NDArray[np.float32], groups: NDArray[Any], exact: bool = True) -> Neighbors:
        """A question's own group is never among its neighbours: that would leak its label.

        The size of a batch sways the last bits of a product. With `exact`, a row's result does not depend on it.
        """
        places = np.empty((len(groups), self.k), np.int32)
        similarities = np.empty((len(groups), self.k), np.float32)
        shortlist = min(self.k + SPARE, len(self.ids))
        step = min(max(PAIRS_AT_ONCE // len(self.ids), 1), ROWS_AT_ONCE)
        for start in range(0, len(groups), step):
            batch = slice(start, start + step)
            # For a lone row, BLAS's threads gain nothing, and then spin in the way of the encoder's.
            rough = (
                np.einsum("rd,kd->rk", vectors, self.vectors) if len(groups) == 1 else vectors[batch] @ self.vectors.T
            )
            rough[groups[batch, None] == self.groups] = OWN_GROUP
            nearest = np.sort(np.argpartition(rough, -shortlist)[:, -shortlist:])
            found = np.take_along_axis(rough, nearest, 1)
            if exact:
                precise = np.einsum("rd,rkd->rk", vectors[batch], self.vectors[nearest], dtype=float)
                found = np.where(found == OWN_GROUP, found, precise.astype(np.float32))
            order = np.argsort(-found, stable=True)[:, : self.k]
            places[batch], similarities[batch] = (np.take_along_axis(each, order, 1) for each in (nearest, found))
            if exact:
                # Where more questions tie than the shortlist holds, the processor would choose among them.
                is_near = rough >= similarities[batch, -1:] - ROUNDING
                for row in np.flatnonzero(is_near.sum(1) > shortlist):
                    at = start + row
                    places[at], similarities[at] = self._rank(vectors[at], np.flatnonzero(is_near[row]))
        return Neighbors(places, self.labels[places], similarities)

    def _rank(self, vector: NDArray[np.float32], candidates: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.float32]]:
        """The places and exact similarities of the nearest candidates. Of those that tie, the first are taken."""
        similarities = np.einsum("d,kd->k", vector, self.vectors[candidates], dtype=float).astype(np.float32)
        order = np.argsort(-similarities, stable=True)[: self.k]
        return candidates[order], similarities[order]


def group_codes(rows: Rows) -> NDArray[Any]:
    return integer_hashes(rows.frame["group_id"]).to_numpy()


def describe_neighbors(rows: Rows, training: Rows, k: int) -> pl.DataFrame:
    """The rows of `neighbor_features`; none until two groups have labels."""
    reference = Reference.of(training, k)
    if not reference.k:
        return NEIGHBOR_FEATURES.empty()
    found = reference.search(rows.vectors, group_codes(rows))
    ids = pl.Series(reference.ids).gather(found.places.ravel()).reshape(found.places.shape)
    described = pl.DataFrame({"neighbor_ids": ids, **vars(found), **found.summary})
    is_reference = pl.col("example_id").is_in(reference.ids)
    return rows.frame.select("example_id", is_reference=is_reference).hstack(described).unique("example_id")
