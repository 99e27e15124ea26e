"""A recorded probability for each label: in a column each, or together in one cell."""

import json
from string import ascii_uppercase

import polars as pl

from calibrant.config import Score, Task
from calibrant.datasets.cells import Cells
from calibrant.datasets.sheet import FILE, ROW, Sheet, refusal, refuse_rows
from calibrant.tables import NUMBER, TEXT

GIVEN = "recorded_probabilities"
CHANCES = pl.Map(TEXT, NUMBER)
FORM = 'Write it as {"A": 0.7, "B": 0.3}, or as a list in the order of the labels.'


def from_columns(sheet: Sheet, headers: dict[str, str]) -> pl.Series:
    chances = pl.DataFrame({label: Cells(sheet.rows, h).score(None, Score()) for label, h in headers.items()})
    return _chances([{label: p for label, p in row.items() if p is not None} for row in chances.iter_rows(named=True)])


def from_cells(cells: Cells, task: Task) -> pl.Series:
    labels = task.labels or list(task.rubric or ascii_uppercase)
    read = []
    for file, row, cell in cells.rows.with_columns(cell=cells.text()).iter_rows():
        try:
            given = json.loads(cell or "{}")
            pairs = given.items() if isinstance(given, dict) else zip(labels[: len(given)], given, strict=True)
            read.append({label.strip(): float(chance) for label, chance in pairs if chance is not None})
        except (RecursionError, TypeError, ValueError) as error:
            raise refusal(file, row, f"{cells.header} is not a probability for each label. {FORM}") from error
        if not all(0 <= chance <= 1 for chance in read[-1].values()):
            raise refusal(file, row, f"{cells.header} has a value outside 0 to 1. {FORM}")
    return _chances(read)


def likeliest(chances: pl.Series) -> pl.Series:
    return chances.map.keys().list.get(chances.map.values().list.arg_max()).fill_null("")


def align_probabilities(rows: pl.DataFrame) -> pl.DataFrame:
    """Each row's probabilities under its own labels, in their order. A label that is left out has 0."""
    if not rows[GIVEN].count():
        return rows
    problem = "there are probabilities, but no labels. Give options, or set task.labels or task.rubric."
    refuse_rows(rows, pl.col(GIVEN).is_not_null() & pl.col("labels").is_null(), problem)
    aligned = []
    for file, row, chances, labels in rows.select(FILE, ROW, GIVEN, "labels").iter_rows():
        given = {label.casefold(): chance for label, chance in (chances or {}).items()}
        aligned.append({label: given.pop(label.casefold(), 0.0) for label in labels} if given else {})
        if unknown := [label for label, chance in given.items() if chance]:
            raise refusal(file, row, f"{unknown[0]!r} has a probability, but is none of {', '.join(labels)}.")
    return rows.with_columns(_chances(aligned).alias(GIVEN))


def _chances(rows: list[dict[str, float]]) -> pl.Series:
    return pl.Series([row or None for row in rows], dtype=CHANCES)
