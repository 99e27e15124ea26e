"""The section on a pairwise judge."""

import polars as pl

from calibrant.pairwise.metrics import headlines
from calibrant.pairwise.tables import PAIRWISE
from calibrant.report.parts import Section
from calibrant.report.results import Results

NAMES = {
    "consistency": "Same verdict in both orders",
    "position_bias": "Position bias",
    "judged_win_rate": "Win rate, by the judge",
    "win_rate": "Win rate, corrected by labels",
}


def leading_section(results: Results) -> Section | None:
    figures = results.warehouse.read(PAIRWISE, results.name)
    if figures.is_empty():
        return None
    guide = " ".join(headlines(lambda _: figures))
    guide += " Position bias is that share of its verdicts less 50%, so a fair judge has none. Intervals are 95%."
    table = figures.select("value", "low", "high", figure=pl.col("metric").replace(NAMES), rows="n")
    return Section("Is the judge fair, and who wins?", guide, table=table.select("figure", pl.exclude("figure")))
