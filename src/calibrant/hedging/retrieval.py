"""The hedges that are nearest to each confidence."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.hedging.betas import MEAN, curves, wasserstein

SHORTLIST, KEPT = 30, 5
ROWS_AT_ONCE = 64  # so that the curves being compared stay in the processor's cache


def retrieve(targets: pl.DataFrame, lexicon: pl.DataFrame) -> NDArray[Any]:
    """For each target, places in the lexicon, the best first: shortlisted by mean, and ranked by distance."""
    means, entries = lexicon["mean"].to_numpy(), curves(lexicon)
    found = np.empty((targets.height, min(KEPT, lexicon.height)), int)
    for start in range(0, targets.height, ROWS_AT_ONCE):
        batch = targets.slice(start, ROWS_AT_ONCE)
        shortlist = np.argsort(abs(batch.select(MEAN).to_numpy() - means), stable=True)[:, :SHORTLIST]
        distances = wasserstein(curves(batch)[:, None], entries[shortlist])
        found[start : start + ROWS_AT_ONCE] = np.take_along_axis(
            shortlist, np.argsort(distances, stable=True)[:, :KEPT], 1
        )
    return found
