"""Parse the cells of a numeric feature, which may have thousands separators, a decimal comma or a percent sign.

Most cells can be read in only one way, such as `1,200.5`, `1 200` or `0,95`. Only a cell like `1,200` or `1.200` is
ambiguous. How to read those is decided once, from the whole training column, and saved with the calibrator.
"""

from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.tables import NUMBER
from calibrant.values.digits import AMBIGUOUS, GROUPINGS

# The mark that separates thousands in a column's ambiguous cells, or "" if both marks are decimal there.
ThousandsMark = Literal[",", ".", ""]

IS_AMBIGUOUS = rf"^[-+]?{AMBIGUOUS}$"
MAY_BE_GROUPED = "[1-9][0-9]*[^0-9][0-9]{3}|,[0-9]{3}"  # one quick test that spares most rows the others
GROUPED_BY = {mark: rf"^[-+]?{whole}(?:{point}[0-9]*)?$" for mark, (whole, point) in GROUPINGS.items()}


def detect_thousands_mark(cells: pl.Series) -> ThousandsMark:
    """Decide from a whole column whether its cells like `1,200` or `1.200` are over a thousand or just over one.

    The unambiguous cells are the evidence. Without any, a comma separates thousands and a dot is a decimal point.
    """
    cells = _strip_percent(cells).drop_nulls()
    is_ambiguous = cells.str.contains(IS_AMBIGUOUS)
    ambiguous = cells.filter(is_ambiguous)
    clear = cells.filter(~is_ambiguous)
    ungrouped = _remove_separators(clear)
    numbers = ungrouped.filter(~np.isnan(_to_floats(ungrouped)))
    decimal_commas = _count(numbers, "[,]")
    decimal_dots = _count(numbers, "[.]")
    grouping_commas = _count(clear, GROUPED_BY["[,]"])
    grouping_dots = _count(clear, GROUPED_BY["[.]"])

    if grouping_dots > decimal_dots:
        return "."
    if _count(ambiguous, "[.]") and not decimal_dots:
        # `1.200` beside `950` is a count, unless some cell such as `1300` shows that thousands are not grouped.
        is_count = _count(clear, "^[-+]?[1-9][0-9]{2}$") and not _count(clear, "[0-9]{4}")
        if decimal_commas or (is_count and not _count(cells, "[,]")):
            return "."
    return "" if decimal_commas > grouping_commas else ","


def parse_numbers(cells: pl.Series, thousands_mark: ThousandsMark | None) -> NDArray[np.float64]:
    """Return the cells as numbers, with NaN for a cell that is not a finite number.

    With None, no thousands separator is recognised and every comma is decimal. Calibrators that were saved without a
    `thousands_mark` were fitted on numbers read in that way.
    """
    cells = _strip_percent(cells)
    if thousands_mark is None or not _count(cells, MAY_BE_GROUPED):
        return _to_floats(cells)
    has_decimal_mark = cells.str.contains(IS_AMBIGUOUS)
    if thousands_mark:
        has_decimal_mark &= ~cells.str.contains(thousands_mark, literal=True)
    return _to_floats(cells.zip_with(has_decimal_mark, _remove_separators(cells)))


def _strip_percent(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars_end("% ")


def _remove_separators(cells: pl.Series) -> pl.Series:
    """Remove the thousands separators from every cell that can be read as a grouped number."""
    ungrouped = cells
    for separator, grouped_number in GROUPED_BY.items():
        is_grouped = cells.str.contains(grouped_number)
        if is_grouped.any():
            ungrouped = cells.str.replace_all(separator, "").zip_with(is_grouped, ungrouped)
    return ungrouped


def _to_floats(cells: pl.Series) -> NDArray[np.float64]:
    """Convert cells that have no thousands separators, and either decimal mark."""
    numbers = cells.str.replace(",", ".").cast(NUMBER, strict=False).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _count(cells: pl.Series, pattern: str) -> int:
    return int(cells.str.contains(pattern).sum())
