"""The sections on hedging: a sample of the rewritten answers, and how sure each hedge sounds to readers."""

from collections.abc import Sequence

import altair as alt
import numpy as np
import polars as pl
from scipy.special import betainc

from calibrant.hedging.tables import HEDGE_LEXICON
from calibrant.report import charts
from calibrant.report.parts import Figure, Section, truncate_sql
from calibrant.report.results import Results
from calibrant.store.warehouse import SHARED, Warehouse

REWRITES_PER_STRATEGY = 5
HEDGE_BINS = 24  # the scale of confidence is cut into this many bins, and one hedge is drawn from each
DENSITY_BINS = 50
MIN_DRAWN_DENSITY = 0.01  # as a share of the hedge's peak

# For each strategy, one rewrite from each quantile of the target confidence. A Beta's mean is alpha / (alpha + beta).
REWRITES_QUERY = f"""
WITH with_targets AS (
    SELECT *, target_alpha / (target_alpha + target_beta) AS target,
        ntile({REWRITES_PER_STRATEGY}) OVER (PARTITION BY strategy ORDER BY target, example_id, answer_index) AS tile
    FROM rewrites WHERE rewritten IS NOT NULL AND target_alpha IS NOT NULL
)
SELECT {truncate_sql("rewritten")} AS "hedged answer", target, read_alpha / (read_alpha + read_beta) AS "read as",
    strategy, path AS "written by", {truncate_sql("question")} AS question
FROM with_targets JOIN examples USING (example_id)
QUALIFY row_number() OVER (PARTITION BY strategy, tile ORDER BY example_id, answer_index) = 1
ORDER BY strategy != 'ralc', strategy, target
"""


def closing_section(results: Results) -> Section | None:
    """Return a table of hedged answers, from the least confident to the most."""
    rewrites = results.query(REWRITES_QUERY)
    if rewrites.is_empty():
        return None
    reader = results.query("SELECT any_value(reader) FROM rewrites").item()
    guide = (
        "Here is one answer from each fifth of the confidences. “Target” is how sure it should sound, "
        f"and “read as” is how sure it sounds to the {reader}."
    )
    return Section("How do the hedged answers read?", guide, table=rewrites)


def project_sections(warehouse: Warehouse, _names: Sequence[str]) -> list[Section]:
    return [section] if (section := _lexicon_section(warehouse)) else []


def _lexicon_section(warehouse: Warehouse) -> Section | None:
    """Return a chart of how sure a selection of the lexicon's hedges sound, from the surest down."""
    lexicon = warehouse.read(HEDGE_LEXICON, SHARED)
    if lexicon.is_empty():
        return None
    # Take one hedge from each bin of the scale, preferring one that people rated to one that a model did.
    people_first = lexicon.sort(pl.col("source") != "people", "hedge")
    mean_bin = (pl.col("mean") * HEDGE_BINS).floor()
    hedges = people_first.filter(mean_bin.is_first_distinct()).sort(-pl.col("mean"))
    guide = (
        f"These are {hedges.height} of the lexicon's {lexicon.height} hedges, from across the scale. "
        "A band is widest where most readers put the phrase. "
        "People's readings are from the CAPphrase survey (Adam Kucharski, CC BY 4.0), or from your own file."
    )
    figure = Figure("Readings of each hedge", _density_chart(hedges))
    return Section("How sure does each hedge sound?", guide, [figure])


def _density_chart(hedges: pl.DataFrame) -> charts.Chart:
    """Plot each hedge's Beta distribution as a band whose width is its density, relative to its own peak."""
    edges = np.linspace(0, 1, DENSITY_BINS + 1)
    centres = (edges[1:] + edges[:-1]) / 2
    # Each row is one hedge. Differences of the CDF stay finite even where the density itself does not, at 0 and 1.
    cdf = betainc(hedges["alpha"].to_numpy()[:, None], hedges["beta"].to_numpy()[:, None], edges)
    mass = np.diff(cdf)
    density = mass / mass.max(axis=1, keepdims=True)
    points = hedges.select("hedge", "source", "mean").with_columns(
        reading=pl.lit(centres.round(3).tolist()), density=pl.Series(density.round(3).tolist())
    )
    points = points.explode("reading", "density").filter(pl.col("density") > MIN_DRAWN_DENSITY)
    chart: charts.Chart = (
        alt.Chart(points, height=charts.ROW_HEIGHT * hedges.height)
        .mark_trail()
        .encode(
            alt.X("reading:Q", title="How sure it sounds", scale=charts.UNIT_SCALE, axis=charts.PERCENT_AXIS),
            charts.category_axis("hedge", hedges["hedge"].to_list()),
            alt.Size("density:Q", scale=alt.Scale(range=[0, charts.ROW_HEIGHT - 6]), legend=None),
            charts.colour_by("source", {"people": charts.BLUE, "model-labelled": charts.GREY}, hedges),
            alt.Detail("hedge:N"),
            tooltip=charts.tooltips("hedge", "source", mean=".0%"),
        )
    )
    return chart
