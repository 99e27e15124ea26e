"""Putting the page together. Its scripts, styles and data are all within it."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2
import vl_convert

from calibrant import tables
from calibrant.report import hedges, history, quality
from calibrant.report.charts import specification
from calibrant.report.comparison import comparison, summary
from calibrant.report.parts import Section
from calibrant.report.results import Results
from calibrant.report.verdict import NO_FIGURE, Finding, percent, verdict
from calibrant.steps.status import FRESH, remarks
from calibrant.store.warehouse import SHARED, Warehouse

SECTIONS = (
    quality.reliability,
    quality.risk_coverage,
    quality.histograms,
    quality.leaderboard,
    quality.slices,
    quality.mistakes,
    history.versions,
    history.drift,
    history.training,
    hedges.rewrites,
)


@dataclass(frozen=True)
class Chapter:
    name: str
    verdict: list[Finding]
    warnings: list[str]
    sections: list[Section]
    summary: dict[str, Any]


def render(warehouse: Warehouse, title: str, states: Mapping[str, str], fingerprint: str) -> str:
    """`states` says of each experiment whether it is fresh."""
    chapters = [_chapter(warehouse, name, state) for name, state in states.items()]
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    pages.filters |= {"cell": _cell, "percent": percent, "specification": specification}
    return pages.get_template("report.jinja").render(
        title=title,
        fingerprint=fingerprint,
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        release=version("calibrant"),
        chapters=chapters,
        comparison=list(comparison([chapter.summary for chapter in chapters])),
        lexicon=list(hedges.lexicon(warehouse.read(tables.HEDGE_LEXICON, SHARED))),
        vega=_vega(),
    )


def _chapter(warehouse: Warehouse, name: str, state: str) -> Chapter:
    warnings = [f"This experiment is not up to date: {state}"] * (state != FRESH)
    # What is unavailable, and what came in last night, are no warnings.
    warnings += remarks(name, warehouse, tables.TABLES.values(), quiet=[tables.SCORES, tables.ARRIVALS])
    with closing(Results(warehouse, name)) as results:
        sections = [section for build in SECTIONS for section in build(results)]
        return Chapter(name, verdict(results), warnings, sections, summary(results))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
    return NO_FIGURE if value is None else str(value)


@cache  # bundling takes seconds
def _vega() -> str:
    return vl_convert.javascript_bundle("Object.assign(window, {vegaEmbed});")
