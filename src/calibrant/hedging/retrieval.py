"""Retrieves the hedges whose Betas are nearest to a target confidence."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.hedging.betas import MEAN, cdfs, wasserstein

SHORTLIST = 30  # how many hedges are shortlisted by their mean, as in the paper
KEPT = 5  # how many of those are returned, as in the paper
ROWS_PER_BATCH = 64  # few enough that the CDFs being compared stay in the processor's cache


def retrieve(targets: pl.DataFrame, lexicon: pl.DataFrame) -> NDArray[Any]:
    """Return the lexicon's row numbers of the nearest hedges, best first, in the shape (targets, `KEPT`).

    Hedges are shortlisted by the gap between their mean and the target's, and then ranked by 1-Wasserstein distance.
    """
    hedge_means = lexicon["mean"].to_numpy()
    hedge_cdfs = cdfs(lexicon)
    nearest = np.empty((targets.height, min(KEPT, lexicon.height)), int)
    for start in range(0, targets.height, ROWS_PER_BATCH):
        batch = targets.slice(start, ROWS_PER_BATCH)
        mean_gaps = abs(batch.select(MEAN).to_numpy() - hedge_means)
        shortlist = np.argsort(mean_gaps, stable=True)[:, :SHORTLIST]
        distances = wasserstein(cdfs(batch)[:, None], hedge_cdfs[shortlist])
        best_in_shortlist = np.argsort(distances, stable=True)[:, :KEPT]
        nearest[start : start + ROWS_PER_BATCH] = np.take_along_axis(shortlist, best_in_shortlist, axis=1)
    return nearest
