"""Nearest-neighbour search among the labelled questions, which are called the reference set."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant._internal.column_hashes import integer_hashes
from calibrant.calibration.neighbor_index import NeighborIndex
from calibrant.calibration.rows import Rows
from calibrant.calibration.saved import Array, Saved
from calibrant.tables import NEIGHBOR_FEATURES

# The matrix of all similarities is computed in batches of rows, to bound its memory.
MAX_PAIRS_PER_BATCH = 2**24
MAX_ROWS_PER_BATCH = 256
EXTRA_CANDIDATES = 8  # shortlisted beyond k, in case double precision ranks them differently
FLOAT32_TOLERANCE = 1e-6  # by which a similarity computed in single precision may be off
EXCLUDED = -2.0  # the similarity given to a question's own group, which is below any cosine
MIN_INDEXED = 20_000  # questions. A smaller reference set is searched in full
INDEX_MARGIN = 1.25  # times the neighbours that are needed, since some of those found are in the question's own group

Found = tuple[NDArray[np.int32], NDArray[np.float32]]  # the indices and the similarities of `Neighbors`


@dataclass(frozen=True)
class Neighbors:
    """Each question's neighbours, nearest first. Every array has the shape (n_questions, k)."""

    indices: NDArray[np.int32]  # into the reference set
    labels: NDArray[np.float32]
    similarities: NDArray[np.float32]

    @property
    def summary(self) -> dict[str, NDArray[np.float32]]:
        """The mean and standard deviation of each question's neighbours' labels and similarities."""
        return {
            "label_mean": self.labels.mean(1),
            "label_std": self.labels.std(1),
            "similarity_mean": self.similarities.mean(1),
            "similarity_std": self.similarities.std(1),
        }


class Reference(Saved):
    """The reference set: labelled questions among which the `k` nearest neighbours are searched."""

    ids: list[str]
    groups: Array
    labels: Array  # the share of each question's answers that were right
    vectors: Array
    k: int
    index: NeighborIndex | None = None

    @classmethod
    def of(cls, rows: Rows, k: int, groups: NDArray[Any] | None = None) -> "Reference":
        """Build the reference set from the distinct questions of these rows.

        Rows with the same code in `groups` are never each other's neighbours. By default, the codes are their groups'.
        """
        if groups is None:
            groups = group_codes(rows)
        # A question that is often repeated would otherwise fill its neighbours' whole lists.
        is_within_limit = pl.int_range(pl.len()).over("group_id") < rows.repeat_limit
        is_used = pl.col("example_id").is_first_distinct() & is_within_limit
        is_first_answer = rows.frame.select(is_used).to_series().to_numpy()
        accuracy = pl.col("correct").mean().over("example_id")
        questions = rows.frame.select("example_id", accuracy=accuracy).filter(is_first_answer)
        question_groups = groups[is_first_answer]
        # Every question must have k neighbours outside its own group.
        max_k = questions.height - np.unique_counts(question_groups).counts.max(initial=0)
        return cls(
            ids=questions["example_id"].to_list(),
            groups=question_groups,
            labels=questions["accuracy"].to_numpy().astype(np.float32),
            vectors=rows.vectors if is_first_answer.all() else rows.vectors[is_first_answer],
            k=int(min(k, max_k)),
        )

    def indexed(self) -> "Reference":
        """Return the reference set with an approximate index, if it is large enough to need one."""
        if len(self.ids) < MIN_INDEXED:
            return self
        return self.model_copy(update={"index": NeighborIndex.of(self.vectors)})

    def fingerprint(self) -> str:
        content = hashlib.sha256(json.dumps([self.ids, self.k]).encode())
        for array in (self.groups, self.labels, self.vectors):
            content.update(np.ascontiguousarray(array).data)
        return content.hexdigest()

    def groups_of(self, rows: Rows) -> NDArray[Any]:
        """Return the code of the group that each row has here: its own if the fit had that, or else its context's."""
        codes = group_codes(rows)
        if "document_id" not in rows.frame:
            return codes
        by_context = integer_hashes(rows.frame["document_id"].fill_null(rows.frame["group_id"])).to_numpy()
        return np.where(np.isin(codes, self.groups), codes, by_context)

    def search(self, vectors: NDArray[np.float32], groups: NDArray[Any], exact: bool = True) -> Neighbors:
        """Return the `k` nearest reference questions to each vector, by cosine similarity.

        A question's own group is never among its neighbours, because that would leak its label.

        The last bits of a matrix product depend on the size of the batch. With `exact`, the nearest candidates are
        computed again in double precision, so that a row's result does not depend on the other rows.
        """
        if not self.k:
            indices, similarities = np.empty((len(groups), 0), np.int32), np.empty((len(groups), 0), np.float32)
        elif self.index:
            indices, similarities = self._search_index(self.index, vectors, groups, exact)
        else:
            indices, similarities = self._search_all(vectors, groups, exact)
        return Neighbors(indices, self.labels[indices], similarities)

    def _search_index(
        self, index: NeighborIndex, vectors: NDArray[np.float32], groups: NDArray[Any], exact: bool
    ) -> Found:
        indices = np.empty((len(groups), self.k), np.int32)
        similarities = np.empty((len(groups), self.k), np.float32)
        largest_share = np.unique_counts(self.groups).counts.max() / len(self.ids)
        count = int(INDEX_MARGIN * self.k / (1 - largest_share)) + EXTRA_CANDIDATES
        for start in range(0, len(groups), MAX_ROWS_PER_BATCH):
            batch = slice(start, start + MAX_ROWS_PER_BATCH)
            scores, shortlist = index.search(self.vectors, vectors[batch], count)
            if exact:
                scores = self._similarities(vectors[batch], shortlist)
            scores[(shortlist < 0) | (self.groups[shortlist] == groups[batch, None])] = EXCLUDED
            order = np.lexsort((shortlist, -scores))[:, : self.k]
            indices[batch] = np.take_along_axis(shortlist, order, axis=1)
            similarities[batch] = np.take_along_axis(scores, order, axis=1)
        has_too_few = similarities[:, -1] == EXCLUDED
        indices[has_too_few], similarities[has_too_few] = self._search_all(
            vectors[has_too_few], groups[has_too_few], exact
        )
        return indices, similarities

    def _search_all(self, vectors: NDArray[np.float32], groups: NDArray[Any], exact: bool) -> Found:
        n_rows = len(groups)
        indices = np.empty((n_rows, self.k), np.int32)
        similarities = np.empty((n_rows, self.k), np.float32)
        shortlist_size = min(self.k + EXTRA_CANDIDATES, len(self.ids))
        batch_size = min(max(MAX_PAIRS_PER_BATCH // len(self.ids), 1), MAX_ROWS_PER_BATCH)
        for start in range(0, n_rows, batch_size):
            batch = slice(start, start + batch_size)
            if n_rows == 1:
                # einsum avoids BLAS, whose threads gain nothing on one row and then spin in the way of the encoder's.
                approximate = np.einsum("rd,kd->rk", vectors, self.vectors)
            else:
                approximate = vectors[batch] @ self.vectors.T
            approximate[groups[batch, None] == self.groups] = EXCLUDED

            # The shortlist is put in the order of the reference set, so that the stable sort breaks ties by that.
            shortlist = np.sort(np.argpartition(approximate, -shortlist_size)[:, -shortlist_size:])
            scores = np.take_along_axis(approximate, shortlist, axis=1)
            if exact:
                scores = np.where(scores == EXCLUDED, scores, self._similarities(vectors[batch], shortlist))
            order = np.argsort(-scores, stable=True)[:, : self.k]
            indices[batch] = np.take_along_axis(shortlist, order, axis=1)
            similarities[batch] = np.take_along_axis(scores, order, axis=1)

            if exact:
                # If more questions tie than the shortlist holds, which of them it holds depends on the processor.
                # For such a row, all of them are ranked.
                is_contender = approximate >= similarities[batch, -1:] - FLOAT32_TOLERANCE
                for row_in_batch in np.flatnonzero(is_contender.sum(axis=1) > shortlist_size):
                    row = start + row_in_batch
                    contenders = np.flatnonzero(is_contender[row_in_batch])
                    indices[row], similarities[row] = self._rank(vectors[row], contenders)
        return indices, similarities

    def _similarities(self, vectors: NDArray[np.float32], shortlist: NDArray[Any]) -> NDArray[np.float32]:
        """Return each vector's similarity to the questions of its shortlist, computed in double precision."""
        similarities = np.empty(shortlist.shape, np.float32)
        # A row at a time fits the processor's cache, which makes it four times as quick as the whole batch at once.
        for row, vector in enumerate(vectors.astype(float)):
            similarities[row] = np.vecdot(self.vectors.take(shortlist[row], axis=0).astype(float), vector)
        return similarities

    def _rank(self, vector: NDArray[np.float32], candidates: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.float32]]:
        """Return the indices and exact similarities of the `k` nearest candidates. Ties go to the lower index."""
        similarities = self._similarities(vector[None], candidates[None])[0]
        order = np.argsort(-similarities, stable=True)[: self.k]
        return candidates[order], similarities[order]


def group_codes(rows: Rows) -> NDArray[Any]:
    """Return an integer for each row's group, which is the same in every run."""
    return integer_hashes(rows.frame["group_id"]).to_numpy()


def describe_neighbors(rows: Rows, reference: Reference) -> pl.DataFrame:
    """Return the rows of `neighbor_features`. There are none until at least two groups have labels."""
    if not (reference.k and len(rows)):
        return NEIGHBOR_FEATURES.empty()
    neighbors = reference.search(rows.vectors, reference.groups_of(rows))
    neighbor_ids = pl.Series(reference.ids).gather(neighbors.indices.ravel()).reshape(neighbors.indices.shape)
    features = pl.DataFrame(
        {
            "neighbor_ids": neighbor_ids,
            "labels": neighbors.labels,
            "similarities": neighbors.similarities,
            **neighbors.summary,
        }
    )
    is_reference = pl.col("example_id").is_in(reference.ids)
    return rows.frame.select("example_id", is_reference=is_reference).hstack(features).unique("example_id")
