"""What a page is made of."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from calibrant.report.charts import Chart

LONGEST_TEXT = 300


class Figure(NamedTuple):
    caption: str
    chart: Chart


@dataclass(frozen=True)
class Section:
    title: str
    guide: str  # how to read it
    figures: list[Figure] = field(default_factory=list)
    table: pl.DataFrame | None = None
    mistakes: list[dict[str, Any]] = field(default_factory=list)
    small: bool = False  # its figures are many, and go several to a line


def clipped(column: str) -> str:
    """SQL for the start of a user's text, so that no row can swell the file."""
    return f"if(length({column}) > {LONGEST_TEXT}, left({column}, {LONGEST_TEXT}) || '…', {column})"
