"""The report's main plots as Markdown images, which is how Dagster shows them."""

from base64 import b64encode
from contextlib import closing
from textwrap import fill, indent

import polars as pl
import vl_convert

from calibrant.report import quality
from calibrant.report.charts import Chart, specification
from calibrant.report.results import Results
from calibrant.report.verdict import verdict
from calibrant.store.warehouse import Warehouse

WIDTH = 420


def main_plots(warehouse: Warehouse, experiment: str, metrics: pl.DataFrame | None) -> dict[str, str]:
    """Captions and the verdict name users' columns, so they are within the pictures or code, and not markup."""
    with closing(Results(warehouse, experiment, metrics)) as results:
        plots = {
            build.__name__: " ".join(_image(*figure) for figure in section.figures)
            for build in (quality.reliability, quality.risk_coverage)
            for section in build(results)
        }
        words = "\n\n".join(_as_code("{}: {}. {}".format(*finding)) for finding in verdict(results))
    return {"verdict": words, **plots} if words else plots


def _as_code(text: str) -> str:
    """In short lines, since Dagster does not wrap code."""
    return indent(fill(" ".join(text.split()), break_long_words=False), "    ")


def _image(caption: str, chart: Chart) -> str:
    picture = vl_convert.vegalite_to_png(specification(chart, WIDTH) | {"title": caption}, allowed_base_urls=[])
    return f"![plot](data:image/png;base64,{b64encode(picture).decode()})"
