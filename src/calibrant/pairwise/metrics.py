"""A pairwise judge's figures, in words."""

from collections.abc import Callable

import polars as pl

from calibrant.metrics.headlines import percent, percent_range
from calibrant.pairwise.tables import PAIRWISE
from calibrant.tables import Table


def headlines(read: Callable[[Table], pl.DataFrame]) -> list[str]:
    figures = {row["metric"]: row for row in read(PAIRWISE).iter_rows(named=True)}
    if "consistency" not in figures:
        return [f"There is no win rate: {row['reason']}." for row in figures.values()]
    judged, corrected = figures["judged_win_rate"], figures["win_rate"]
    by_people = (
        f"Corrected by the labels, that is {percent(corrected['value'])} "
        f"({percent_range(corrected['low'], corrected['high'])})."
        if corrected["value"] is not None
        else f"That cannot be corrected yet: {corrected['reason']}"
    )
    return [
        f"The judge gives the same verdict in both orders for {percent(figures['consistency']['value'])} of the pairs, "
        f"and {percent(0.5 + figures['position_bias']['value'])} of its verdicts go to the response shown first.",
        f"By the judge, response {judged['label']} wins {percent(judged['value'])}. {by_people}",
    ]
