"""Parsers for JSON and JSON Lines files. A record is one JSON object, and becomes one row."""

import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from types import NoneType
from typing import IO, Any

import polars as pl

from calibrant.datasets.json_tables import table_rows
from calibrant.datasets.layout import FIELDS
from calibrant.datasets.lines import MAX_LINE_CHARS, read_lines
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sheet import (
    KEY_SEPARATOR,
    KEYS,
    MAX_CELL_CHARS,
    MAX_NESTING,
    ROW,
    BadRowsError,
    row_error,
)
from calibrant.datasets.sources import DataFile
from calibrant.errors import CalibrantError

MAX_DOCUMENT_CHARS = 2**29  # 512 MiB of ASCII. A JSON document is parsed whole, in memory.
ROWS_PER_CHUNK = 20_000  # records converted at a time, which bounds memory for JSON Lines
MAX_EXACT_INTEGER = 2**53  # above this a float would round an id, and above 2**63 an integer column would overflow
TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels."
# The Polars type of a column, by the set of Python types of its values other than None.
SCALAR_DTYPES: dict[frozenset[type], type[pl.DataType]] = {
    frozenset(): pl.Null,
    frozenset({str}): pl.String,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
}

Records = Iterator[tuple[int, dict[str, Any]]]  # each with its row number


def read_json(
    file: IO[bytes], source: DataFile, expected: Collection[str], limit: int | None, rejections: Rejections
) -> pl.DataFrame:
    records = json_records(file, source, rejections, named=set(expected) - set(FIELDS))
    return records_to_frame(islice(records, limit), source.name)


def json_records(file: IO[bytes], source: DataFile, rejections: Rejections, named: Collection[str] = ()) -> Records:
    """Yield the records of a JSON file, each with its line in JSON Lines, or else with its position from 1.

    The keys that the user has `named` help to tell a table from a single record.
    """
    for row, value in json_values(file, source, rejections, partial(table_rows, named=named)):
        try:
            record = checked_record(value, source.name, row)
        except BadRowsError as error:
            rejections.add(error)
        else:
            yield row, record


def json_values(
    file: IO[bytes], source: DataFile, rejections: Rejections, unwrap: Callable[[Any], list[Any]]
) -> Iterator[tuple[int, Any]]:
    """Yield what is on each line of JSON Lines, or each of the values that `unwrap` finds in a single document."""
    is_named_json = source.extension == ".json"
    lines = read_lines(file, source, MAX_DOCUMENT_CHARS if is_named_json else MAX_LINE_CHARS, rejections)
    numbered = ((row, line) for row, line in enumerate(lines, 1) if line.strip())
    start = list(islice(numbered, 2))
    if start and _is_one_document([line for _, line in start], is_named_json):
        text = _joined(chain(start, numbered), source.name)
        rejections.require_sound(source.name)  # without one of its lines, a document could still be parsed
        yield from enumerate(unwrap(_parse_json(text, source.name, first_row=1)), 1)
        return
    for row, line in chain(start, numbered):
        try:
            value = _parse_json(line, source.name, row)
        except BadRowsError as error:
            rejections.add(error)
        else:
            yield row, value


def records_to_frame(records: Records, name: str) -> pl.DataFrame:
    """Return records as a frame with a column for each key, their numbers in ROW and their keys in KEYS.

    A column keeps its type if all its values share one. Any other column becomes text, with nested values as JSON.
    """
    frames = []
    while chunk := list(islice(records, ROWS_PER_CHUNK)):
        frames.append(_chunk_frame(chunk, name))
    if not frames:
        return pl.DataFrame()
    for key in dict.fromkeys(chain.from_iterable(frame.columns for frame in frames)):
        # Chunks may disagree on a column's type. Integers widen to floats, and any other mixture becomes text.
        dtypes = {frame.schema[key] for frame in frames if key in frame.columns} - {pl.Null()}
        if len(dtypes) > 1 and dtypes != {pl.Int64(), pl.Float64()}:
            frames = [_with_column_as_text(frame, key) for frame in frames]
    return pl.concat(frames, how="diagonal_relaxed")


def decoded(value: Any) -> Any:
    """Return a text that holds JSON as that JSON. Exports often encode it twice."""
    for _ in range(2):
        if isinstance(value, str) and value.lstrip()[:2].startswith(("{", "[", '"{', '"[')):
            try:
                value = json.loads(value)
            except (RecursionError, ValueError):
                break
    return value


def _is_one_document(start: Sequence[str], is_named_json: bool) -> bool:
    """Tell by the first two lines, since either extension is given to either form."""
    if is_named_json:
        return len(start) == 1 or not all(line.startswith("{") for line in start)
    return start[0].lstrip().startswith("[") and (len(start) == 1 or not start[0].rstrip().endswith("]"))


def _joined(lines: Iterable[tuple[int, str]], name: str) -> str:
    """Return numbered lines as one text, in which each is on the line of its number."""
    text, last_row = io.StringIO(), 0
    for row, line in lines:
        text.write("\n" * (row - last_row - 1) + line)
        last_row = row
        if text.tell() > MAX_DOCUMENT_CHARS:
            raise CalibrantError(f"{name} is larger than the limit of 512 MiB for JSON. Save it as JSON Lines.")
    return text.getvalue()


def _parse_json(text: str, name: str, first_row: int) -> Any:
    """Parse JSON that starts on line `first_row` of a file, so that an error can name the file's own line."""
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        problem = f"broken JSON at character {error.colno} ({error.msg}). Mend or remove it."
        raise row_error(name, first_row + error.lineno - 1, problem) from error
    except RecursionError as error:
        raise row_error(name, first_row, TOO_DEEP) from error
    except ValueError as error:
        raise row_error(name, first_row, "a number has too many digits. Write it as text.") from error


def checked_record(value: Any, name: str, row: int) -> dict[str, Any]:
    """Return the value if it is a JSON object that can be stored, and is within the limits on depth and length."""
    if not isinstance(value, dict):
        raise row_error(name, row, 'expected an object, such as {"question": ...}.')
    if _has_lone_surrogate(value):
        raise _surrogate_error(name, row, value)
    # Walk down one level at a time. `containers` holds the lists and objects at the current level.
    containers = [child for child in value.values() if isinstance(child, dict | list)]
    for _ in range(MAX_NESTING):
        if not containers:
            return value
        children: list[Any] = []
        for container in containers:
            children.extend(container.values() if isinstance(container, dict) else container)
        if any(isinstance(child, str) and len(child) > MAX_CELL_CHARS for child in children):
            raise row_error(name, row, f"a text is longer than the limit of {MAX_CELL_CHARS:,} characters.")
        containers = [child for child in children if isinstance(child, dict | list)]
    raise row_error(name, row, TOO_DEEP)


def _chunk_frame(chunk: list[tuple[int, dict[str, Any]]], name: str) -> pl.DataFrame:
    """Return some numbered records as a frame, with null where a record lacks a key."""
    row_numbers, records = zip(*chunk, strict=True)
    keys = dict.fromkeys(chain.from_iterable(records))
    try:
        columns = {key: _to_series([record.get(key) for record in records]) for key in keys}
        columns[KEYS] = pl.Series([KEY_SEPARATOR.join(record) for record in records], dtype=pl.String)
    except UnicodeEncodeError as error:
        bad_row, record = next((row, record) for row, record in chunk if _has_lone_surrogate(record))
        raise _surrogate_error(name, bad_row, record) from error
    return pl.DataFrame(columns | {ROW: pl.Series(row_numbers)})


def _to_series(values: list[Any]) -> pl.Series:
    """Return the values with their own type if they are scalars of one type, or lists of those, and else as text."""
    types = _value_types(values)
    if int in types and any(type(value) is int and abs(value) > MAX_EXACT_INTEGER for value in values):
        return _to_text_series(values)
    if types in SCALAR_DTYPES:
        return pl.Series(values, dtype=SCALAR_DTYPES[types])
    if types == {list}:
        item_types = _value_types(chain.from_iterable(value for value in values if value))
        if item_types in SCALAR_DTYPES:
            item_dtype = SCALAR_DTYPES[item_types] if item_types else pl.String
            return pl.Series(values, dtype=pl.List(item_dtype))
    return _to_text_series(values)


def _value_types(values: Iterable[Any]) -> frozenset[type]:
    return frozenset(map(type, values)) - {NoneType}


def _with_column_as_text(frame: pl.DataFrame, key: str) -> pl.DataFrame:
    if key not in frame.columns:
        return frame
    return frame.with_columns(_to_text_series(frame[key].to_list()).alias(key))


def _to_text_series(values: Sequence[Any]) -> pl.Series:
    return pl.Series([_to_text(value) for value in values], dtype=pl.String)


def _to_text(value: Any) -> str | None:
    """Write a value as `Cells.text` would in a column of its own type, so that the other rows do not change it."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | float):
        return None if value != value else str(value).removesuffix(".0")  # NaN differs from itself
    return _to_json(value)


def _to_json(value: Any) -> str:
    """Return a value as JSON that Polars can store.

    A token of a recorded completion may be half of a surrogate pair. The trip through UTF-16 replaces it with U+FFFD.
    """
    return json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _surrogate_error(name: str, row: int, record: dict[str, Any]) -> BadRowsError:
    key = next(key for key, value in record.items() if _has_lone_surrogate({key: value}))
    return row_error(
        name, row, f"{key.encode(errors='replace').decode()} holds half of a \\u surrogate pair. Mend or remove it."
    )


def _has_lone_surrogate(record: dict[str, Any]) -> bool:
    """Whether a text, or a list of texts, has half of a surrogate pair. In nested values, `_to_json` replaces it."""
    texts = [item for value in record.values() for item in (value if isinstance(value, list) else [value])]
    return any(
        isinstance(text, str) and not text.isascii() and re.search("[\ud800-\udfff]", text)
        for text in (*record, *texts)
    )
