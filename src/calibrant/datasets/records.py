"""Files of JSON objects, as one array or one to a line."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any

import polars as pl

from calibrant.datasets.lines import lines
from calibrant.datasets.sheet import MAX_CELL_CHARS, MAX_NESTING, ROW, refusal
from calibrant.errors import CalibrantError

MAX_DOCUMENT_CHARS = 2**29
ROWS_PER_CHUNK = 20_000
TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels."
SCALARS: dict[frozenset[type], type[pl.DataType]] = {
    frozenset(): pl.Null,
    frozenset({str}): pl.String,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
}

Records = Iterator[tuple[int, dict[str, Any]]]


def read_json_lines(file: IO[bytes], name: str, _expected: Collection[str], limit: int | None) -> pl.DataFrame:
    return frame_of(islice(line_records(lines(file, name), name), limit), name)


def read_json(file: IO[bytes], name: str, _expected: Collection[str], limit: int | None) -> pl.DataFrame:
    return frame_of(islice(document_records(file, name), limit), name)


def line_records(text: Iterable[str], name: str) -> Records:
    for number, line in enumerate(text, 1):
        if line.strip():
            yield number, _record(_parse(line, name, number), name, number)


def document_records(file: IO[bytes], name: str) -> Records:
    """The objects of an array, which may be the only array within an object; or lines named .json."""
    text: list[str] = []
    size = 0
    for line in lines(file, name, MAX_DOCUMENT_CHARS):
        text.append(line)
        if (size := size + len(line)) > MAX_DOCUMENT_CHARS:
            raise CalibrantError(f"{name} is larger than the limit of 512 MiB for JSON. Save it as JSON Lines.")
    filled = [line for line in text if line.strip()]
    if not filled or (len(filled) > 1 and all(line.startswith("{") for line in filled[:2])):
        yield from line_records(text, name)
        return
    document = _parse("".join(text), name, 1)
    if isinstance(document, dict):
        arrays = [v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        document = arrays[0] if len(arrays) == 1 and "question" not in document else [document]
    for number, record in enumerate(document if isinstance(document, list) else [document], 1):
        yield number, _record(record, name, number)


def frame_of(records: Records, name: str) -> pl.DataFrame:
    """A column keeps its type where all its values share one. Any other is text, with JSON for structures."""
    chunks = []
    while chunk := list(islice(records, ROWS_PER_CHUNK)):
        numbers, objects = zip(*chunk, strict=True)
        keys = dict.fromkeys(chain.from_iterable(objects))
        try:
            columns = {key: _column([record.get(key) for record in objects]) for key in keys}
        except UnicodeEncodeError as error:
            row = next(number for number, record in chunk if _has_half_a_character(record))
            raise refusal(name, row, "a text holds half of a \\u surrogate pair. Mend or remove it.") from error
        chunks.append(pl.DataFrame(columns | {ROW: pl.Series(numbers)}))
    for key in dict.fromkeys(chain.from_iterable(chunk.columns for chunk in chunks)):
        types = {chunk.schema[key] for chunk in chunks if key in chunk.columns} - {pl.Null()}
        if len(types) > 1 and types != {pl.Int64(), pl.Float64()}:
            chunks = [c.with_columns(_as_text(c[key].to_list()).alias(key)) if key in c else c for c in chunks]
    return pl.concat(chunks, how="diagonal_relaxed") if chunks else pl.DataFrame()


def _parse(text: str, name: str, first_row: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        problem = f"broken JSON at character {error.colno} ({error.msg}). Mend or remove it."
        raise refusal(name, first_row + error.lineno - 1, problem) from error
    except RecursionError as error:
        raise refusal(name, first_row, TOO_DEEP) from error
    except ValueError as error:
        raise refusal(name, first_row, "a number has too many digits. Write it as text.") from error


def _record(value: Any, name: str, number: int) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise refusal(name, number, 'expected an object, such as {"question": ...}.')
    level = [child for child in value.values() if isinstance(child, dict | list)]
    for _ in range(MAX_NESTING):
        if not level:
            return value
        children = [*chain.from_iterable(node.values() if isinstance(node, dict) else node for node in level)]
        if any(isinstance(child, str) and len(child) > MAX_CELL_CHARS for child in children):
            raise refusal(name, number, f"a text is longer than the limit of {MAX_CELL_CHARS:,} characters.")
        level = [child for child in children if isinstance(child, dict | list)]
    raise refusal(name, number, TOO_DEEP)


def _column(values: list[Any]) -> pl.Series:
    types = frozenset(map(type, values)) - {type(None)}
    dtype: Any = SCALARS.get(types)
    if types == {list}:
        inner = SCALARS.get(frozenset(map(type, chain.from_iterable(filter(None, values)))) - {type(None)})
        dtype = inner and pl.List(pl.String if inner == pl.Null else inner)
    # Past 2**53 a float would round an id, and past 2**63 an integer would overflow.
    if dtype is None or (int in types and any(type(value) is int and abs(value) > 2**53 for value in values)):
        return _as_text(values)
    return pl.Series(values, dtype=dtype)


def _as_text(values: Sequence[Any]) -> pl.Series:
    texts = [v if v is None or isinstance(v, str) else _as_json(v) for v in values]
    return pl.Series(texts, dtype=pl.String)


def _as_json(value: Any) -> str:
    # A completion's token may be half of a surrogate pair.
    return json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _has_half_a_character(record: dict[str, Any]) -> bool:
    return any("\ud800" <= character <= "\udfff" for character in json.dumps(record, ensure_ascii=False))
