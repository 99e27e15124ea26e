"""How the calibrator does without its second opinions, in words."""

from collections.abc import Callable

import polars as pl

from calibrant import tables
from calibrant.metrics.headlines import SPLIT_NAMES, percent, reported_split
from calibrant.metrics.summary import WITHOUT_OPINIONS_SLICE
from calibrant.tables import Table


def headlines(read: Callable[[Table], pl.DataFrame]) -> list[str]:
    """Describe how the calibrator does on rows that come without their second opinions, if it reads any."""
    metrics = read(tables.METRICS)
    figures = dict(
        metrics.filter(slice=WITHOUT_OPINIONS_SLICE, split=reported_split(metrics))["metric", "value"].rows()
    )
    if not figures:
        return []
    auroc, ece = percent(figures["auroc"]), percent(figures["ece"])
    rows = f"the {SPLIT_NAMES[reported_split(metrics)]} rows"
    return [f"Without second opinions, the calibrated AUROC on {rows} would be {auroc}, and the ECE {ece}."]
