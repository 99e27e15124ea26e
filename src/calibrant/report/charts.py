"""The charts of one fit, as Vega-Lite. Users' text reaches them only as data, and never as part of an expression."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import polars as pl

Chart = alt.Chart | alt.LayerChart
# These stay apart for the colour-blind.
BLUE, ORANGE, GREEN, RED, GREY, INK = "#1f6fb2", "#d9822b", "#1b9e77", "#c2410c", "#98a2b3", "#344054"
STAGES = {"raw": ORANGE, "calibrated": BLUE, "other": GREY}
SHARE, SHARE_AXIS = alt.Scale(domain=[0, 1]), alt.Axis(format="%", tickCount=5)
# Left to itself, Vega labels a value that never changes with a whole number: 0.5 as 1.
FIGURE_AXIS = alt.Axis(format=".5~r", tickCount=4)
HEIGHT, LOW_HEIGHT, ROW_HEIGHT, LABEL_WIDTH = 260, 130, 22, 150
NAME_SPAN = (0.6, 0.08)  # the shares of a plot's width and height that a name needs to itself
STYLE = {
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "gridColor": "#eef1f5",
        "domainColor": "#d0d5dd",
        "tickColor": "#d0d5dd",
        "labelColor": INK,
        "labelFontSize": 11,
        "titleColor": INK,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
    },
    "legend": {"orient": "top", "title": None, "labelColor": INK, "labelFontSize": 12, "symbolOpacity": 1},
}


def specification(chart: Chart, width: int | str = "container") -> dict[str, Any]:
    fitted = {"width": width, "autosize": {"type": "fit-x", "contains": "padding"}, "config": STYLE}
    return chart.to_dict(validate=False) | fitted  # the tests validate, which takes far longer than the rest


def colours(field: str, palette: dict[str, str], rows: pl.DataFrame) -> alt.Color:
    """The legend names only those that occur."""
    used = {name: colour for name, colour in palette.items() if name in rows[field]}
    return alt.Color(f"{field}:N", scale=alt.Scale(domain=list(used), range=list(used.values())))


def tips(*plain: str, **formats: str) -> list[alt.Tooltip]:
    return [*map(alt.Tooltip, plain), *(alt.Tooltip(name, format=form) for name, form in formats.items())]


def listed(field: str, order: Sequence[str]) -> alt.Y:
    """An axis with a line for each name."""
    axis = alt.Axis(title=None, labelLimit=LABEL_WIDTH, ticks=False, domain=False, labelPadding=8)
    return alt.Y(f"{field}:N", scale=alt.Scale(domain=list(dict.fromkeys(order))), axis=axis)


def reliability(bins: pl.DataFrame, stage: str) -> Chart:
    """Each bin's count stands above the plot, where no interval can run into it."""
    x = alt.X("confidence:Q", title="Confidence", scale=SHARE, axis=SHARE_AXIS)
    y = alt.Y("accuracy:Q", title="Share that was right", scale=SHARE, axis=SHARE_AXIS)
    perfect = alt.Chart(pl.DataFrame({"confidence": [0, 1], "accuracy": [0, 1]}))
    counted = bins.with_columns(middle=(pl.col("bin_low") + pl.col("bin_high")) / 2)
    base, colour = alt.Chart(counted).encode(x, y), STAGES[stage]
    details = tips("n", confidence=".1%", accuracy=".1%", accuracy_low=".1%", accuracy_high=".1%")
    count = alt.Chart(counted).transform_calculate(count="format(datum.n, datum.n < 1000 ? 'd' : '.2~s')")
    return alt.LayerChart(
        layer=[
            perfect.mark_line(color=GREY, strokeDash=[4, 4], strokeWidth=1).encode(x, y),
            base.mark_rule(color=colour, opacity=0.45, strokeWidth=2).encode(y="accuracy_low:Q", y2="accuracy_high:Q"),
            base.mark_line(color=colour),
            base.mark_circle(color=colour, opacity=1, size=70).encode(tooltip=details),
            count.mark_text(color=INK, fontSize=10).encode(x="middle:Q", y=alt.value(-12), text="count:N"),
        ],
        height=HEIGHT,
    )


def histogram(bins: pl.DataFrame) -> Chart:
    """Right answers stand on the line, and wrong ones hang from it."""
    signed = bins.with_columns(signed=pl.when(outcome="right").then("answers").otherwise(-pl.col("answers")))
    span = alt.Scale(domain=[bins["low"][0], bins["high"][0]], nice=False)
    counts = alt.Axis(title=None, labelExpr="format(abs(datum.value), '~s')", tickCount=4, tickMinStep=1)
    chart: Chart = (
        alt.Chart(signed.drop("low", "high"), height=LOW_HEIGHT)
        .mark_rect(stroke="white", strokeWidth=0.5)
        .encode(
            alt.X("start:Q", scale=span, axis=alt.Axis(title=None, tickCount=5, grid=False)),
            alt.X2("stop:Q"),
            alt.Y("signed:Q", axis=counts),
            alt.Y2Datum(0),
            colours("outcome", {"right": GREEN, "wrong": RED}, signed).legend(None),
            tooltip=tips("outcome", "answers", start=".3~g", stop=".3~g"),
        )
    )
    return chart


def risk_coverage(curves: pl.DataFrame, chosen: dict[str, Any], target: float | None) -> Chart:
    """`chosen` has the `threshold` in use, with its `coverage` and `risk`."""
    x = alt.X("coverage:Q", title="Share answered, from the surest down", scale=SHARE, axis=SHARE_AXIS)
    y = alt.Y("risk:Q", title="Share of those that was wrong", axis=SHARE_AXIS)
    base = alt.Chart(curves).encode(x, y, colours("stage", STAGES, curves))
    details = tips("method", "n", threshold=".3f", coverage=".1%", risk=".1%")
    layers = [base.mark_line(), base.mark_circle(size=12, opacity=1).encode(tooltip=details)]
    if target:
        line = alt.Chart(pl.DataFrame({"risk": target, "label": f"target: {100 * target:g}%"})).encode(y)
        layers.append(line.mark_rule(color=RED, strokeDash=[4, 4]))
        layers.append(line.mark_text(color=RED, align="right", dy=10).encode(x=alt.value("width"), text="label:N"))
    if chosen["risk"] is not None:
        label = f"answer from {chosen['threshold']:.2f}"
        spot = alt.Chart(pl.DataFrame({**chosen, "label": label}).select("coverage", "risk", "label")).encode(x)
        side: dict[str, Any] = {"align": "right", "dx": -6} if chosen["coverage"] > 0.5 else {"align": "left", "dx": 6}
        layers.append(spot.mark_rule(color=INK, strokeDash=[2, 3]))
        layers.append(spot.mark_point(color=INK, size=110, opacity=1).encode(y))
        layers.append(spot.mark_text(color=INK, fontWeight="bold", **side).encode(y=alt.value(8), text="label:N"))
    return alt.LayerChart(layer=layers, height=HEIGHT)


def intervals(rows: pl.DataFrame, title: str, zero: bool = False) -> Chart:
    """A line for each `name`, with a `value`, `low` and `high` for each `stage`. A `floor`, if any, is a tick."""
    y, several = listed("name", rows["name"].to_list()), rows["name"].is_duplicated().any()
    x = alt.X("value:Q", title=title, scale=alt.Scale(zero=zero), axis=FIGURE_AXIS)
    colour = colours("stage", STAGES, rows)
    base = alt.Chart(rows).encode(y, colour if several else colour.legend(None))
    base = base.encode(alt.YOffset("stage:N", sort=list(STAGES))) if several else base
    layers = [
        base.mark_rule(strokeWidth=2, opacity=0.45).encode(x="low:Q", x2="high:Q"),
        base.mark_circle(size=70, opacity=1).encode(x, tooltip=tips("name", value=".3f", low=".3f", high=".3f")),
    ]
    if "floor" in rows:
        layers.append(alt.Chart(rows).mark_tick(color=INK, size=12).encode(y, x="floor:Q"))
    return alt.LayerChart(layer=layers, height=ROW_HEIGHT * rows.height)


def quality_against_cost(rows: pl.DataFrame) -> Chart:
    base = alt.Chart(_named_where_there_is_room(rows)).encode(
        alt.X("tokens:Q", title="Tokens for each question, beyond the answer", axis=alt.Axis(tickCount=5)),
        alt.Y("auroc:Q", title="AUROC", scale=alt.Scale(zero=False, padding=16), axis=FIGURE_AXIS),
    )
    inward = alt.ExprRef(expr="scale('x', datum.tokens) > width / 2 ? 'right' : 'left'")
    return alt.LayerChart(
        layer=[
            base.mark_circle(size=80, opacity=0.9).encode(
                colours("stage", STAGES, rows).legend(None), tooltip=tips("method", auroc=".3f", tokens=",.0f")
            ),
            base.mark_text(color=INK, dy=-11, align=inward).encode(text="label:N"),
        ],
        height=HEIGHT,
    )


def _named_where_there_is_room(rows: pl.DataFrame) -> pl.DataFrame:
    """Of methods that lie too close for all their names, the calibrator gets its `label`, or else the best."""
    rows = rows.sort(pl.col("stage") != "calibrated", -pl.col("auroc"), "method")
    points = rows.select("tokens", "auroc").to_numpy()
    room = np.ptp(points, axis=0) * NAME_SPAN
    named: list[int] = []
    for place, point in enumerate(points):
        if (abs(points[named] - point) > room).any(axis=1).all():
            named.append(place)
    return rows.with_columns(label=pl.when(pl.row_index().is_in(named)).then("method").otherwise(pl.lit("")))
