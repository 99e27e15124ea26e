"""Rendering the report as one HTML page. Its scripts, styles and data are all inside it, so it works offline."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version

import jinja2
import vl_convert

from calibrant import tables
from calibrant._internal.files import atomic_write
from calibrant.metrics.headlines import NO_VALUE, percent
from calibrant.registry import provided
from calibrant.report import accuracy, classes, doubts, history, quality, runs
from calibrant.report.charts import vega_lite_spec
from calibrant.report.comparison import ExperimentSummary, comparison_section, summarise_experiment
from calibrant.report.parts import Section
from calibrant.report.results import Results
from calibrant.report.verdict import Finding, verdict
from calibrant.steps.status import FRESH, remarks
from calibrant.store.warehouse import SHARED, Warehouse
from calibrant.tables.listing import TABLES

# The sections of each experiment, in the order of the page.
SECTION_BUILDERS = (
    accuracy.accuracy_section,
    doubts.doubtful_section,
    runs.runs_section,
    *provided("report", "leading_section"),
    classes.classes_section,
    quality.reliability_section,
    quality.risk_coverage_section,
    quality.histograms_section,
    quality.leaderboard_section,
    accuracy.judge_section,
    quality.slices_section,
    quality.mistakes_section,
    history.served_section,
    history.versions_section,
    history.drift_section,
    *provided("report", "closing_section"),
)


@dataclass(frozen=True)
class Chapter:
    """Everything that the page shows about one experiment."""

    name: str
    verdict: list[Finding]
    without_verdict: str  # what to say if there is none
    notes: list[str]
    warnings: list[str]
    sections: list[Section]
    summary: ExperimentSummary


def render(warehouse: Warehouse, title: str, states: Mapping[str, str], fingerprint: str) -> str:
    """Return the report's HTML.

    `states` has the experiments to report on, each with FRESH or the reason why it is stale. `fingerprint` goes in the
    page's head, so that a later run can tell whether the page needs to be written again.
    """
    chapters = [_build_chapter(warehouse, name, state) for name, state in states.items()]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"format_cell": _format_cell, "percent": percent, "vega_lite_spec": vega_lite_spec}
    return templates.get_template("report.jinja").render(
        title=title,
        fingerprint=fingerprint,
        written_at=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        release=version("calibrant"),
        chapters=chapters,
        comparison=comparison_section([chapter.summary for chapter in chapters]),
        project_sections=[
            each for build in provided("report", "project_sections") for each in build(warehouse, [*states])
        ],
        vega_script=_vega_script(warehouse),
    )


def _build_chapter(warehouse: Warehouse, name: str, state: str) -> Chapter:
    # The notes of these two tables only list the unavailable methods and the new rows.
    notes, warnings = remarks(name, warehouse, TABLES.values(), quiet=[tables.SCORES, tables.ARRIVALS])
    if state != FRESH:
        warnings.insert(0, f"This experiment is not up to date: {state}")
    with closing(Results(warehouse, name)) as results:
        sections = []
        for build_section in SECTION_BUILDERS:
            if section := build_section(results):
                sections.append(section)
        without_verdict = "No answer has a label, so how often they are right cannot be measured yet."
        if tables.METRICS.name not in warehouse.current(name):
            without_verdict = "The table metrics is not built yet, so there are no figures. Run `calibrant run`."
        notes = results.caveats + notes
        summary = summarise_experiment(results)
        return Chapter(name, verdict(results), without_verdict, notes, warnings, sections, summary)


def _format_cell(value: object) -> str:
    """Return a value as the page's tables show it. Every fraction on the page is a percentage."""
    if value is None:
        return NO_VALUE
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return percent(value)
    return str(value)


def _vega_script(warehouse: Warehouse) -> str:
    """Return Vega, Vega-Lite and Vega-Embed as one script, which defines the global function `vegaEmbed`."""
    path = warehouse.memos(SHARED) / f"vega-{version('vl-convert-python')}.js"
    if not path.exists():
        with atomic_write(path) as draft:
            draft.write_text(_bundle_vega(), encoding="utf-8")
    return path.read_text(encoding="utf-8")


@cache
def _bundle_vega() -> str:
    """This takes seconds."""
    return vl_convert.javascript_bundle("Object.assign(window, {vegaEmbed});")
