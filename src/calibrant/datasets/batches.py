"""The reader of OpenAI's batch files, which joins requests to their results by `custom_id`."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from calibrant.config import Dataset
from calibrant.datasets.fields import FileRows, read_fields
from calibrant.datasets.files import read_records
from calibrant.datasets.layout import Layout, find_layout
from calibrant.datasets.reader import Reader
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.selecting import select_rows
from calibrant.datasets.sheet import FILE, ROW, BadRowsError, Sheet, row_error
from calibrant.datasets.sources import DataFile
from calibrant.engines.completions import compact
from calibrant.errors import CalibrantError
from calibrant.tables import INTEGER, TEXT

BATCH_FIELDS = ("id", "question", "completion")
MISSING_RESULT = compact({"error": "the batch has no result for this request"})


class _Line(NamedTuple):
    """One request or result, and where it was read from."""

    content: str  # as JSON: a request's messages, or a result's completion
    file: str
    row: int


def read_batch(sources: Sequence[DataFile], dataset: Dataset, rejections: Rejections) -> Iterator[FileRows]:
    """Yield the requests of each file with their results, which may be in other files."""
    requests, results = _read_requests_and_results(sources, rejections)
    _check_paired(requests, results, sources[0].name, rejections)
    rows = []
    for custom_id, request in requests.items():
        completion = results[custom_id].content if custom_id in results else MISSING_RESULT
        rows.append((custom_id, request.content, completion, request.file, request.row))
    schema = {**dict.fromkeys(BATCH_FIELDS, TEXT), FILE: TEXT, ROW: INTEGER}
    sheet = Sheet(sources[0].name, pl.DataFrame(rows, schema=schema, orient="row"))
    del requests, results, rows  # the sheet has its own copy, and a batch can be large
    layout = find_layout(sheet.headers, dataset, sheet.name)
    for (file,), file_rows in select_rows(sheet, dataset).rows.partition_by(FILE, as_dict=True).items():
        with rejections.reading(file):
            yield FileRows(rejections.convert(file, file_rows, partial(_convert, file, layout, dataset)))


def _convert(file: str, layout: Layout, dataset: Dataset, rows: pl.DataFrame) -> pl.DataFrame:
    return read_fields(Sheet(file, rows), layout, dataset)


def _is_batch(_source: DataFile, first: dict[str, Any]) -> bool:
    return "custom_id" in first and ("url" in first or "status_code" in _nested_object(first, "response"))


def batch_layout(_sources: Sequence[DataFile], dataset: Dataset) -> Layout:
    """Return the layout that every batch has."""
    return find_layout(BATCH_FIELDS, dataset, dataset.path)


def _read_requests_and_results(
    sources: Sequence[DataFile], rejections: Rejections
) -> tuple[dict[str, _Line], dict[str, _Line]]:
    """Return the requests and the results, each by `custom_id`. Their lines may come in any order.

    A reply in a later file replaces an earlier result, but a failure never does.
    """
    requests: dict[str, _Line] = {}
    results: dict[str, _Line] = {}
    for source in sources:
        first_rows: dict[tuple[str, bool], int] = {}  # by custom_id and whether the line is a request
        with rejections.reading(source.name):
            for row, record in read_records(source, (), rejections):
                try:
                    custom_id, is_request = _identify(record, source.name, row, first_rows)
                    content = _request_messages(record, source.name, row) if is_request else _result_completion(record)
                except BadRowsError as error:
                    rejections.add(error)
                    continue
                succeeded = content.startswith('{"choices"')  # `compact` writes a failure as {"error": ...}
                if is_request:
                    requests[custom_id] = _Line(content, source.name, row)
                elif succeeded or custom_id not in results:
                    results[custom_id] = _Line(content, source.name, row)
    return requests, results


def _identify(record: dict[str, Any], file: str, row: int, first_rows: dict[tuple[str, bool], int]) -> tuple[str, bool]:
    """Return a line's `custom_id` and whether it is a request, and note its row in `first_rows`."""
    is_request = "body" in record
    is_result = "response" in record or "error" in record
    if record.get("custom_id") is None or not (is_request or is_result):
        raise row_error(file, row, "a line of a batch needs custom_id, and a body, response or error.")
    custom_id = str(record["custom_id"]).strip()
    first_row = first_rows.setdefault((custom_id, is_request), row)
    if first_row != row:
        raise row_error(file, row, f"the custom_id {custom_id!r} is also on row {first_row}. Give each its own.")
    return custom_id, is_request


def _request_messages(request: dict[str, Any], file: str, row: int) -> str:
    """Return what a request asks, as a JSON list of chat messages."""
    body = _nested_object(request, "body")
    messages = body.get("messages") or body.get("prompt")
    # The URL is checked because a request for embeddings has an `input` too.
    if not messages:
        messages = body.get("input") if request.get("url") == "/v1/responses" else None
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if not isinstance(messages, list):
        raise row_error(
            file, row, "only batches for /v1/chat/completions, /v1/responses or /v1/completions can be read."
        )
    if body.get("instructions"):
        messages = [{"role": "system", "content": body["instructions"]}, *messages]
    return json.dumps(messages, ensure_ascii=False)


def _result_completion(result: dict[str, Any]) -> str:
    """Return a result's completion as compact JSON, or its error if the request failed."""
    response = _nested_object(result, "response")
    body = _nested_object(response, "body")
    error = result.get("error") or body.get("error")
    if error:
        return compact({"error": error})
    status = response.get("status_code", 200)
    if status != 200:
        return compact({"error": f"HTTP {status}"})
    return compact(body)


def _nested_object(record: dict[str, Any], key: str) -> dict[str, Any]:
    """Return the JSON object under a key, or an empty one if the key is missing or holds something else."""
    value = record.get(key)
    return value if isinstance(value, dict) else {}


def _check_paired(requests: dict[str, _Line], results: dict[str, _Line], name: str, rejections: Rejections) -> None:
    """Raise unless there are both requests and results, and every result has its request."""
    if not requests or not results:
        missing = "results" if requests else "requests"
        raise CalibrantError(
            f"{name} has no {missing} with it. "
            "Name the input and output files together, by their folder or a glob such as 'batch/*.jsonl'."
        )
    for custom_id, result in results.items():
        if custom_id not in requests:
            problem = f"no request has the custom_id {custom_id!r}. Add the batch's input file."
            rejections.reject_row(result.file, result.row, problem)


READER = Reader(
    "The input and output files of OpenAI's Batch API, as recorded answers.",
    read=read_batch,
    layout=batch_layout,
    folder_patterns=("*.jsonl", "*.jsonl.gz"),
    recognises=_is_batch,
)
