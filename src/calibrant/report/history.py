"""The sections on what happened over time: the calibrator's versions, drift, and training."""

from collections.abc import Iterator

import altair as alt
import polars as pl

from calibrant.report import charts
from calibrant.report.charts import Chart, colours, listed, tips
from calibrant.report.parts import Figure, Section
from calibrant.report.results import CURVE_POINTS, Results

VERSIONS, VERSIONS_LISTED, NIGHTS, RUNS = 365, 10, 45, 5
STATUSES = {"champion": charts.BLUE, "retired": charts.GREY, "rejected": charts.ORANGE, "held": charts.RED}
WHOLE = alt.Axis(format="d", tickCount=6, labelExpr="datum.value % 1 ? '' : datum.label", grid=False, ticks=False)
CURVES = {
    "reward": "Reward",
    "kl": "KL from the base model",
    "entropy": "Entropy",
    "clip_share": "Share clipped",
    "validation_auroc": "Validation AUROC",
    "validation_ece": "Validation ECE",
}


def versions(results: Results) -> Iterator[Section]:
    rows = results.rows(
        "SELECT version, strftime(fitted_at, '%Y-%m-%d') AS fitted, status, labelled_rows AS labels, "
        f'auroc AS "AUROC", ece AS "ECE", reason FROM calibrator_history LIMIT {VERSIONS}'
    )
    if rows.height:
        figures = [Figure(f"{metric}, by version", _by_version(rows, metric)) for metric in ("AUROC", "ECE")]
        guide = "Each version's figures are out of fold, on its own training rows. The latest comes first."
        yield Section("How has the calibrator changed?", guide, figures * (rows.height > 1), rows.head(VERSIONS_LISTED))


def drift(results: Results) -> Iterator[Section]:
    rows = results.rows(
        "SELECT night, signal, statistic, alarm, detail FROM drift "
        f"WHERE statistic IS NOT NULL AND night > (SELECT max(night) FROM drift) - {NIGHTS} ORDER BY signal, night"
    )
    if rows.height:
        alarms = rows.filter("alarm").sort("night", descending=True, maintain_order=True)
        guide = "The darker, the more a night's rows differ from those before. "
        guide += "A red dot is an alarm." if alarms.height else "No alarm rang on these nights."
        table = alarms.select("night", "signal", alarm="detail") if alarms.height else None
        yield Section("Has anything drifted?", guide, [Figure("Drift, by night", _by_night(rows))], table)


def training(results: Results) -> Iterator[Section]:
    runs = results.rows(
        'SELECT run, objective, in_use AS "in use", steps, best_step AS "step kept", validation_auroc AS "AUROC", '
        f'validation_ece AS "ECE" FROM ppo_runs ORDER BY run DESC LIMIT {RUNS}'
    )
    steps = results.rows("FROM ppo_steps").join(runs, on="run", how="semi")
    figures = [Figure(caption, _by_step(steps, name)) for name, caption in CURVES.items() if steps[name].count()]
    if figures:
        guide = "Reward should rise, and validation AUROC with it. A low ECE with an AUROC near 0.5 is a collapse."
        yield Section("How did training go?", guide, figures, runs, small=True)


def _by_version(rows: pl.DataFrame, metric: str) -> Chart:
    base = alt.Chart(rows.drop("reason")).encode(
        alt.X("version:Q", title="Version", axis=WHOLE, scale=alt.Scale(zero=False, nice=False, padding=8)),
        alt.Y(f"{metric}:Q", title=None, scale=alt.Scale(zero=metric == "ECE"), axis=charts.FIGURE_AXIS),
    )
    dots = base.mark_circle(size=60, opacity=1).encode(
        colours("status", STATUSES, rows), tooltip=tips("version", "fitted", "status", "labels", **{metric: ".3f"})
    )
    return alt.LayerChart(layer=[base.mark_line(color=charts.GREY, strokeWidth=1), dots], height=charts.LOW_HEIGHT)


def _by_night(rows: pl.DataFrame) -> Chart:
    base = alt.Chart(rows.with_columns(size=pl.col("statistic").abs())).encode(
        alt.X("night:O", title="Night", axis=alt.Axis(labelAngle=0, labelOverlap=True, ticks=False)),
        listed("signal", rows["signal"].to_list()),
        tooltip=tips("night", "signal", "detail"),
    )
    shade = alt.Color("size:Q", scale=alt.Scale(domain=[0, 0.4], range=["#eef4fa", charts.BLUE], clamp=True))
    cells = base.mark_rect(stroke="white").encode(shade.legend(None))
    alarms = base.transform_filter("datum.alarm").mark_circle(color=charts.RED, stroke="white", opacity=1, size=90)
    return alt.LayerChart(layer=[cells, alarms], height=charts.ROW_HEIGHT * rows["signal"].n_unique())


def _by_step(steps: pl.DataFrame, name: str) -> Chart:
    """A long run is averaged over stretches of steps."""
    stretch = (pl.col("step") * CURVE_POINTS // pl.col("step").max().over("run")).alias("stretch")
    rows = steps.drop_nulls(name).group_by("run", stretch).agg(pl.max("step"), pl.mean(name)).sort("run", "step")
    chart: Chart = (
        alt.Chart(rows.drop("stretch"), height=charts.LOW_HEIGHT)
        .mark_line(strokeWidth=1.5)
        .encode(
            alt.X("step:Q", title="Step", axis=WHOLE),
            alt.Y(f"{name}:Q", title=None, scale=alt.Scale(zero=False), axis=charts.FIGURE_AXIS),
            alt.Color("run:N", scale=alt.Scale(domain=steps["run"].unique().sort().to_list())).legend(
                labelExpr="'run ' + datum.label"
            ),
        )
    )
    return chart
