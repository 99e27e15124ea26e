"""The sections on wording: how readers take each hedge, and some of the rewritten answers."""

from collections.abc import Iterator

import altair as alt
import numpy as np
import polars as pl
from scipy.special import betainc

from calibrant.report import charts
from calibrant.report.parts import Figure, Section, clipped
from calibrant.report.results import Results

HEDGES_DRAWN, DENSITY_BINS, SAMPLES = 24, 50, 5

REWRITES = f"""
WITH aimed AS (
    SELECT *, target_alpha / (target_alpha + target_beta) AS target,
        ntile({SAMPLES}) OVER (PARTITION BY strategy ORDER BY target, example_id, answer_index) AS part
    FROM rewrites WHERE rewritten IS NOT NULL AND target_alpha IS NOT NULL
)
SELECT {clipped("rewritten")} AS "answer, as worded", target, read_alpha / (read_alpha + read_beta) AS "read as",
    strategy, path AS "written by", {clipped("question")} AS question
FROM aimed JOIN examples USING (example_id)
QUALIFY row_number() OVER (PARTITION BY strategy, part ORDER BY example_id, answer_index) = 1
ORDER BY strategy != 'ralc', strategy, target
"""


def rewrites(results: Results) -> Iterator[Section]:
    if (rows := results.rows(REWRITES)).height:
        reader = results.rows("SELECT any_value(reader) FROM rewrites").item()
        guide = f"One answer from each fifth of the confidences, and how sure it sounds to the {reader}."
        yield Section("How do the hedged answers read?", guide, table=rows)


def lexicon(hedges: pl.DataFrame) -> Iterator[Section]:
    if hedges.is_empty():
        return
    place = (pl.col("mean") * HEDGES_DRAWN).floor()
    # From each stretch of the scale, people's readings before a model's.
    drawn = hedges.sort(pl.col("source") != "people", "hedge").filter(place.is_first_distinct()).sort(-pl.col("mean"))
    guide = (
        f"{drawn.height} of the lexicon's {hedges.height} hedges, from across the scale. A band is widest where most "
        "readers put the phrase. People's readings are from the CAPphrase survey (Adam Kucharski, CC BY 4.0), or yours."
    )
    yield Section("How sure does each hedge sound?", guide, [Figure("Readings of each hedge", _densities(drawn))])


def _densities(hedges: pl.DataFrame) -> charts.Chart:
    edges = np.linspace(0, 1, DENSITY_BINS + 1)
    mass = np.diff(betainc(hedges["alpha"].to_numpy()[:, None], hedges["beta"].to_numpy()[:, None], edges))
    rows = hedges.select("hedge", "source", "mean").with_columns(
        reading=pl.lit(((edges[1:] + edges[:-1]) / 2).round(3).tolist()),
        density=pl.Series((mass / mass.max(1, keepdims=True)).round(3).tolist()),
    )
    chart: charts.Chart = (
        alt.Chart(
            rows.explode("reading", "density").filter(pl.col("density") > 0.01),
            height=charts.ROW_HEIGHT * hedges.height,
        )
        .mark_trail()
        .encode(
            alt.X("reading:Q", title="How sure it sounds", scale=charts.SHARE, axis=charts.SHARE_AXIS),
            charts.listed("hedge", hedges["hedge"].to_list()),
            alt.Size("density:Q", scale=alt.Scale(range=[0, charts.ROW_HEIGHT - 6]), legend=None),
            charts.colours("source", {"people": charts.BLUE, "model-labelled": charts.GREY}, hedges),
            alt.Detail("hedge:N"),
            tooltip=charts.tips("hedge", "source", mean=".0%"),
        )
    )
    return chart
