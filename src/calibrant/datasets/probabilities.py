"""Reading a recorded probability for each label, from a column for each label or from one cell that has them all."""

import json
import re
from string import ascii_uppercase

import polars as pl

from calibrant.config import Score, Task
from calibrant.datasets.cells import Cells
from calibrant.datasets.sheet import FILE, ROW, Sheet, refuse_rows, row_error
from calibrant.tables import NUMBER, TEXT

COLUMN = "recorded_probabilities"
REMEDY = 'Write it as {"A": 0.7, "B": 0.3}, or as a list in the order of the labels.'


def from_columns(sheet: Sheet, headers: dict[str, str]) -> pl.Series:
    """Return each row's map from label to probability, given the header of each label's column."""
    frame = pl.DataFrame({label: Cells(sheet.rows, header).score(Score()) for label, header in headers.items()})
    distributions = [
        {label: probability for label, probability in row.items() if probability is not None}
        for row in frame.iter_rows(named=True)
    ]
    return _to_map_series(distributions)


def from_cells(cells: Cells, task: Task) -> pl.Series:
    """Return each row's map from label to probability, from a JSON object or a JSON list in the labels' order."""
    labels = task.declared_labels or list(ascii_uppercase)
    distributions = []
    for file, row, cell in cells.rows.with_columns(cell=cells.text()).iter_rows():
        try:
            distribution = _parse_distribution(cell or "{}", labels)
        except (RecursionError, TypeError, ValueError) as error:
            raise row_error(file, row, f"{cells.header} is not a probability for each label. {REMEDY}") from error
        if not all(0 <= probability <= 1 for probability in distribution.values()):
            raise row_error(file, row, f"{cells.header} has a value outside 0 to 1. {REMEDY}")
        distributions.append(distribution)
    return _to_map_series(distributions)


def likeliest_labels(distributions: pl.Series) -> pl.Series:
    """Return each row's label with the highest probability, or "" if the row has no probabilities."""
    position = distributions.map.values().list.arg_max()
    return distributions.map.keys().list.get(position).fill_null("")


def align_probabilities(rows: pl.DataFrame) -> pl.DataFrame:
    """Rewrite each row's probabilities with the spelling and order of its `labels`. A label that is left out gets 0.

    It is an error if anything but one of those labels has a probability above 0.
    """
    if not rows[COLUMN].count():
        return rows
    problem = "there are probabilities, but no labels. Give options, or set task.labels or task.rubric."
    refuse_rows(rows, pl.col(COLUMN).is_not_null() & pl.col("labels").is_null(), problem)
    aligned: list[dict[str, float]] = []
    for file, row, distribution, labels in rows.select(FILE, ROW, COLUMN, "labels").iter_rows():
        if not distribution:
            aligned.append({})
            continue
        unmatched = {_key(label, labels): probability for label, probability in distribution.items()}
        aligned.append({label: unmatched.pop(_key(label, labels), 0.0) for label in labels})
        for label, probability in unmatched.items():
            if probability:
                raise row_error(file, row, f"{label!r} has a probability, but is none of {', '.join(labels)}.")
    return rows.with_columns(_to_map_series(aligned).alias(COLUMN))


def _key(label: str, labels: list[str]) -> str:
    """Return a label as a header may spell it: "Not spam" is not_spam, and True may be yes."""
    key = re.sub(r"[\s_]+|\b-\b", " ", label.lower())
    return {"yes": "true", "no": "false"}.get(key, key) if labels == ["True", "False"] else key


def _parse_distribution(text: str, labels: list[str]) -> dict[str, float]:
    """Parse one cell. A list may be shorter than `labels`, since questions differ in their number of options."""
    parsed = json.loads(text)
    pairs = parsed.items() if isinstance(parsed, dict) else zip(labels[: len(parsed)], parsed, strict=True)
    return {label.strip(): float(probability) for label, probability in pairs if probability is not None}


def _to_map_series(distributions: list[dict[str, float]]) -> pl.Series:
    return pl.Series([distribution or None for distribution in distributions], dtype=pl.Map(TEXT, NUMBER))
