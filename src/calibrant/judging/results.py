"""Reads what running a query or a tool gave: an error, nothing, or rows."""

import ast
import json
import re
from typing import Any

from calibrant.judging.calls import UNREADABLE, canonical_value
from calibrant.values.code import MAX_CHARS

OPENING_CHARS = 300  # further on, a word such as "error" is more likely a part of the data
ERROR = re.compile(
    r"(?i)^\s*(?:(?:[\w.]*(?:error|exception)|\w+ error) ?[:(]|(?:error|traceback|fatal|failed (?:to|with))\b)"
    r"""|^\s*\{[^{\[]*["'](?:error["']: ?(?! |null|none|false|0\b|""|''|\[\]|\{\})|is_?error["']: ?true"""
    r"""|(?:ok|success)["']: ?false|status["']: ?["']error)"""
    r"|\bexit (?:code|status):? [1-9]|: (?:command not found|permission denied|no such file)"
)
EMPTY = re.compile(r"(?i)\s*(?:[\[\](){},\s]|null|none|\(?(?:0|no) (?:rows|results?)(?: found| returned)?\)?\.?)*+")


def is_error(result: str) -> bool:
    return bool(ERROR.search(result[:OPENING_CHARS]))


def is_empty(result: str) -> bool:
    return len(result) < OPENING_CHARS and bool(EMPTY.fullmatch(result))


def canonical_result(result: str) -> str:
    """Return a result without the order of its rows, or the order and names of its columns."""
    try:
        rows = _decoded(result)
        return str(sorted(sorted(map(canonical_value, _cells(row))) for row in _cells(rows)))
    except UNREADABLE:
        return " ".join(result.split())


def _decoded(result: str) -> Any:
    try:
        return json.loads(result)
    except json.JSONDecodeError:
        if len(result) > MAX_CHARS or not result.startswith("["):
            raise
        return ast.literal_eval(result)  # as Python prints a cursor's rows


def _cells(value: Any) -> list[Any]:
    return list(value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value])
