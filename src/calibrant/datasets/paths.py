"""Paths into nested JSON, such as `input.messages[-1].text`, which the setting `columns` may give as headers."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import takewhile
from operator import eq
from typing import Any

from calibrant.config import Dataset
from calibrant.datasets.layout import find_layout
from calibrant.datasets.messages import USER_ROLES
from calibrant.datasets.records import decoded, records_to_frame
from calibrant.datasets.sheet import MAX_NESTING, ROW, Sheet, path_root, plain
from calibrant.errors import CalibrantError

STEP = re.compile(r"\[(-?\d+|\*)\]|\.?([^.\[\]]+)")
ALL = slice(None)  # the step [*]
ABSENT = object()  # where a path leads nowhere, as opposed to a null
ROWS_SEARCHED, MAX_SUGGESTED, MAX_SHOWN_CHARS = 3, 3, 40
QUESTION_KEY = re.compile(r"(?i)question|query|prompt|input|request|user")
Step = str | int | slice


def with_paths(sheet: Sheet, dataset: Dataset, paths: Sequence[str] | None = None) -> Sheet:
    """Return the sheet with a column for each path that some row has, by default of all that the settings name."""
    steps = _paths_into(sheet, _named(dataset) if paths is None else paths)
    if not steps:
        return sheet
    if paths is None and (nested := _path_to_rows(sheet, dataset)):
        raise CalibrantError(f"{sheet.name} has a list of rows at {nested}. Give each as a row of its own.")
    found = (_found(record, steps) for record in _records(sheet, steps))
    return sheet.beside(records_to_frame(zip(sheet.rows[ROW], found, strict=True), sheet.name))


def unnest_rows(sheet: Sheet, dataset: Dataset, numbers: Iterator[int]) -> Sheet:
    """Return a row for each item of the list that holds the questions, if their path has `[*]`, or else the sheet.

    Any other path through that list is followed in the row's own item. The rows take their ROW from `numbers`.
    """
    if not (nested := _path_to_rows(sheet, dataset)):
        return sheet
    steps = _paths_into(sheet, [*_named(dataset), *dataset.where])
    parents, found = [], []
    for parent, record in enumerate(_records(sheet, steps)):
        for place in _places(record, steps[nested]):
            parents.append(parent)
            found.append(_found(record, {path: _within(own, steps[nested], place) for path, own in steps.items()}))
    if not found:
        return sheet
    columns = records_to_frame(zip(numbers, found, strict=False), sheet.name)
    rows = sheet.rows.drop(_roots(sheet, steps))[parents].with_columns(columns[ROW])
    return Sheet(sheet.name, rows).beside(columns)


def suggest_paths(sheet: Sheet) -> str | None:
    """Name the paths to texts that look like a question."""
    ranked: dict[str, tuple[int, str]] = {}
    for row in sheet.rows.select(sheet.headers).head(ROWS_SEARCHED).iter_rows(named=True):
        for header, value in row.items():
            for path, text, is_users in _texts(decoded(value), header, False, MAX_NESTING):
                rank = 2 * is_users + bool(QUESTION_KEY.search(path)) + text.rstrip().endswith("?")
                if rank and path != header and " " in text.strip():
                    ranked.setdefault(path, (rank, " ".join(text.split())[:MAX_SHOWN_CHARS]))
    best = sorted(ranked, key=lambda path: (-ranked[path][0], len(path)))[:MAX_SUGGESTED]
    shown = " or ".join(f"'question={path}' ({ranked[path][1]!r})" for path in best)
    lists = " For a row from each item of a list, write [*]." if "[-" in shown else ""
    return f"A header may be a path. It may be {shown}.{lists}" if best else None


def _named(dataset: Dataset) -> list[str]:
    return [name for name in (*dataset.columns.values(), *dataset.label_columns.values(), *dataset.keep) if name]


def _paths_into(sheet: Sheet, names: Iterable[str]) -> dict[str, list[Step]]:
    """Return the steps of each name that is a path into one of the sheet's columns. A real header wins."""
    paths = [name for name in names if path_root(name) != name]
    headers = {plain(header) for header in sheet.headers} if paths and sheet.rows.height else set()
    return {path: _steps(path) for path in paths if plain(path) not in headers and plain(path).startswith((*headers,))}


def _roots(sheet: Sheet, paths: Collection[str]) -> list[str]:
    return [header for header in sheet.headers if any(plain(path).startswith(plain(header)) for path in paths)]


def _records(sheet: Sheet, paths: Collection[str]) -> Iterator[dict[str, Any]]:
    for row in sheet.rows.select(_roots(sheet, paths)).iter_rows(named=True):
        yield {key: decoded(value) for key, value in row.items()}


def _found(record: dict[str, Any], steps: dict[str, list[Step]]) -> dict[str, Any]:
    return {path: value for path in steps if (value := _follow(record, steps[path])) is not ABSENT}


def _path_to_rows(sheet: Sheet, dataset: Dataset) -> str | None:
    """Return the path whose `[*]` goes through a list of rows: the question's, or else the answer's or the id's."""
    paths = _paths_into(sheet, [name for name in dataset.columns.values() if name and "[*]" in name])
    if not paths:
        return None
    fields = find_layout([*sheet.headers, *paths], dataset, sheet.name).fields
    path = fields.get("question") or fields.get("answer") or fields.get("id") or ""
    # With its answer outside the list, a question is only in several parts.
    has_answer_within = fields.get("answer", path).startswith(path.partition("[*]")[0] + "[*]")
    return path if path in paths and has_answer_within else None


def _places(record: dict[str, Any], steps: list[Step]) -> Iterator[list[Step]]:
    """Yield the steps to each item in turn, with its index in place of `[*]`."""
    if ALL not in steps:
        yield steps
        return
    star = steps.index(ALL)
    items = decoded(_follow(record, steps[:star]))
    for index in range(len(items) if isinstance(items, list) else 0):
        yield from _places(record, [*steps[:star], index, *steps[star + 1 :]])


def _within(steps: list[Step], pattern: list[Step], place: list[Step]) -> list[Step]:
    """Return the steps, with those that they share with the pattern replaced by those of one of its places."""
    shared = len(list(takewhile(bool, map(eq, steps, pattern))))
    return [*place[:shared], *steps[shared:]]


def _steps(path: str) -> list[Step]:
    return [key or (ALL if index == "*" else int(index)) for index, key in STEP.findall(path)]


def _follow(value: Any, steps: Sequence[Step]) -> Any:
    """Return what lies at the end of the steps, or ABSENT."""
    if not steps or value is None:
        return value
    value, step = decoded(value), steps[0]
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


def _texts(value: Any, path: str, is_users: bool, depth: int) -> Iterator[tuple[str, str, bool]]:
    """Yield the path of each text, the text, and whether it is in a user's message. A list is followed at its end."""
    value = decoded(value)
    if isinstance(value, str):
        yield path, value, is_users
    elif depth and isinstance(value, list) and value:
        for index in (-1, -2)[: len(value)]:  # a chat may end with the reply
            yield from _texts(value[index], f"{path}[{index}]", is_users, depth - 1)
    elif depth and isinstance(value, dict):
        is_users |= value.get("role", value.get("type")) in USER_ROLES
        for key, child in value.items():
            yield from _texts(child, f"{path}.{key}", is_users, depth - 1)
