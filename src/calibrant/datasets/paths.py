"""Paths into nested JSON, such as `input.messages[-1].text`, which the setting `columns` may give as headers."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from calibrant.config import Dataset
from calibrant.datasets.chats import USER_ROLES
from calibrant.datasets.records import records_to_frame
from calibrant.datasets.sheet import MAX_NESTING, ROW, Sheet, path_root, plain

STEP = re.compile(r"\[(-?\d+|\*)\]|\.?([^.\[\]]+)")
ALL = slice(None)  # the step [*]
ABSENT = object()  # where a path leads nowhere, as opposed to a null
ROWS_SEARCHED, MAX_SUGGESTED, MAX_SHOWN_CHARS = 3, 3, 40
QUESTION_KEY = re.compile(r"(?i)question|query|prompt|input|request|user")
FORMAT_HEADERS = (
    ("inspect", {"epoch", "target", "output"}),
    ("inspect", {"eval", "samples"}),
    ("lm_eval", {"doc_id", "resps"}),
    *(("otel", {header}) for header in ("resourceSpans", "scopeSpans", "instrumentationLibrarySpans")),
)
Step = str | int | slice


def with_paths(sheet: Sheet, dataset: Dataset) -> Sheet:
    """Return the sheet with a column for each path that the settings name and some row has. A real header wins."""
    named = (*dataset.columns.values(), *dataset.label_columns.values(), *dataset.keep)
    paths = [path for path in dict.fromkeys(named) if path and path_root(path) != path]
    if not paths:
        return sheet
    headers = {plain(header) for header in sheet.headers}
    paths = [path for path in paths if plain(path) not in headers]
    roots = [header for header in sheet.headers if any(plain(path).startswith(plain(header)) for path in paths)]
    if not roots or sheet.rows.is_empty():
        return sheet
    steps = {path: _steps(path) for path in paths}
    records = (
        {key: _decoded(value) for key, value in row.items()} for row in sheet.rows.select(roots).iter_rows(named=True)
    )
    found = (
        {path: value for path in paths if (value := _follow(record, steps[path])) is not ABSENT} for record in records
    )
    return sheet.beside(records_to_frame(zip(sheet.rows[ROW], found, strict=True), sheet.name))


def suggest_reading(sheet: Sheet) -> str | None:
    """Name the format that the sheet seems to have, or else the paths to texts that look like a question."""
    for name, headers in FORMAT_HEADERS:
        if headers <= set(sheet.headers):
            return f"This looks like another tool's log. Try --format {name}."
    ranked: dict[str, tuple[int, str]] = {}
    for row in sheet.rows.select(sheet.headers).head(ROWS_SEARCHED).iter_rows(named=True):
        for header, value in row.items():
            for path, text, is_users in _texts(_decoded(value), header, False, MAX_NESTING):
                rank = 2 * is_users + bool(QUESTION_KEY.search(path)) + text.rstrip().endswith("?")
                if rank and path != header and " " in text.strip():
                    ranked.setdefault(path, (rank, " ".join(text.split())[:MAX_SHOWN_CHARS]))
    best = sorted(ranked, key=lambda path: (-ranked[path][0], len(path)))[:MAX_SUGGESTED]
    shown = " or ".join(f"'question={path}' ({ranked[path][1]!r})" for path in best)
    return f"A header may be a path. It may be {shown}." if best else None


def _steps(path: str) -> list[Step]:
    return [key or (ALL if index == "*" else int(index)) for index, key in STEP.findall(path)]


def _follow(value: Any, steps: Sequence[Step]) -> Any:
    """Return what lies at the end of the steps, or ABSENT."""
    if not steps or value is None:
        return value
    value, step = _decoded(value), steps[0]
    if isinstance(value, list) and isinstance(step, slice):
        return [found for item in value if (found := _follow(item, steps[1:])) not in (None, ABSENT)]
    if isinstance(value, list) and isinstance(step, int):
        return _follow(value[step], steps[1:]) if -len(value) <= step < len(value) else ABSENT
    if not isinstance(value, dict):
        return ABSENT
    # A key may itself have dots, as `gen_ai.prompt` does, so the longest one that matches is taken.
    keys = {str(key).casefold(): key for key in value}
    for count in range(len(steps), 0, -1):
        if all(isinstance(each, str) for each in steps[:count]):
            wanted = ".".join(map(str, steps[:count]))
            if wanted in value or wanted.casefold() in keys:
                return _follow(value[wanted if wanted in value else keys[wanted.casefold()]], steps[count:])
    return ABSENT


def _decoded(value: Any) -> Any:
    """Return a text that holds JSON as that JSON. Exports often encode it twice."""
    for _ in range(2):
        if isinstance(value, str) and value.lstrip()[:2].startswith(("{", "[", '"{', '"[')):
            try:
                value = json.loads(value)
            except (RecursionError, ValueError):
                break
    return value


def _texts(value: Any, path: str, is_users: bool, depth: int) -> Iterator[tuple[str, str, bool]]:
    """Yield the path of each text, the text, and whether it is in a user's message. A list is followed at its end."""
    value = _decoded(value)
    if isinstance(value, str):
        yield path, value, is_users
    elif depth and isinstance(value, list) and value:
        for index in (-1, -2)[: len(value)]:  # a chat may end with the reply
            yield from _texts(value[index], f"{path}[{index}]", is_users, depth - 1)
    elif depth and isinstance(value, dict):
        is_users |= value.get("role", value.get("type")) in USER_ROLES
        for key, child in value.items():
            yield from _texts(child, f"{path}.{key}", is_users, depth - 1)
