"""Put an answer together again from the claims that are kept."""

from collections.abc import Container, Sequence
from typing import Any

from calibrant.claims.sentences import LINE_MARK
from calibrant.judging.records import child_path, find_record, has_items, to_json
from calibrant.scoring.prompts import Row


def filter_answer(answer: str, claims: Sequence[Row]) -> str | None:
    """Return the answer with only the claims whose decision is `answer`, or None if there are none.

    It is made of those claims alone, so no text gets through that the filter has not seen.
    """
    kept = [claim for claim in claims if claim["decision"] == "answer"]
    if not kept:
        return None
    if kept[0]["field"] is not None and (record := find_record(answer)):
        return to_json(_with_fields(record.content, "", {claim["field"] for claim in kept}))
    parts = []
    position = 0
    for claim in kept:
        start = position if claim["start"] is None else claim["start"]
        parts += [_separator(answer, position, start), claim["text"]]
        position = claim["end"] or position
    return "".join(parts).strip()


def _separator(answer: str, position: int, start: int) -> str:
    """Return a space or, if a claim is the first that is kept of its line, the line's break and its bullet."""
    line_start = answer.rfind("\n", 0, start) + 1
    if start < position or (position and line_start <= position):
        return "" if start == position else " "
    mark = LINE_MARK.match(answer, line_start, start)
    line_break = "\n\n" if "\n\n" in answer[position:line_start] else "\n"
    return line_break + (mark[0] if mark else "")


def _with_fields(value: Any, path: str, kept: Container[str]) -> Any:
    """Return a part of a record without the fields that are not kept. A null would say that the source has none."""
    if isinstance(value, dict):
        children = {key: (child, child_path(path, key)) for key, child in value.items()}
        return {key: _with_fields(*child, kept) for key, child in children.items() if _stays(*child, kept)}
    if has_items(value):
        items = [(child, f"{path}[{index}]") for index, child in enumerate(value)]
        return [_with_fields(*item, kept) for item in items if _stays(*item, kept)]
    return value


def _stays(value: Any, path: str, kept: Container[str]) -> bool:
    return path in kept or isinstance(value, dict) or has_items(value)
