"""The sections on what happened over time: the calibrator's versions, and drift."""

import altair as alt
import polars as pl

from calibrant.report import charts
from calibrant.report.charts import Chart, category_axis, colour_by, tooltips
from calibrant.report.parts import Figure, Section
from calibrant.report.results import Results

MAX_VERSIONS_DRAWN = 365
MAX_VERSIONS_LISTED = 10
MAX_NIGHTS = 45
DARKEST_DRIFT = 0.4  # a drift statistic of this size or more gets the darkest shade
STATUS_COLOURS = {"champion": charts.BLUE, "retired": charts.GREY, "rejected": charts.ORANGE, "held": charts.RED}
# An axis that leaves out the labels of ticks between whole numbers.
INTEGER_AXIS = alt.Axis(
    format="d", tickCount=6, labelExpr="datum.value % 1 ? '' : datum.label", grid=False, ticks=False
)


def versions_section(results: Results) -> Section | None:
    """Return the calibrator's latest versions, with charts of their metrics if there are several."""
    versions = results.query(
        "SELECT version, strftime(fitted_at, '%Y-%m-%d') AS fitted, status, labelled_rows AS labels, "
        f'auroc AS "AUROC", ece AS "ECE", reason FROM calibrator_history LIMIT {MAX_VERSIONS_DRAWN}'
    )
    if versions.is_empty():
        return None
    drawn = [metric for metric in ("AUROC", "ECE") if versions[metric].count() > 1]
    figures = [Figure(f"{metric}, by version", _version_chart(versions.drop_nulls(metric), metric)) for metric in drawn]
    guide = (
        "The champion is the version in use. A new one replaces it if it is no worse. Each version is measured on its "
        "own training rows, each scored by a fit that left it out."
    )
    return Section("How has the calibrator changed?", guide, figures, versions.head(MAX_VERSIONS_LISTED))


def served_section(results: Results) -> Section | None:
    """Return the error among the answers that were let through, night by night, against any target."""
    nights = results.query("SELECT night, n, estimate, low, high FROM served_error WHERE slice IS NULL AND n > 0")
    if nights.is_empty():
        return None
    x = alt.X("night:Q", title="Night", axis=INTEGER_AXIS, scale=alt.Scale(zero=False, nice=False, padding=8))
    y = alt.Y("estimate:Q", title="Share that is wrong", axis=charts.FINE_PERCENT_AXIS)
    base = alt.Chart(nights).encode(x)
    layers = [
        base.mark_rule(color=charts.BLUE, strokeWidth=3, opacity=0.3).encode(y="low:Q", y2="high:Q"),
        base.mark_line(color=charts.BLUE, point=True).encode(
            y, tooltip=tooltips("night", "n", estimate=".1%", low=".1%", high=".1%")
        ),
    ]
    guide = (
        "Each dot is the error among all the answers let through up to that night, as they were decided on arrival, "
        "from their random labels. The bars hold at all nights at once, with 95% confidence."
    )
    if results.certificate:
        target = pl.DataFrame({"target": [results.certificate["target_error"]]})
        layers.append(alt.Chart(target).mark_rule(color=charts.RED, strokeDash=[4, 4]).encode(y="target:Q"))
        guide += " The dashed line is the target."
    chart = alt.LayerChart(layer=layers, height=charts.SMALL_HEIGHT)
    return Section("How often were the served answers wrong?", guide, [Figure("So far, by night", chart)])


def drift_section(results: Results) -> Section | None:
    """Return a heat map of each signal's drift over the latest nights, with a table of any alarms."""
    drift = results.query(
        "SELECT night, strftime(checked_at, '%b %-d') AS date, signal, statistic, alarm, detail FROM drift "
        f"WHERE statistic IS NOT NULL AND night > (SELECT max(night) FROM drift) - {MAX_NIGHTS} ORDER BY signal, night"
    )
    if drift.is_empty():
        return None
    guide = "Drift is a change in the data. The darker a cell, the more that night's new rows differ from earlier ones."
    alarms = drift.filter("alarm").sort("night", descending=True, maintain_order=True)
    if alarms.is_empty():
        guide += " There was no alarm on these nights."
        table = None
    else:
        guide += " A red dot is an alarm."
        table = alarms.select("date", "night", "signal", alarm="detail")
    return Section("Has anything drifted?", guide, [Figure("Drift, by night", _drift_heat_map(drift))], table)


def _version_chart(versions: pl.DataFrame, metric: str) -> Chart:
    """Plot a metric against the version, with each dot coloured by the version's status."""
    base = alt.Chart(versions.drop("reason")).encode(
        alt.X("version:Q", title="Version", axis=INTEGER_AXIS, scale=alt.Scale(zero=False, nice=False, padding=8)),
        alt.Y(f"{metric}:Q", title=None, scale=alt.Scale(zero=metric == "ECE"), axis=charts.FINE_PERCENT_AXIS),
    )
    line = base.mark_line(color=charts.GREY, strokeWidth=1)
    dots = base.mark_circle(size=60, opacity=1).encode(
        colour_by("status", STATUS_COLOURS, versions),
        tooltip=tooltips("version", "fitted", "status", "labels", **{metric: ".1%"}),
    )
    return alt.LayerChart(layer=[line, dots], height=charts.SMALL_HEIGHT)


def _drift_heat_map(drift: pl.DataFrame) -> Chart:
    """Plot a cell for each night and signal, shaded by the size of the drift, with a dot for an alarm."""
    # Several runs may fall on one date, and are then told apart by their nights' numbers.
    is_shared_date = pl.col("night").n_unique().over("date") > 1
    label = pl.when(is_shared_date).then(pl.format("{} (night {})", "date", "night")).otherwise("date")
    drift = drift.with_columns(label=label, size=pl.col("statistic").abs())
    order = drift.sort("night")["label"].unique(maintain_order=True).to_list()
    base = alt.Chart(drift).encode(
        alt.X(
            "label:O",
            title=None,
            sort=order,
            axis=alt.Axis(labelAngle=0, labelOverlap=True, labelSeparation=8, ticks=False),
        ),
        category_axis("signal", drift["signal"].to_list()),
        tooltip=tooltips("date", "night", "signal", "detail"),
    )
    shades = alt.Scale(domain=[0, DARKEST_DRIFT], range=["#eef4fa", charts.BLUE], clamp=True)
    cells = base.mark_rect(stroke="white").encode(alt.Color("size:Q", scale=shades).legend(None))
    alarms = base.transform_filter("datum.alarm").mark_circle(color=charts.RED, stroke="white", opacity=1, size=90)
    return alt.LayerChart(layer=[cells, alarms], height=charts.ROW_HEIGHT * drift["signal"].n_unique())
