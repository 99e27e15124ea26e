"""The report's verdict and main plots as Markdown, which Dagster shows as the metadata of the `metrics` asset."""

import json
from base64 import b64encode
from contextlib import closing, suppress
from importlib.metadata import version
from textwrap import fill, indent

from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest
from calibrant.report.results import Results
from calibrant.report.verdict import Finding, verdict
from calibrant.store.warehouse import Warehouse
from calibrant.tables import METRICS, THRESHOLDS

IMAGE_WIDTH = 420  # pixels


def main_plots(warehouse: Warehouse, experiment: str) -> dict[str, str]:
    """Return Markdown for the verdict, the reliability diagrams and the risk-coverage curve, by metadata key.

    Captions and the verdict can hold names from a user's file. So that those are never read as Markdown, captions are
    drawn inside the images, and the verdict is a code block.
    """
    with closing(Results(warehouse, experiment)) as results:
        markdown = {}
        if findings := verdict(results):
            markdown["verdict"] = "\n\n".join(map(_as_code_block, [*map(_as_text, findings), *results.caveats]))
        return markdown | _remembered_plots(results)


def _remembered_plots(results: Results) -> dict[str, str]:
    """Draw the plots only if what they show has changed, which takes new labels, a new champion or new settings."""
    warehouse, outcomes = results.warehouse, results.outcomes
    shown = [f"{share or 0:.2f}" for share in (outcomes.threshold, outcomes.coverage, outcomes.risk)]
    tables = [warehouse.fingerprint(table, results.name) for table in (METRICS, THRESHOLDS)]
    basis, memo = digest([version("calibrant"), shown, tables]), warehouse.memos(results.name) / "plots.json"
    with suppress(KeyError, OSError, TypeError, ValueError):
        return dict(json.loads(memo.read_bytes())[basis])
    plots = _draw(results)
    with atomic_write(memo) as draft:
        draft.write_text(json.dumps({basis: plots}))
    return plots


def _draw(results: Results) -> dict[str, str]:
    """Return each section's figures as Markdown images, with the PNG embedded."""
    import vl_convert  # these take a while to import

    from calibrant.report.charts import vega_lite_spec
    from calibrant.report.quality import reliability_section, risk_coverage_section

    plots = {}
    for key, section in (
        ("reliability", reliability_section(results)),
        ("risk_coverage", risk_coverage_section(results)),
    ):
        if section:
            specs = (vega_lite_spec(each.chart, IMAGE_WIDTH) | {"title": each.caption} for each in section.figures)
            images = (b64encode(vl_convert.vegalite_to_png(spec, allowed_base_urls=[])).decode() for spec in specs)
            plots[key] = " ".join(f"![plot](data:image/png;base64,{image})" for image in images)
    return plots


def _as_text(finding: Finding) -> str:
    interval = f" {finding.interval}." if finding.interval else ""
    return f"{finding.label}: {finding.value}.{interval} {finding.explanation}"


def _as_code_block(text: str) -> str:
    """Return a text as an indented code block, in short lines because Dagster does not wrap code."""
    one_line = " ".join(text.split())
    return indent(fill(one_line, break_long_words=False), "    ")
