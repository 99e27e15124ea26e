"""Reading the columns `claims` and `spans`, whose cells are lists of objects."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from calibrant.config import Score
from calibrant.datasets.cells import CELL, NULL_WORDS, Cells
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.datasets.records import records_to_frame
from calibrant.datasets.sheet import FILE, KEY_SEPARATOR, KEYS, ROW, plain, refuse_rows
from calibrant.tables import EXAMPLES, FLAG, TEXT

CLAIMS_EXAMPLE = '[{"text": "It opened in 1932.", "correct": true}]'
SPANS_EXAMPLE = '[{"start": 13, "end": 17}], or [] if nothing is wrong'
Items = list[Any] | None


def holds_lists(cells: Cells) -> bool:
    """Whether any cell is a list. A column such as a count of insurance claims has none, and is left alone."""
    return bool(cells.text().str.starts_with("[").any())


def read_claims(cells: Cells, are_apart: bool) -> dict[str, pl.Series]:
    """Return `recorded_claims` and `claim_labels`. A claim is an object with a `text`, or that text alone.

    In a file, a score that only other claims have is null. In rows that `are_apart`, it is absent.
    """
    lists = _parse(cells, CLAIMS_EXAMPLE)
    claims = [
        (position, {plain(key): value for key, value in claim.items()} if isinstance(claim, dict) else {"text": claim})
        for position, items in enumerate(lists)
        for claim in items or []
    ]
    if not claims:
        return {}
    flat = records_to_frame(iter(claims), cells.rows[FILE][0]).rename({ROW: "position"})
    flat = flat.with_columns(cells.rows.select(FILE, ROW)[flat["position"]])
    is_text = pl.Series(isinstance(text := claim.get("text"), str) and bool(text.strip()) for _, claim in claims)
    _refuse_answers(flat, ~is_text, f"one of {cells.header} has no text. Write them as {CLAIMS_EXAMPLE}.")
    keys = pl.col(KEYS).str.split(KEY_SEPARATOR)
    scores = [
        pl.when(keys.list.contains(name) | (not are_apart)).then(
            pl.struct(key=pl.lit(name.removeprefix(SCORE_PREFIX)), value=Cells(flat, name).score(Score(scale="raw")))
        )
        for name in sorted(flat.columns)
        if name.startswith(SCORE_PREFIX)
    ]
    flat = flat.select(
        "position",
        field=Cells(flat, "field").text() if "field" in flat else pl.lit(None, TEXT),
        text=Cells(flat, "text").text(),
        correct=Cells(flat, "correct").boolean() if "correct" in flat else pl.lit(None, FLAG),
        scores=pl.concat_list(scores).list.drop_nulls() if scores else None,
    )
    grouped = flat.group_by("position").agg(
        recorded_claims=pl.struct("text", "scores"),
        claim_labels=pl.struct("field", "text", "correct"),
        has_labels=pl.col("correct").count() > 0,
    )
    rows = pl.DataFrame({"position": range(len(lists))}).join(grouped, on="position", how="left", maintain_order="left")
    return rows.select("recorded_claims", pl.when("has_labels").then("claim_labels")).to_dict()


def read_spans(cells: Cells, answers: Cells | None) -> pl.Series:
    """Return `recorded_spans`. Given the `answers`, each span is checked, and moved to fit its answer as stored."""
    lists = _parse(cells, SPANS_EXAMPLE)
    texts = answers.raw.to_list() if answers and answers.raw.dtype == TEXT else [None] * len(lists)
    spans: list[Items] = []
    problems: list[str | None] = []
    for items, answer in zip(lists, texts, strict=True):
        try:
            spans.append(None if items is None else [_read_span(item, answer) for item in items])
            problems.append(None)
        except ValueError as error:
            problems.append(f"one of {cells.header} {error}")
    rows = cells.rows.with_columns(problem=pl.Series(problems, dtype=TEXT))
    refuse_rows(rows, pl.col("problem").is_not_null(), "{!s}", pl.col("problem"))
    return pl.Series(spans, dtype=EXAMPLES.schema["recorded_spans"])


def _read_span(item: Any, answer: str | None) -> dict[str, Any]:
    if isinstance(item, list | tuple) and len(item) == 2:
        item = {"start": item[0], "end": item[1]}
    given = {plain(str(key)): value for key, value in item.items()} if isinstance(item, dict) else {}
    start, end = (_offset(given.get(name)) for name in ("start", "end"))
    if start >= end:
        raise ValueError(f"ends at {end}, which is not after its start at {start}.")
    quoted = given["text"] if isinstance(given.get("text"), str) and given["text"].strip() else None
    if answer is None:
        return {"start": start, "end": end, "text": quoted and _stored(quoted).rstrip()}
    if quoted and answer[start:end] != quoted:  # as when the offsets count bytes, or JavaScript's half characters
        places = [match.start() for match in re.finditer(re.escape(quoted), answer)]
        if not places:
            raise ValueError(f"quotes {quoted[:40]!r}, which is not in the answer.")
        start = min(places, key=lambda place: abs(place - start))
        end = start + len(quoted)
    if end > len(answer):
        raise ValueError(f"ends at {end}, but the answer has {len(answer)} characters.")
    return {"start": len(_stored(answer[:start])), "end": len(_stored(answer[:end]).rstrip()), "text": None}


def _offset(value: Any) -> int:
    if isinstance(value, bool) or not re.fullmatch(r"\d{1,9}(?:\.0)?", str(value)):
        raise ValueError(f"needs a whole number as its start and its end. Write them as {SPANS_EXAMPLE}.")
    return int(float(value))


def _stored(start_of_answer: str) -> str:
    """Return the start of an answer as `Cells.text` stores it."""
    return re.sub("\r\n?", "\n", start_of_answer).lstrip()


def _parse(cells: Cells, example: str) -> list[Items]:
    """Return each cell's list, or None if it is empty. Raise for any other cell."""
    text = cells.text()
    text = text.set(text.str.to_lowercase().is_in(NULL_WORDS).fill_null(False), None)
    lists = list(_lists(text))
    is_unread = text.is_not_null() & pl.Series([items is None for items in lists], dtype=FLAG)
    problem = f"{cells.header} is {{}}, which is not a list. Write it as {example}."
    refuse_rows(cells.rows.with_columns(cell=text), is_unread, problem, CELL)
    return lists


def _lists(cells: pl.Series) -> Iterator[Items]:
    for cell in cells:
        try:
            # The second is how pandas writes a list of dicts to CSV, with no commas if it was a NumPy array.
            is_python = cell and re.match(r"\[\s*[{(]?\s*'|\[\s*\(", cell)
            items = ast.literal_eval(re.sub(r"\}\n \{", "}, {", cell)) if is_python else json.loads(cell or "null")
        except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
            items = None
        yield items if isinstance(items, list) else None


def _refuse_answers(claims: pl.DataFrame, bad: pl.Series, problem: str) -> None:
    refuse_rows(claims.filter(bad).unique(ROW, maintain_order=True), pl.lit(True), problem)
