"""The sections that compare two experiments on the same questions, with the answers that got worse."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, islice

import polars as pl

from calibrant import tables
from calibrant.comparing.difference import DIFFERS, compare
from calibrant.comparing.pairs import read_pairs
from calibrant.comparing.wording import describe_comparison
from calibrant.errors import CalibrantError
from calibrant.report import charts
from calibrant.report.parts import MAX_TEXT_CHARS, Figure, Section
from calibrant.store.warehouse import Warehouse

MAX_COMPARISONS, MAX_SHOWN = 6, 15
QUESTIONS_LOOKED_AT = 200  # the first in the alphabet, to tell cheaply whether two experiments share theirs


def project_sections(warehouse: Warehouse, names: Sequence[str]) -> Iterator[Section]:
    for pair in islice(_with_shared_questions(warehouse, names), MAX_COMPARISONS):
        with suppress(CalibrantError):  # such as lists, or the same questions about other contexts
            yield _section(read_pairs(warehouse, pair), pair)


def _with_shared_questions(warehouse: Warehouse, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    first_questions = pl.col("question").bottom_k(QUESTIONS_LOOKED_AT)
    firsts = {
        name: set(warehouse.scan(tables.EXAMPLES, name).select(first_questions).collect().to_series())
        for name in (names if len(names) > 1 else ())
    }
    return ((one, other) for one, other in combinations(firsts, 2) if firsts[one] & firsts[other])


def _section(pairs: pl.DataFrame, names: tuple[str, str]) -> Section:
    comparison = compare(pairs)
    lines = [
        {
            "name": name[:MAX_TEXT_CHARS],
            "value": each.difference,
            "low": each.low,
            "high": each.high,
            "stage": "calibrated",
        }
        for name, each in islice(comparison.categories.items(), MAX_SHOWN)
        if each.difference is not None
    ]
    title = f"Accuracy of {names[1]}, less that of {names[0]}"
    figures = (
        [Figure("By category", charts.interval_chart(pl.DataFrame(lines), title, from_zero=True))] if lines else []
    )
    worse = pairs.filter(DIFFERS, "correct_a", ~pl.col("correct_b"))
    shown = {"Question": "question", f"Right, by {names[0]}": "answer_a", f"Wrong, by {names[1]}": "answer_b"}
    table = worse.head(MAX_SHOWN).select(
        **{header: pl.col(column).str.head(MAX_TEXT_CHARS) for header, column in shown.items()},
        **{"Label carried over from": pl.coalesce("source_a", "source_b")},
    )
    guide = " ".join(describe_comparison(comparison, names))
    if worse.height:
        guide += f" {worse.height:,} of the labelled answers got worse, such as these."
    shown_columns = [column.name for column in table if column.count()]
    return Section(
        f"Is {names[1]} better than {names[0]}?", guide, figures, table.select(shown_columns) if worse.height else None
    )
