"""Reads a record, which is a JSON object, as its fields: the values at the ends of its paths."""

import ast
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from calibrant.engines.reply_shapes import TOOL
from calibrant.judging.wrapping import Span

MAX_DEPTH = 16
# A string, which is a key if a colon follows it; or a number, true, false or null.
JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"(?P<colon>\s*:)?|[^\s,:\[\]{}]+', re.DOTALL)
OBJECT_START = re.compile(r"""\{\s*["'}]""")
CALL_OPENING = re.compile(r"(?<![\w.-])([A-Za-z_][\w.-]{0,99})\(\s{0,9}$")  # as in refund({"order": 1})
CALL_OPENING_CHARS = 110
MIDNIGHT = re.compile(r"(?<=\d{4}-\d\d-\d\d)[T ]00:00(?::00(?:\.0+)?)?Z?$")  # a date that was stored as a moment
LIST_INDEX = re.compile(r"\[\d+\]")
# In a gold object with only these keys, as SQuAD's and TriviaQA's, the values are accepted answers.
ACCEPTED_ANSWERS_KEY = re.compile(r"(?i)(?:normalized_)?(?:text|answers?|alias(?:es)?|values?)|answer_start")


class Field(NamedTuple):
    path: str  # such as `items[0].sku`
    value: Any  # a text, a `Decimal`, a boolean, None or an empty list
    span: Span | None = None  # of the value, in the record's text

    @property
    def name(self) -> str:
        return field_name(self.path)

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else to_json(self.value)


class Record(NamedTuple):
    content: dict[str, Any]
    span: Span  # in the text that it was found in
    is_json: bool  # and not Python's way of writing a dict


def field_name(path: str) -> str:
    """Return the name that a field shares with the same field of a list's other items: `items[].sku`."""
    return LIST_INDEX.sub("[]", path)


@lru_cache(maxsize=256)
def find_record(text: str) -> Record | None:
    """Return the one object in a text. None if there is none, if it is broken, or if there are several that differ."""
    records: list[Record] = []
    position = 0
    while start := OBJECT_START.search(text, position):
        record = _read_json(text, start.start()) or _read_python(text, start.start())
        record = record and _with_tool(record, text)
        # An object within a broken one must not be taken for the whole.
        if not record or (records and record.content != records[0].content):
            return None
        records.append(record)
        position = record.span.end
    if not records:
        return None
    before, after = text[: records[0].span.start], text[records[0].span.end :]
    if before.rstrip().endswith("[") and after.lstrip().startswith(","):
        return None  # it is the first item of a list
    return records[0] if _depth(records[0].content) <= MAX_DEPTH else None


def is_record(text: str) -> bool:
    """Whether the text is an object, or a call with one, and nothing else."""
    record = find_record(text) if text.endswith(("}", ")")) else None
    return bool(record and record.span == (0, len(text)))


def is_gold_record(text: str) -> bool:
    """Whether a gold is an object whose values are fields, and not accepted answers."""
    record = find_record(text) if is_record(text) else None
    return bool(record and not all(map(ACCEPTED_ANSWERS_KEY.fullmatch, record.content)))


def read_fields(text: str) -> list[Field]:
    """Return the fields of the record in a text, in order, with their positions where it is JSON."""
    record = find_record(text)
    if not record:
        return []
    fields = list(fields_of(record.content))
    if not record.is_json:
        return fields
    start, end = record.span
    spans = []
    if text[start] != "{":  # a call, whose name comes first
        spans.append(Span(start, text.index("(", start)))
        start, end = text.index("{", start), text.rindex("}", start, end)
    spans += [Span(*token.span()) for token in JSON_TOKEN.finditer(text, start, end) if not token["colon"]]
    places = iter(spans)
    return [field if field.value == [] else field._replace(span=next(places)) for field in fields]


def fields_of(value: Any, path: str = "") -> Iterator[Field]:
    """Yield the fields within a value. Each item of a list is a field, or has fields, of its own."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from fields_of(child, child_path(path, key))
    elif has_items(value):
        for index, child in enumerate(value):
            yield from fields_of(child, f"{path}[{index}]")
    else:
        yield Field(path, value)


def objects_of(value: Any, path: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each object within a value with its path, the outer ones first."""
    if isinstance(value, dict):
        yield path, value
        for key, child in value.items():
            yield from objects_of(child, child_path(path, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from objects_of(child, f"{path}[{index}]")


def child_path(path: str, key: str) -> str:
    """A key that could be mistaken for a path is quoted."""
    if not key or re.search(r'[.\[\]"]', key):
        return f"{path}[{json.dumps(key, ensure_ascii=False)}]"
    return f"{path}.{key}" if path else key


def has_items(value: Any) -> bool:
    return isinstance(value, list) and bool(value)


def to_json(value: Any) -> str:
    """Return a record or a part of one as JSON, with its numbers as they were written."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_json(key)}: {to_json(child)}" for key, child in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_json, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(content := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return content


DECODER = json.JSONDecoder(
    strict=False,
    parse_int=Decimal,
    parse_float=Decimal,
    parse_constant=lambda _: None,  # pandas writes a missing value as NaN
    object_pairs_hook=_without_repeated_keys,
)


def _with_tool(record: Record, text: str) -> Record:
    """Return the record with the name of the tool as its first field, if the text has it as that tool's arguments."""
    start, end = record.span
    opening = CALL_OPENING.search(text, max(start - CALL_OPENING_CHARS, 0), start)
    closing = re.compile(r"\s*\)").match(text, end)
    if not (opening and closing) or TOOL in record.content:
        return record
    return record._replace(content={TOOL: opening[1], **record.content}, span=Span(opening.start(), closing.end()))


def _read_json(text: str, start: int) -> Record | None:
    try:
        content, end = DECODER.raw_decode(text, start)
        to_json(content).encode()  # half of a surrogate pair can be stored in no table
    except (ArithmeticError, RecursionError, ValueError):
        return None
    return Record(content, Span(start, end), is_json=True)


def _read_python(text: str, start: int) -> Record | None:
    """Read a dict as pandas writes it to CSV."""
    span = Span(start, text.rfind("}") + 1)
    if not re.match(r"\{\s*'", span.of(text)):
        return None
    try:
        record = _read_json(json.dumps(ast.literal_eval(span.of(text))), 0)
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        return None
    return Record(record.content, span, is_json=False) if record else None


def _depth(content: dict[str, Any]) -> int:
    level: list[Any] = [content]
    depth = 0
    while level:
        children = (child for value in level for child in (value.values() if isinstance(value, dict) else value))
        level = [child for child in children if isinstance(child, dict | list)]
        depth += 1
    return depth
