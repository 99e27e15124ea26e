"""An approximate index for large reference sets: Faiss's inverted file, over vectors of one byte a dimension.

The vectors are clustered into cells, and a search looks only in the cells nearest to the question. The cells are saved
with the calibrator, so a service finds the same neighbours as the pipeline.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PrivateAttr

from calibrant.calibration.saved import Array, Saved

CELLS_PER_ROOT = 4  # times the square root of the number of vectors
CELLS_SEARCHED = 24
NEAR_TIE = 1e-5  # more than single precision can be off by
KMEANS_ROUNDS = 5
KMEANS_SAMPLE = 25  # vectors for each cell


class NeighborIndex(Saved):
    centroids: Array
    cells: Array  # that of each vector

    _searcher: Any = PrivateAttr(None)

    @classmethod
    def of(cls, vectors: NDArray[np.float32]) -> "NeighborIndex":
        import faiss

        kmeans = faiss.Kmeans(
            vectors.shape[1],
            int(CELLS_PER_ROOT * len(vectors) ** 0.5),
            niter=KMEANS_ROUNDS,
            spherical=True,
            min_points_per_centroid=1,
            max_points_per_centroid=KMEANS_SAMPLE,
        )
        kmeans.train(vectors)
        return cls(centroids=kmeans.centroids, cells=kmeans.assign(vectors)[1])

    def search(
        self, indexed: NDArray[np.float32], queries: NDArray[np.float32], count: int
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Return the rough similarities and the indices of up to `count` near vectors, nearest first, and then -1."""
        if self._searcher is None:
            self._searcher = self._build(indexed)
        similarities, indices = self._searcher.search_preassigned(queries, count, self._nearest_cells(queries), None)
        return similarities, indices

    def _nearest_cells(self, queries: NDArray[np.float32]) -> NDArray[np.int64]:
        searched = self._searcher.nprobe
        closeness = queries @ self.centroids.T
        cells = np.argpartition(closeness, -searched)[:, -searched:]
        last = np.take_along_axis(closeness, cells, axis=1).min(axis=1, keepdims=True)
        # A near tie is settled in double precision, so that a question's cells do not depend on the size of its batch.
        if (is_tied := (closeness >= last - NEAR_TIE).sum(axis=1) > searched).any():
            exact = queries[is_tied].astype(float) @ self.centroids.T.astype(float)
            cells[is_tied] = np.argpartition(exact, -searched)[:, -searched:]
        return np.sort(cells)

    def _build(self, vectors: NDArray[np.float32]) -> Any:
        import faiss
        from faiss.contrib.ivf_tools import add_preassigned

        n_cells, n_dimensions = self.centroids.shape
        quantizer = faiss.IndexFlatIP(n_dimensions)
        quantizer.add(self.centroids)
        searcher = faiss.IndexIVFScalarQuantizer(
            quantizer, n_dimensions, n_cells, faiss.ScalarQuantizer.QT_8bit, faiss.METRIC_INNER_PRODUCT, False
        )
        searcher.train(vectors)  # this finds only each dimension's range, since the cells are given
        add_preassigned(searcher, vectors, self.cells)  # type: ignore[no-untyped-call]
        searcher.nprobe = min(CELLS_SEARCHED, n_cells)
        return searcher
