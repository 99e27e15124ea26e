"""The section on a classifier: its confusion matrix, and its figures by class."""

from typing import Any

import altair as alt
import polars as pl

from calibrant.metrics.summary import CLASS_SLICE
from calibrant.report import charts
from calibrant.report.parts import Figure, Section
from calibrant.report.results import CALIBRATED, Results

MAX_CLASSES_DRAWN, MAX_CLASSES_LISTED, MAX_NAME_CHARS = 12, 100, 100
OTHERS, UNKNOWN = "(others)", "(not known)"
CELL_HEIGHT = 30


def classes_section(results: Results) -> Section | None:
    query = "FROM classes WHERE split = ? ORDER BY predicted + coalesce(actual, 0) DESC, class"
    classes = results.query(query, results.split).head(MAX_CLASSES_LISTED)
    if classes.is_empty():
        return None
    own = results.metrics.filter(method=CALIBRATED, split=results.split)
    for metric in ("auroc", "ece"):
        values = own.filter(metric=metric).select("slice", pl.col("value").alias(metric.upper()))
        classes = classes.join(
            values, left_on=CLASS_SLICE + pl.col("class"), right_on="slice", how="left", maintain_order="left"
        )
    table = classes.select(
        pl.col("class").str.head(MAX_NAME_CHARS), "predicted", "actual", "precision", "recall",
        pl.col("f1").alias("F1"), "AUROC", "ECE",
    )  # fmt: skip
    guide = (
        "Precision is how often a class is right when it is predicted, and recall how often it is predicted when it is "
        "right. AUROC and ECE are the calibrator's, among the answers that name the class. "
        f"The figures are from the labelled {results.split_name} answers."
    )
    cells = results.query("SELECT actual, predicted, n FROM confusion WHERE split = ?", results.split)
    figure = Figure("Confusion matrix", _matrix(cells, classes["class"].head(MAX_CLASSES_DRAWN).to_list()))
    return Section("Which classes are mistaken for which?", guide, [figure], table)


def _matrix(cells: pl.DataFrame, drawn: list[str]) -> charts.Chart:
    """Plot the counts, with right answers in green. All the rarer classes share a row and a column."""
    shown = [
        pl.when(~pl.col(name).is_in(drawn)).then(pl.lit(OTHERS)).otherwise(name).alias(name)
        for name in cells.columns[:2]
    ]
    cells = cells.with_columns(*shown, wrong=pl.col("actual").ne_missing(pl.col("predicted")) * pl.col("n"))
    cells = cells.fill_null(UNKNOWN).group_by("actual", "predicted").sum().sort("actual", "predicted")
    cells = cells.with_columns(
        outcome=pl.when(2 * pl.col("wrong") > pl.col("n")).then(pl.lit("wrong")).otherwise(pl.lit("right"))
    )
    order = [name for name in (*drawn, OTHERS, UNKNOWN) if name in cells["actual"] or name in cells["predicted"]]
    # Long names often start alike, so their ends are shown.
    ends = "length(datum.label) > 24 ? '…' + slice(datum.label, -23) : datum.label"
    axis: dict[str, Any] = {"labelExpr": ends, "labelLimit": 0, "ticks": False, "domain": False}
    scale = alt.Scale(domain=order)
    base = alt.Chart(cells).encode(
        alt.X(
            "predicted:N",
            title="Predicted",
            scale=scale,
            axis=alt.Axis(labelAngle=-40 if len(order) > 3 else 0, **axis),
        ),
        alt.Y("actual:N", title="Actual", scale=scale, axis=alt.Axis(**axis)),
        tooltip=charts.tooltips("actual", "predicted", "n"),
    )
    shade = alt.Opacity("n:Q", scale=alt.Scale(type="sqrt", zero=True, range=[0.05, 0.7]), legend=None)
    colour = charts.colour_by("outcome", {"right": charts.GREEN, "wrong": charts.RED}, cells)
    return alt.LayerChart(
        layer=[base.mark_rect().encode(colour, shade), base.mark_text(color=charts.TEXT_COLOUR).encode(text="n:Q")],
        height=CELL_HEIGHT * max(len(order), 4),
    )
