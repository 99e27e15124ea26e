"""The parts that the page's template renders: sections, and the figures within them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from calibrant.report.charts import Chart

MAX_TEXT_CHARS = 300  # of a question, an answer or any other text from the data


class Figure(NamedTuple):
    caption: str
    chart: Chart


@dataclass(frozen=True)
class Section:
    """One card of the page: a question as its title, and the charts, table or list of mistakes that answer it."""

    title: str
    guide: str  # a few sentences on how to read it
    figures: list[Figure] = field(default_factory=list)
    table: pl.DataFrame | None = None
    mistakes: list[dict[str, Any]] = field(default_factory=list)
    marked_answers: list[dict[str, Any]] = field(default_factory=list)
    runs: list[dict[str, Any]] = field(default_factory=list)
    small_figures: bool = False  # for many figures, so that more of them fit side by side


def truncate_sql(text: str) -> str:
    """Return SQL that cuts a text expression to MAX_TEXT_CHARS, so that no long row can bloat the page."""
    return f"if(length({text}) > {MAX_TEXT_CHARS}, left({text}, {MAX_TEXT_CHARS}) || '…', {text})"
