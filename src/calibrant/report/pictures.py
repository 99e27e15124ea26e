"""The report's verdict and main plots as Markdown, which Dagster shows as the metadata of the `metrics` asset."""

import shutil
from base64 import b64encode
from contextlib import closing
from pathlib import Path
from textwrap import fill, indent

import vl_convert

from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest
from calibrant.report import quality
from calibrant.report.charts import vega_lite_spec
from calibrant.report.parts import Figure
from calibrant.report.results import Results
from calibrant.report.verdict import Finding, verdict
from calibrant.store.warehouse import Warehouse

IMAGE_WIDTH = 420  # pixels
PLOTTED_SECTIONS = {"reliability": quality.reliability_section, "risk_coverage": quality.risk_coverage_section}


def main_plots(warehouse: Warehouse, experiment: str) -> dict[str, str]:
    """Return Markdown for the verdict, the reliability diagrams and the risk-coverage curve, by metadata key.

    Captions and the verdict can hold names from a user's file. So that those are never read as Markdown, captions are
    drawn inside the images, and the verdict is a code block.
    """
    markdown = {}
    with closing(Results(warehouse, experiment)) as results:
        if findings := verdict(results):
            markdown["verdict"] = "\n\n".join(map(_as_code_block, [*map(_as_text, findings), *results.caveats]))
        for key, build_section in PLOTTED_SECTIONS.items():
            if section := build_section(results):
                memos = warehouse.memos(experiment) / "plots" / key
                markdown[key] = " ".join(
                    _as_image(each, memos / str(place)) for place, each in enumerate(section.figures)
                )
    return markdown


def _as_text(finding: Finding) -> str:
    interval = f" {finding.interval}." if finding.interval else ""
    return f"{finding.label}: {finding.value}.{interval} {finding.explanation}"


def _as_code_block(text: str) -> str:
    """Return a text as an indented code block, in short lines because Dagster does not wrap code."""
    one_line = " ".join(text.split())
    return indent(fill(one_line, break_long_words=False), "    ")


def _as_image(figure: Figure, memo: Path) -> str:
    """Return a figure as a Markdown image, with the PNG embedded in it. It is drawn only if it has changed."""
    spec = vega_lite_spec(figure.chart, IMAGE_WIDTH) | {"title": figure.caption}
    path = memo / f"{digest(spec)}.png"
    if not path.exists():
        shutil.rmtree(memo, ignore_errors=True)
        with atomic_write(path) as draft:
            draft.write_bytes(vl_convert.vegalite_to_png(spec, allowed_base_urls=[]))
    return f"![plot](data:image/png;base64,{b64encode(path.read_bytes()).decode()})"
