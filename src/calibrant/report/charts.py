"""The charts of a calibrator's quality, and the styles and encodings that all the report's charts share.

They are built with Altair and drawn by Vega-Lite. Text from a user's file reaches them only as data, and never as part
of a Vega expression, where it could run as code.
"""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import polars as pl

from calibrant.report.results import Outcomes

Chart = alt.Chart | alt.LayerChart

# Colour-blind readers can tell these apart.
BLUE = "#1f6fb2"
ORANGE = "#d9822b"
GREEN = "#1b9e77"
RED = "#c2410c"
GREY = "#98a2b3"
TEXT_COLOUR = "#344054"
# A method's stage is "raw" for the best raw method, "calibrated" for the calibrator, and "other" for the rest.
STAGE_COLOURS = {"raw": ORANGE, "calibrated": BLUE, "other": GREY}

UNIT_SCALE = alt.Scale(domain=[0, 1])
PERCENT_AXIS = alt.Axis(format="%", tickCount=5)
FINE_PERCENT_AXIS = alt.Axis(format=".1~%", tickCount=4)
# The format is explicit because, if a value never changes, Vega would round its one label: 0.5 would show as 1.
NUMBER_AXIS = alt.Axis(format=".5~r", tickCount=4)

# Sizes in pixels.
HEIGHT = 260
SMALL_HEIGHT = 130
ROW_HEIGHT = 22
MAX_LABEL_WIDTH = 150
# Two points' labels overlap unless the points are this far apart, as a share of the plot's width or of its height.
MIN_LABEL_DISTANCE = (0.6, 0.08)

STYLE = {
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "gridColor": "#eef1f5",
        "domainColor": "#d0d5dd",
        "tickColor": "#d0d5dd",
        "labelColor": TEXT_COLOUR,
        "labelFontSize": 11,
        "titleColor": TEXT_COLOUR,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
    },
    "legend": {"orient": "top", "title": None, "labelColor": TEXT_COLOUR, "labelFontSize": 12, "symbolOpacity": 1},
}


def vega_lite_spec(chart: Chart, width: int | str = "container") -> dict[str, Any]:
    """Return a chart's Vega-Lite specification, in the report's style and fitted to a width."""
    spec = chart.to_dict(validate=False)  # validation takes far longer than all the rest, so only the tests do it
    return spec | {"width": width, "autosize": {"type": "fit-x", "contains": "padding"}, "config": STYLE}


def colour_by(field: str, palette: dict[str, str], rows: pl.DataFrame) -> alt.Color:
    """Return a colour encoding for a field. Its legend lists only the values that occur in `rows`."""
    used = {value: colour for value, colour in palette.items() if value in rows[field]}
    return alt.Color(f"{field}:N", scale=alt.Scale(domain=list(used), range=list(used.values())))


def tooltips(*fields: str, **number_formats: str) -> list[alt.Tooltip]:
    """Return tooltips for fields that are shown as they are, and then for fields with a d3 number format."""
    unformatted = [alt.Tooltip(field) for field in fields]
    formatted = [alt.Tooltip(field, format=number_format) for field, number_format in number_formats.items()]
    return unformatted + formatted


def category_axis(field: str, order: Sequence[str]) -> alt.Y:
    """Return a y encoding with one row for each value of a field, in the given order."""
    axis = alt.Axis(title=None, labelLimit=MAX_LABEL_WIDTH, ticks=False, domain=False, labelPadding=8)
    return alt.Y(f"{field}:N", scale=alt.Scale(domain=list(dict.fromkeys(order))), axis=axis)


def reliability_diagram(bins: pl.DataFrame, stage: str) -> Chart:
    """Plot each bin's accuracy against its confidence. Counts go above the plot, where no error bar can cover them."""
    x = alt.X("confidence:Q", title="Confidence", scale=UNIT_SCALE, axis=PERCENT_AXIS)
    y = alt.Y("accuracy:Q", title="Share that was right", scale=UNIT_SCALE, axis=PERCENT_AXIS)
    colour = STAGE_COLOURS[stage]
    bins = bins.with_columns(middle=(pl.col("bin_low") + pl.col("bin_high")) / 2)
    base = alt.Chart(bins).encode(x, y)
    details = tooltips("n", confidence=".1%", accuracy=".1%", accuracy_low=".1%", accuracy_high=".1%")
    diagonal = alt.Chart(pl.DataFrame({"confidence": [0, 1], "accuracy": [0, 1]}))
    # From 1,000 on, a count is shortened, as in 1.2k.
    counts = alt.Chart(bins).transform_calculate(count="format(datum.n, datum.n < 1000 ? 'd' : '.2~s')")
    return alt.LayerChart(
        layer=[
            diagonal.mark_line(color=GREY, strokeDash=[4, 4], strokeWidth=1).encode(x, y),
            base.mark_rule(color=colour, opacity=0.45, strokeWidth=2).encode(y="accuracy_low:Q", y2="accuracy_high:Q"),
            base.mark_line(color=colour),
            base.mark_circle(color=colour, opacity=1, size=70).encode(tooltip=details),
            counts.mark_text(color=TEXT_COLOUR, fontSize=10).encode(x="middle:Q", y=alt.value(-12), text="count:N"),
        ],
        height=HEIGHT,
    )


def score_histogram(bins: pl.DataFrame) -> Chart:
    """Plot a score's histogram, with right answers above the axis and wrong ones below it."""
    signed_count = pl.when(outcome="right").then("answers").otherwise(-pl.col("answers"))
    bins = bins.with_columns(signed_count=signed_count)
    score_scale = alt.Scale(domain=[bins["low"][0], bins["high"][0]], nice=False)
    is_share = bins["low"][0] >= 0 and bins["high"][0] <= 1
    score_axis = alt.Axis(title=None, tickCount=5, grid=False, format="~%" if is_share else "~g")
    count_axis = alt.Axis(title=None, labelExpr="format(abs(datum.value), '~s')", tickCount=4, tickMinStep=1)
    chart: Chart = (
        alt.Chart(bins.drop("low", "high"), height=SMALL_HEIGHT)
        .mark_rect(stroke="white", strokeWidth=0.5)
        .encode(
            alt.X("start:Q", scale=score_scale, axis=score_axis),
            alt.X2("stop:Q"),
            alt.Y("signed_count:Q", axis=count_axis),
            alt.Y2Datum(0),
            colour_by("outcome", {"right": GREEN, "wrong": RED}, bins).legend(None),
            tooltip=tooltips("outcome", "answers", start=".3~g", stop=".3~g"),
        )
    )
    return chart


def risk_coverage_chart(curves: pl.DataFrame, outcomes: Outcomes, target_error: float | None) -> Chart:
    """Plot each method's risk against its coverage, and mark the target error and the threshold in use, if any."""
    x = alt.X("coverage:Q", title="Share answered, from the surest down", scale=UNIT_SCALE, axis=PERCENT_AXIS)
    y = alt.Y("risk:Q", title="Share of those that was wrong", axis=PERCENT_AXIS)
    base = alt.Chart(curves).encode(x, y, colour_by("stage", STAGE_COLOURS, curves))
    details = tooltips("method", "n", threshold=".1%", coverage=".1%", risk=".1%")
    layers = [base.mark_line(), base.mark_circle(size=12, opacity=1).encode(tooltip=details)]
    if target_error:
        target = alt.Chart(pl.DataFrame({"risk": target_error, "label": f"target: {100 * target_error:g}%"})).encode(y)
        layers += [
            target.mark_rule(color=RED, strokeDash=[4, 4]),
            target.mark_text(color=RED, align="right", dy=10).encode(x=alt.value("width"), text="label:N"),
        ]
    if outcomes.coverage is not None and outcomes.risk is not None:
        label = f"answer at {outcomes.threshold:.0%} or above"
        point = pl.DataFrame({"coverage": outcomes.coverage, "risk": outcomes.risk, "label": label})
        in_use = alt.Chart(point).encode(x)
        # The label goes on the side of the line that has more room.
        side: dict[str, Any] = {"align": "right", "dx": -6} if outcomes.coverage > 0.5 else {"align": "left", "dx": 6}
        layers += [
            in_use.mark_rule(color=TEXT_COLOUR, strokeDash=[2, 3]),
            in_use.mark_point(color=TEXT_COLOUR, size=110, opacity=1).encode(y),
            in_use.mark_text(color=TEXT_COLOUR, fontWeight="bold", **side).encode(y=alt.value(8), text="label:N"),
        ]
    return alt.LayerChart(layer=layers, height=HEIGHT)


def interval_chart(rows: pl.DataFrame, title: str, from_zero: bool = False) -> Chart:
    """Plot each row's `value` as a dot on a bar from `low` to `high`, on a line for its `name`, coloured by `stage`.

    If the rows have a `floor`, it is drawn as a tick.
    """
    x = alt.X("value:Q", title=title, scale=alt.Scale(zero=from_zero), axis=FINE_PERCENT_AXIS)
    y = category_axis("name", rows["name"].to_list())
    colour = colour_by("stage", STAGE_COLOURS, rows)
    if rows["name"].is_duplicated().any():  # a name has several stages, which need a legend and room of their own
        base = alt.Chart(rows).encode(y, colour, alt.YOffset("stage:N", sort=list(STAGE_COLOURS)))
    else:
        base = alt.Chart(rows).encode(y, colour.legend(None))
    layers = [
        base.mark_rule(strokeWidth=2, opacity=0.45).encode(x="low:Q", x2="high:Q"),
        base.mark_circle(size=70, opacity=1).encode(x, tooltip=tooltips("name", value=".1%", low=".1%", high=".1%")),
    ]
    if "floor" in rows:
        layers.append(alt.Chart(rows).mark_tick(color=TEXT_COLOUR, size=12).encode(y, x="floor:Q"))
    return alt.LayerChart(layer=layers, height=ROW_HEIGHT * rows.height)


def quality_against_cost(rows: pl.DataFrame) -> Chart:
    """Plot each method's AUROC against the tokens that it spends."""
    base = alt.Chart(_with_labels_that_fit(rows)).encode(
        alt.X("tokens:Q", title="Tokens per question, not counting the answer", axis=alt.Axis(tickCount=5)),
        alt.Y("auroc:Q", title="AUROC", scale=alt.Scale(zero=False, padding=16), axis=FINE_PERCENT_AXIS),
    )
    # A label extends towards the middle of the plot, so that its edge never cuts the label off.
    towards_middle = alt.ExprRef(expr="scale('x', datum.tokens) > width / 2 ? 'right' : 'left'")
    dots = base.mark_circle(size=80, opacity=0.9).encode(
        colour_by("stage", STAGE_COLOURS, rows).legend(None), tooltip=tooltips("method", auroc=".1%", tokens=",.0f")
    )
    labels = base.mark_text(color=TEXT_COLOUR, dy=-11, align=towards_middle).encode(text="label:N")
    return alt.LayerChart(layer=[dots, labels], height=HEIGHT)


def _with_labels_that_fit(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `label`, which is the method's name, or "" if that would overlap the label of a more important method.

    The calibrator is the most important, and the others follow by AUROC.
    """
    rows = rows.sort(pl.col("stage") != "calibrated", -pl.col("auroc"), "method")
    points = rows.select("tokens", "auroc").to_numpy()
    min_distance = np.ptp(points, axis=0) * MIN_LABEL_DISTANCE
    labelled: list[int] = []
    for index, point in enumerate(points):
        is_clear_of_label = (abs(points[labelled] - point) > min_distance).any(axis=1)  # far enough on either axis
        if is_clear_of_label.all():
            labelled.append(index)
    return rows.with_columns(label=pl.when(pl.row_index().is_in(labelled)).then("method").otherwise(pl.lit("")))
