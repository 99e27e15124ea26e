"""The reader of OpenTelemetry's spans of generative AI, in OTLP's JSON.

Messages are read from `gen_ai.input.messages` and `gen_ai.output.messages`, or from the older `gen_ai.prompt.N` and
`gen_ai.completion.N`. Spans hold no verdicts, so labels come in files of their own, with the span's id.
"""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from calibrant.datasets.files import read_records
from calibrant.datasets.logs.entries import CUT_OFF, TOOL_CALL, Entries, Entry, question_and_context
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sources import DataFile

Json = dict[str, Any]
NUMBERED_ATTRIBUTE = re.compile(r"gen_ai\.(prompt|completion)\.(\d+)\.(\w+)")
UNFINISHED = ("length", "max_tokens", "content_filter", "error")


def parse(source: DataFile, rejections: Rejections) -> Entries:
    seen = set()
    records = (record for _, record in read_records(source.path, source.name, (), rejections))
    for row, span in enumerate((span for record in records for span in _spans(record)), 1):
        if (entry := _entry(span)) is None:
            continue
        # An agent's span repeats the answer of the model's span within it.
        exchange = (span.get("traceId"), entry["question"], entry["answer"]) if isinstance(entry, dict) else row
        yield row, "they repeat another span of their trace" if exchange in seen else entry
        seen.add(exchange)


def _spans(record: Json) -> Iterator[Json]:
    """Jaeger and Tempo still write the names that OTLP had before its version 1."""
    for resource in record.get("resourceSpans") or record.get("batches") or [record]:
        for scope in resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or []:
            yield from scope.get("spans") or []


def _entry(span: Json) -> Entry | None:
    """Return None for a span that is no call of a model."""
    holders = [*(span.get("events") or []), span]
    attributes = {each["key"]: _value(each["value"]) for holder in holders for each in holder.get("attributes") or []}
    asked = _messages(attributes, "gen_ai.input.messages", "prompt")
    replies = _messages(attributes, "gen_ai.output.messages", "completion")
    if not (asked and replies):
        return "they have no messages" if "gen_ai.request.model" in attributes else None
    reply, *others = replies
    finish = reply.get("finish_reason") or next(iter(attributes.get("gen_ai.response.finish_reasons") or []), "")
    if finish in UNFINISHED:
        return CUT_OFF
    if finish.startswith("tool") or (reply.get("tool_calls") and not _text(reply)):
        return TOOL_CALL
    instructions = _text({"parts": _parsed(attributes.get("gen_ai.system_instructions"))})
    turns = [("system", instructions), *((message.get("role", "user"), _text(message)) for message in asked)]
    started = int(span.get("startTimeUnixNano") or 0)
    return {
        "id": span["spanId"],
        **question_and_context(turns),
        "answer": _text(reply),
        "samples": [_text(other) for other in others] or None,
        "timestamp": datetime.fromtimestamp(started / 1e9, UTC).isoformat() if started else None,
    }


def _messages(attributes: Json, key: str, older_name: str) -> list[Json]:
    if key in attributes:
        return _parsed(attributes[key])
    numbered: dict[int, Json] = {}
    for name, value in attributes.items():
        if (match := NUMBERED_ATTRIBUTE.match(name)) and match[1] == older_name:
            numbered.setdefault(int(match[2]), {})[match[3]] = value
    return [numbered[number] for number in sorted(numbered)]


def _text(message: Json) -> str:
    """Return what a message says, or what a tool returned in it. Reasoning and tool calls are left out."""
    content = message.get("content")
    if isinstance(content, str) and not content.startswith('[{"type"'):
        return content
    parts = [
        part for part in message.get("parts") or _parsed(content) if part["type"] in ("text", "tool_call_response")
    ]
    said = (
        part.get("content") or part.get("text") or part.get("response") or part.get("result") or "" for part in parts
    )
    return "\n".join(each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in said)


def _parsed(value: Any) -> list[Json]:
    """An attribute that is a list may be written as JSON text, where an SDK cannot nest values."""
    return list(json.loads(value) if isinstance(value, str) else value or [])


def _value(value: Json) -> Any:
    """Return OTLP's `AnyValue` as a plain one."""
    if "arrayValue" in value:
        return [_value(item) for item in value["arrayValue"].get("values") or []]
    if "kvlistValue" in value:
        return {item["key"]: _value(item["value"]) for item in value["kvlistValue"].get("values") or []}
    return next(iter(value.values()), None)
