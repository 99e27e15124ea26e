"""Reads tool calls, in whichever form a service or a model writes them, and gives them one form."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from calibrant.engines.reply_shapes import TOOL
from calibrant.judging.records import DECODER, child_path, fields_of, find_record, to_json
from calibrant.values.code import MAX_CHARS, unfenced

CALLS = "calls"  # the field of a record that lists several
ARGUMENTS_KEYS = ("arguments", "parameters", "args", "input")
OTHER_KEYS = {"name", "id", "call_id", "type", "index"}
TAGGED = re.compile(r"<tool_call>([^<]*(?:<(?!/?tool_call>)[^<]*)*)</tool_call>")
OPENS_AS_CALL = re.compile(r'<tool_call>|\{\s*"(?:\$tool|calls|tool_calls)"|\[\s*\{\s*"(?:name|function|id|type)"')
UNREADABLE = (ArithmeticError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError)


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]  # with numbers as `Decimal`

    @property
    def record(self) -> dict[str, Any]:
        return {TOOL: self.name, **self.arguments}


@lru_cache(maxsize=1024)
def read_calls(text: str) -> list[Call] | None:
    """Return the calls that a text consists of. None if it is anything else, such as prose that mentions one."""
    try:
        parts = TAGGED.findall(text) if text.count("<tool_call>") == text.count("</tool_call>") else []
        calls = [call for part in parts or [unfenced(text)] for call in _calls_in(part.strip())]
        return calls if find_record(as_record(calls)) else None  # which has the limit on nesting
    except UNREADABLE:
        return None


def is_broken_call(text: str) -> bool:
    return bool(OPENS_AS_CALL.match(unfenced(text))) and read_calls(text) is None


def as_record(calls: Sequence[Call]) -> str:
    """Return one call as a record with the field `$tool`, and any other number as a record that lists them."""
    return to_json(calls[0].record if len(calls) == 1 else {CALLS: [call.record for call in calls]})


def call_paths(calls: Sequence[Call]) -> Iterator[tuple[str, Call]]:
    """Yield each call with its path in `as_record`."""
    return ((f"{CALLS}[{index}]" if len(calls) > 1 else "", call) for index, call in enumerate(calls))


def owners_of_fields(calls: Sequence[Call]) -> dict[str, tuple[Call, str]]:
    """Return, by the path of each field of `as_record`, its call and the name of its argument."""
    return {
        field.path: (call, name)
        for path, call in call_paths(calls)
        for name, value in call.record.items()
        for field in fields_of(value, child_path(path, name))
    }


def canonical_calls(calls: Sequence[Call]) -> str:
    """Return a form that ignores the order of calls and of arguments, nulls, letter case and 1.0 for 1."""
    return "; ".join(sorted(f"{call.name}({canonical_value(call.arguments)})" for call in calls))


def canonical_value(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{to_json(key)}: {canonical_value(each)}" for key, each in value.items() if each is not None)
        return "{" + ", ".join(sorted(pairs)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(canonical_value, value)) + "]"
    if isinstance(value, Decimal | int | float) and not isinstance(value, bool):
        sign, digits, exponent = Decimal(str(value)).as_tuple()  # `normalize` would round a long id
        kept = "".join(map(str, digits)).rstrip("0")
        is_finite = kept and isinstance(exponent, int)
        return f"{'-' * sign}{kept}e{int(exponent) + len(digits) - len(kept)}" if is_finite else "0"
    return to_json(" ".join(value.casefold().split()) if isinstance(value, str) else value)


def _calls_in(text: str) -> list[Call]:
    try:
        value = DECODER.decode(text)
    except json.JSONDecodeError:
        value = _read_python(text)
    if isinstance(value, dict) and TOOL not in value:
        value = value.get("tool_calls") or (value[CALLS] if value.keys() == {CALLS} else value)
    return [_as_call(item) for item in (value if isinstance(value, list) else [value])]


def _as_call(item: Any) -> Call:
    """Raise `ValueError` if it is none."""
    if not isinstance(item, dict):
        raise ValueError("it is no object")
    if isinstance(item.get("function"), dict):
        return _as_call(item["function"])
    if TOOL in item:
        name, arguments = item[TOOL], {key: value for key, value in item.items() if key != TOOL}
    else:
        (key,) = item.keys() - OTHER_KEYS
        name, arguments = item.get("name") if key in ARGUMENTS_KEYS else None, item[key] or {}
        arguments = DECODER.decode(arguments) if isinstance(arguments, str) else arguments
    if not (name and isinstance(name, str) and isinstance(arguments, dict)):
        raise ValueError("it has no name or no arguments")
    return Call(name, arguments)


def _read_python(text: str) -> Any:
    """Read `f(a=1)`, `f({"a": 1})`, or a literal as pandas writes it. It is parsed, and never run."""
    if len(text) > MAX_CHARS or not text.endswith((")", "]", "}")):
        raise ValueError("it is no code")
    if (record := find_record(text)) and record.span == (0, len(text)):
        return record.content
    with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
        tree = ast.parse(text, mode="eval").body
    return DECODER.decode(json.dumps([*map(_python_value, tree.elts if isinstance(tree, ast.List) else [tree])]))


def _python_value(node: ast.expr) -> Any:
    if not isinstance(node, ast.Call):
        return ast.literal_eval(node)
    if node.args or not all(each.arg for each in node.keywords):
        raise ValueError("an argument has no name")
    return {TOOL: ast.unparse(node.func), **{each.arg: ast.literal_eval(each.value) for each in node.keywords}}
