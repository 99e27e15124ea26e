"""The section that shows how the training of adapters went."""

import altair as alt
import polars as pl

from calibrant.report import charts
from calibrant.report.charts import Chart
from calibrant.report.history import INTEGER_AXIS
from calibrant.report.parts import Figure, Section
from calibrant.report.results import MAX_CURVE_POINTS, Results

MAX_TRAINING_RUNS = 5
# The caption of each column of `ppo_steps` that is plotted.
TRAINING_CURVES = {
    "reward": "Reward",
    "kl": "KL from the base model",
    "entropy": "Entropy",
    "clip_share": "Share clipped",
    "validation_auroc": "Validation AUROC",
    "validation_ece": "Validation ECE",
}


def closing_section(results: Results) -> Section | None:
    """Return the training curves of the latest runs of `calibrant train`."""
    runs = results.query(
        'SELECT run, objective, in_use AS "in use", steps, best_step AS "step kept", validation_auroc AS "AUROC", '
        f'validation_ece AS "ECE" FROM ppo_runs ORDER BY run DESC LIMIT {MAX_TRAINING_RUNS}'
    )
    steps = results.query("FROM ppo_steps").join(runs, on="run", how="semi")
    figures = [
        Figure(caption, _training_curve(steps, column))
        for column, caption in TRAINING_CURVES.items()
        if steps[column].count()
    ]
    if not figures:
        return None
    guide = (
        "Reward should rise, and validation AUROC with it. A low ECE with an AUROC near 0.5 means that training has "
        "collapsed: the model states about the same confidence for every answer."
    )
    return Section("How did training go?", guide, figures, runs, small_figures=True)


def _training_curve(steps: pl.DataFrame, column: str) -> Chart:
    """Plot a column against the step, with a line for each run. A long run is averaged over windows of steps."""
    window = (pl.col("step") * MAX_CURVE_POINTS // pl.col("step").max().over("run")).alias("window")
    points = steps.drop_nulls(column).group_by("run", window).agg(pl.max("step"), pl.mean(column))
    points = points.sort("run", "step").drop("window")
    run_scale = alt.Scale(domain=steps["run"].unique().sort().to_list())  # so that a run has one colour in all charts
    chart: Chart = (
        alt.Chart(points, height=charts.SMALL_HEIGHT)
        .mark_line(strokeWidth=1.5)
        .encode(
            alt.X("step:Q", title="Step", axis=INTEGER_AXIS),
            alt.Y(f"{column}:Q", title=None, scale=alt.Scale(zero=False), axis=charts.NUMBER_AXIS),
            alt.Color("run:N", scale=run_scale).legend(labelExpr="'run ' + datum.label"),
        )
    )
    return chart
