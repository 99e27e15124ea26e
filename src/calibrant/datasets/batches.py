"""OpenAI's batch files: requests and their results, joined by `custom_id` into one sheet."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl

from calibrant.datasets.files import read_records
from calibrant.datasets.sheet import FILE, ROW, Sheet, refusal
from calibrant.datasets.sources import Source
from calibrant.engines.completions import compact
from calibrant.errors import CalibrantError
from calibrant.tables import INTEGER, TEXT

BATCH = "openai_batch"
BATCH_FIELDS = ("id", "question", "completion")
BATCH_FILES = ("*.jsonl", "*.jsonl.gz")
NO_RESULT = compact({"error": "the batch has no result for this request"})


def read_batch(sources: Sequence[Source]) -> Sheet:
    """Results come in any order. A later file's replaces an earlier one's, but a failure never replaces a reply."""
    requests: dict[str, tuple[str, str, int]] = {}
    results: dict[str, tuple[str, str, int]] = {}
    for source in sources:
        seen: dict[tuple[str, bool], int] = {}
        for row, record in read_records(*source, ()):
            key, is_request = record.get("custom_id"), "body" in record
            if key is None or not (is_request or "response" in record or "error" in record):
                raise refusal(source.name, row, "a line of a batch needs custom_id, and a body, response or error.")
            key = str(key).strip()
            if (first := seen.setdefault((key, is_request), row)) != row:
                raise refusal(source.name, row, f"the custom_id {key!r} is also on row {first}. Give each its own.")
            if is_request:
                requests[key] = _chat(record, source.name, row), source.name, row
            elif (result := _result(record)).startswith('{"choices"') or key not in results:
                results[key] = result, source.name, row
    _check_paired(requests, results, sources[0].name)
    rows = [(key, chat, results.get(key, [NO_RESULT])[0], *place) for key, (chat, *place) in requests.items()]
    schema = {**dict.fromkeys(BATCH_FIELDS, TEXT), FILE: TEXT, ROW: INTEGER}
    return Sheet(sources[0].name, pl.DataFrame(rows, schema=schema, orient="row"))


def _chat(request: dict[str, Any], file: str, row: int) -> str:
    """What a request asks, as a list of messages."""
    body = request["body"] if isinstance(request["body"], dict) else {}
    # A request for embeddings has an `input` too.
    asked = body.get("messages") or body.get("prompt") or (request.get("url") == "/v1/responses" and body.get("input"))
    messages = [{"role": "user", "content": asked}] if isinstance(asked, str) else asked
    if not isinstance(messages, list):
        raise refusal(file, row, "only batches for /v1/chat/completions, /v1/responses or /v1/completions can be read.")
    instructions = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    return json.dumps([*instructions, *messages], ensure_ascii=False)


def _result(record: dict[str, Any]) -> str:
    response = record["response"] if isinstance(record.get("response"), dict) else {}
    body = response["body"] if isinstance(response.get("body"), dict) else {}
    if error := record.get("error") or body.get("error"):
        return compact({"error": error})
    status = response.get("status_code", 200)
    return compact(body if status == 200 else {"error": f"HTTP {status}"})


def _check_paired(requests: dict[str, Any], results: dict[str, tuple[str, str, int]], name: str) -> None:
    if not (requests and results):
        raise CalibrantError(
            f"{name} has no {'results' if requests else 'requests'} with it. "
            "Name the input and output files together, by their folder or a glob such as 'batch/*.jsonl'."
        )
    for key, (_, file, row) in results.items():
        if key not in requests:
            raise refusal(file, row, f"no request has the custom_id {key!r}. Add the batch's input file.")
