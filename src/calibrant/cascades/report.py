"""The section that draws each cascade's accuracy against its cost."""

from typing import Any

import altair as alt
import polars as pl

from calibrant.cascades.metrics import describe_cascades, reported_cascades
from calibrant.cascades.tables import CASCADES
from calibrant.config.cascades import CHOSEN
from calibrant.report import charts
from calibrant.report.parts import Figure, Section
from calibrant.report.results import Results

COLOURS = {"one stage alone": charts.ORANGE, "the chosen policy": charts.BLUE}


def leading_section(results: Results) -> Section | None:
    cascades = results.warehouse.read(CASCADES, results.name)
    rows = reported_cascades(cascades.drop("asked", "frontier"))
    if rows.is_empty():
        return None
    figures = []
    for (name, split), own in rows.partition_by("cascade_name", "split", as_dict=True).items():
        frontier = results.query(
            "SELECT accuracy, cost FROM cascade_frontier WHERE cascade_name = ? AND split = ?", name, split
        )
        figures.append(Figure(f"{name}, on {split} rows", _frontier_chart(own, frontier)))
    guide = (
        f"{' '.join(describe_cascades(cascades))} The grey line is the frontier: the policies that did best "
        "for their cost on the training rows. Bars are 95% intervals."
    )
    return Section("What does a cascade save?", guide, figures)


def _frontier_chart(rows: pl.DataFrame, frontier: pl.DataFrame) -> charts.Chart:
    alone, chosen = COLOURS
    rows = rows.with_columns(kind=pl.when(policy=CHOSEN).then(pl.lit(chosen)).otherwise(pl.lit(alone)))
    x = alt.X("cost:Q", title="Mean cost of a question", axis=alt.Axis(format=".2~r", tickCount=4))
    y = alt.Y("accuracy:Q", title="Share that is right", scale=alt.Scale(zero=False), axis=charts.PERCENT_AXIS)
    points = alt.Chart(rows).encode(x, y, charts.colour_by("kind", COLOURS, rows))
    details = charts.tooltips("policy", accuracy=".1%", cost=".3~r")
    is_on_left = pl.col("cost") < pl.col("cost").max() / 2
    sides: list[tuple[pl.Expr, Any, int]] = [(is_on_left, "left", 8), (~is_on_left, "right", -8)]
    labels = [
        alt.Chart(rows.filter(side))
        .mark_text(align=align, dx=shift, dy=9, color=charts.TEXT_COLOUR)
        .encode(x, y, text="policy:N")
        for side, align, shift in sides
    ]
    return alt.LayerChart(
        layer=[
            alt.Chart(frontier).mark_line(color=charts.GREY).encode(x, y),
            points.mark_rule(opacity=0.45, strokeWidth=2).encode(y="accuracy_low:Q", y2="accuracy_high:Q"),
            points.mark_circle(size=90, opacity=1).encode(tooltip=details),
            *labels,
        ],
        height=charts.HEIGHT,
    )
