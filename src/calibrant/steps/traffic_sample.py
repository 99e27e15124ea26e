"""The sample of an experiment's answers that percentiles refer to.

It follows from the rows alone, so a rebuild draws the same one. It stays the same while a few files are added or
deleted, or each night would have to give every row its percentile again.
"""

from itertools import accumulate

import polars as pl

from calibrant._internal.hashing import digest
from calibrant.calibration.systems import SYSTEM, current_systems
from calibrant.datasets.sources import natural_order
from calibrant.monitoring.recency import within_window
from calibrant.steps.loading import is_among
from calibrant.steps.step import StepContext
from calibrant.steps.traffic import traffic

MAX_EXAMPLES = 2000  # which place a percentile to about one point
GROWTH = 1.5
MANY_ROWS, OLDEST_SHARE = 25_000, 0.25


def sample_ids(context: StepContext) -> pl.Series:
    """Draw from the recent examples of the current systems. Test rows only report, unless there are no others."""
    rows = within_window(traffic(context), context.experiment.recency)
    rows = rows.select("example_id", "system", "split", "timestamp", "file", "log_deleted", "sample_place")
    for is_preferred in (
        SYSTEM.is_in(current_systems(rows)),
        pl.col("log_deleted").is_null(),
        pl.col("split") != "test",
    ):
        preferred = rows.filter(is_preferred)
        rows = preferred if preferred.height else rows
    rows = rows.filter(pl.col("file").is_in(_settled_files(rows["file"])))
    examples = rows.filter(pl.col("example_id").ne_missing(pl.col("example_id").shift()))  # they are sorted by it
    return examples.bottom_k(MAX_EXAMPLES, by=["sample_place", "example_id"])["example_id"].sort()


def sample_fingerprint(ids: pl.Series, arrivals: pl.DataFrame) -> str:
    return digest(arrivals.filter(is_among(ids))["signature"].sort().to_list())


def _settled_files(files: pl.Series) -> list[str]:
    """Return the files up to the last whole step. A step takes as many as make the rows GROWTH times as many."""
    counts = sorted(files.value_counts().rows(), key=lambda pair: natural_order(pair[0]))
    if len(files) > MANY_ROWS:
        counts = counts[_lasting_start(counts) :]
    total = settled_total = n_settled = 0
    for number, (_, count) in enumerate(counts, 1):
        total += count
        if total >= GROWTH * settled_total:
            settled_total, n_settled = total, number
    return [file for file, _ in counts[:n_settled]]


def _lasting_start(counts: list[tuple[str, int]]) -> int:
    """Return the place of the oldest file to draw from. A hash picks it, so it stays while earlier ones are deleted."""
    rows_before = list(accumulate((count for _, count in counts), initial=0))
    oldest = [place for place in range(len(counts)) if rows_before[place] < OLDEST_SHARE * rows_before[-1]]
    return min(oldest, key=lambda place: digest(counts[place][0]))
