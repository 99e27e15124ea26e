"""Read a request's rows within the limits, and turn each mistake into JSON that names its row and field."""

import json
import re
from collections.abc import Iterable
from typing import Any

from fastapi import Request

from calibrant.datasets.frames import for_caller
from calibrant.datasets.layout import FIELDS
from calibrant.datasets.sheet import MAX_NESTING, BadRowsError
from calibrant.errors import CalibrantError
from calibrant.serving.http.journal import IdInUseError

MAX_BODY_BYTES = 8 * 2**20
MAX_ROWS = 1000
MAX_FIELDS = 200
MAX_TEXT_CHARS = 200_000


class RequestError(Exception):
    """A reply with an error's status. `row` counts from 0."""

    def __init__(self, status: int, message: str, row: int | None = None, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"error": {"message": message, "row": row, "field": field}}

    @classmethod
    def of(cls, error: CalibrantError, rows: list[dict[str, Any]]) -> "RequestError":
        """Describe a reader's error. Its field is the first that the message names."""
        message = for_caller(error)
        row = next(error.reasons())[1] - 1 if isinstance(error, BadRowsError) else None
        names = {*FIELDS, *(name for each in rows for name in each), *re.findall(r"\b(?:score|feature)_\w+", message)}
        field = _first_named(message, names)
        status = 409 if isinstance(error, IdInUseError) else 422
        return cls(status, message, 0 if field and row is None else row, field)  # then every row is at fault


async def read_json(request: Request) -> Any:
    """Return the request's body, which must be JSON within the limit of size."""
    # A web page can send a form or plain text to any address, but JSON only where it is allowed to.
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        raise RequestError(415, "Send JSON, with the header Content-Type: application/json.")
    too_large = RequestError(413, f"The body is larger than the limit of {MAX_BODY_BYTES:,} bytes.")
    if int(request.headers.get("content-length") or 0) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    try:
        return json.loads(body)
    except (RecursionError, ValueError) as error:
        raise RequestError(400, f"The body is not valid JSON: {error}.") from error


async def read_rows(request: Request) -> list[dict[str, Any]]:
    """Return the rows of `{"rows": [...]}`, or the one row that the body is."""
    document = await read_json(request)
    rows = document.get("rows", [document]) if isinstance(document, dict) else document
    if not isinstance(rows, list):
        raise RequestError(422, 'Send {"rows": [...]}, or one row.', field="rows")
    if len(rows) > MAX_ROWS:
        raise RequestError(413, f"There are more rows than the limit of {MAX_ROWS:,}.", field="rows")
    for index, row in enumerate(rows):
        if not (isinstance(row, dict) and row):
            raise RequestError(422, 'A row must be an object, such as {"question": ...}.', index)
        for field, value in row.items():
            _check_size(value, index, field)
    if len({field for row in rows for field in row}) > MAX_FIELDS:
        raise RequestError(413, f"The rows have more fields than the limit of {MAX_FIELDS}.")
    return rows


def _check_size(value: Any, row: int, field: str) -> None:
    level = [value]
    for _ in range(MAX_NESTING):
        if any(isinstance(each, str) and len(each) > MAX_TEXT_CHARS for each in level):
            raise RequestError(413, f"A text is longer than the limit of {MAX_TEXT_CHARS:,} characters.", row, field)
        containers = (
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        )
        if not (level := [child for container in containers for child in container]):
            return
    raise RequestError(413, f"It is nested deeper than the limit of {MAX_NESTING} levels.", row, field)


def _first_named(message: str, names: Iterable[str]) -> str | None:
    places = {
        name: found.start() for name in names if name and (found := re.search(rf"\b{re.escape(name)}\b", message))
    }
    return min(places, key=lambda name: (places[name], -len(name)), default=None)
