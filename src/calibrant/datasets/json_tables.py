"""Finding the rows of a JSON document: an array, an object around one, one of pandas' layouts, or a single record."""

from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

from calibrant.datasets.sheet import plain

Json = dict[str, Any]


def table_rows(document: Any, named: Collection[str]) -> list[Any]:
    """Return a document's records. `named` has the headers, paths and roots of paths in the settings, as `plain`."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if _is_split(document):
        headers = [str(header) for header in document["columns"]]
        # A row of another length stays as it is, and is then refused.
        return [dict(zip(headers, row, strict=True)) if _fits(row, headers) else row for row in document["data"]]
    return _grid_rows(document, named) or _wrapped_rows(document, named) or [document]


def _is_split(document: Json) -> bool:
    """Whether it has pandas' layout `split`, which MLflow's tables have too."""
    columns, rows = document.get("columns"), document.get("data")
    return isinstance(columns, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows[:1])


def _fits(row: Any, headers: list[str]) -> bool:
    return isinstance(row, list) and len(row) == len(headers)


def _grid_rows(document: Json, named: Collection[str]) -> list[Json]:
    """Return the rows of pandas' layouts `columns` and `index`, in which every value is an object."""
    if not all(isinstance(each, dict) for each in document.values()):
        return []
    inner = dict.fromkeys(chain.from_iterable(document.values()))

    def are_headers(keys: Iterable[str]) -> bool:
        return not {"question", "messages", *named}.isdisjoint(map(plain, keys))

    if all(map(str.isdecimal, document)):
        return list(document.values())
    if not any(map(str.isdecimal, inner)):
        # The rows have names. It may also be one record, such as {"input": {"text": ...}, "output": {"text": ...}}.
        if any(each.keys() != inner.keys() for each in document.values()):
            return []
        if not are_headers(document):
            return list(document.values()) if are_headers(inner) else []
        paths = tuple(plain(f"{outer}.{key}") for outer in document for key in inner)
        if any(name.startswith(paths) for name in named):
            return []
    return [{header: column.get(index) for header, column in document.items()} for index in inner]


def _wrapped_rows(document: Json, named: Collection[str]) -> list[Any]:
    """Return the one array of records that an object wraps, as {"version": 1, "rows": [...]} does."""
    arrays = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(arrays) != 1 or "question" in document or _is_one_record(document, arrays[0][0], named):
        return []
    return arrays[0]


def _is_one_record(document: Json, first_item: Json, named: Collection[str]) -> bool:
    """Whether the object's one array is only a part of it, as its steps are of a trace and its messages of a chat."""
    if any(plain(key) in named and isinstance(value, dict | list) for key, value in document.items()):
        return True
    objects = [document, *(value for value in document.values() if isinstance(value, dict))]
    is_trace = any({"input", "output"} <= each.keys() for each in objects)
    is_chat = "messages" in document and "role" in first_item
    only_in_items = {plain(key) for key in first_item} - {plain(key) for key in document}
    return (is_trace or is_chat) and only_in_items.isdisjoint({"question", *named})
