"""The sample of an experiment's answers in which scores are ranked, and that percentiles refer to."""

import polars as pl

from calibrant._internal.column_hashes import uniform
from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.rows import Rows
from calibrant.calibration.systems import SYSTEM, current_systems
from calibrant.monitoring.recency import within_window
from calibrant.steps.loading import is_among, load_rows, traffic
from calibrant.steps.step import StepContext

MAX_EXAMPLES = 2000  # which place a percentile to about one point
MAX_NEW_SHARE = 1 / 3  # of the traffic, that may have come since it was sampled


def sample_traffic(context: StepContext) -> Rows:
    ids = _current_ids(context)
    return load_rows(context, ids.gather(uniform(ids, "traffic").arg_sort().head(MAX_EXAMPLES)))


def is_outgrown(champion: CalibratorVersion, context: StepContext, arrivals: pl.DataFrame) -> bool:
    """Whether so many answers have come since the champion's sample that it should be drawn again."""
    if champion.traffic is None:
        return True
    is_new = pl.col("night") > champion.traffic_night
    if not arrivals.select(is_new.any()).item():
        return False
    ids = _current_ids(context)
    return arrivals.filter(is_new, is_among(ids))["example_id"].n_unique() > MAX_NEW_SHARE * len(ids)


def _current_ids(context: StepContext) -> pl.Series:
    """Return the recent examples of the current systems. Test rows only report, unless there are no others."""
    rows = within_window(traffic(context), context.experiment.recency)
    for is_preferred in (SYSTEM.is_in(current_systems(rows)), pl.col("split") != "test"):
        preferred = rows.filter(is_preferred)
        rows = preferred if preferred.height else rows
    return rows["example_id"].unique().sort()
