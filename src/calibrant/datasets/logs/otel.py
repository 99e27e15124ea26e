"""The reader of OpenTelemetry's spans and events of generative AI, in OTLP's JSON.

A call's messages may be in any of these places:

- The attributes `gen_ai.input.messages` and `gen_ai.output.messages`, of its span or of an event.
- An event for each message, such as `gen_ai.user.message`, and `gen_ai.choice` for the reply.
- Numbered attributes: the older `gen_ai.prompt.N`, or OpenInference's `llm.input_messages.N`.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from calibrant._internal.hashing import digest
from calibrant.datasets.files import read_documents
from calibrant.datasets.logs import otlp
from calibrant.datasets.logs.entries import (
    FAILED,
    TOOL_CALL,
    Answer,
    Entries,
    Entry,
    Evaluation,
    Json,
    Log,
    as_run,
    reading_entry,
    why_unfinished,
)
from calibrant.datasets.logs.scores import Score, Scorers
from calibrant.datasets.messages import (
    TEXT_PARTS,
    TOOL_CALL_PARTS,
    TOOL_RESULT_PARTS,
    Message,
    calls_tool,
    question_and_context,
    text_of,
)
from calibrant.datasets.records import decoded
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.sources import DataFile

INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
MESSAGE_EVENT = re.compile(r"gen_ai\.(\w+)\.message")
PART_TYPES = (*TEXT_PARTS, *TOOL_CALL_PARTS, *TOOL_RESULT_PARTS, "image", "image_url", "thinking", "reasoning")
STARTS_AS_PARTS = re.compile(rf'\[\{{"type": ?"({"|".join(PART_TYPES)})"')
MODEL_KEYS = ("gen_ai.request.model", "llm.model_name")
ERROR_CODES = (2, "STATUS_CODE_ERROR")
REDACTED = "__REDACTED__"  # what OpenInference leaves of a text that it is told to hide
MIN_ATTRIBUTE_LIMIT = 100  # in characters. Shorter values often have the same length by chance.
NO_MESSAGES = "it has no messages, which are logged only where that is switched on"
CUT_ATTRIBUTE = "its messages were cut at the limit on an attribute's length"


@dataclass
class Call:
    """A span with its events. Where a file has only the events, they stand for it."""

    id: str
    row: int
    trace: str | None
    attributes: Json = field(default_factory=dict)
    asked: list[Message] = field(default_factory=list)  # from an event for each message
    replies: list[Message] = field(default_factory=list)
    span: Json = field(default_factory=dict)
    nanoseconds: int = 0
    has_cut_event: bool = False


def parse(source: DataFile, rejections: Rejections) -> Entries:
    records = [record for document in read_documents(source, rejections) for record in otlp.records(document)]
    calls: dict[str, Call] = {}
    for row, (record, resource, is_span) in zip(rejections.free_numbers(source.name), records, strict=False):
        with reading_entry(source, row, rejections):
            call = _call_of(record, row, is_span, calls)
            call.attributes |= otlp.attributes(resource)
            for event in (record.get("events") or []) if is_span else [record]:
                yield from ((row, evaluation) for evaluation in _add_event(call, event))
            if is_span:
                call.span, call.nanoseconds = record, int(record.get("startTimeUnixNano") or 0)
                call.attributes |= otlp.attributes(record)
                yield from ((row, evaluation) for evaluation in _annotations(call))
    read = []
    for call in calls.values():
        with reading_entry(source, call.row, rejections):
            if entry := _entry(call):
                read.append((call, *entry))
    yield from _without_repeats(read)


def _call_of(record: Json, row: int, is_span: bool, calls: dict[str, Call]) -> Call:
    """Return the call that a span or a log record belongs to, which may be a new one."""
    span_id = record["spanId"] if is_span else record.get("spanId")
    has_whole_call = not is_span and OUTPUT in otlp.attributes(record)
    # Where calls have no spans of their own, the events of several lie under one span of the application, or none.
    if not span_id or (has_whole_call and span_id in calls and OUTPUT in calls[span_id].attributes):
        span_id = digest(record)[:16]
    return calls.setdefault(span_id, Call(span_id, row, record.get("traceId")))


def _add_event(call: Call, event: Json) -> Iterator[Evaluation]:
    """Add an event's messages to the call, or yield its evaluation."""
    attributes = otlp.attributes(event)
    name = event.get("eventName") or event.get("name") or attributes.get("event.name") or ""
    body = decoded(otlp.plain_value(event.get("body") or {}) or attributes.get("gen_ai.event.content") or attributes)
    call.nanoseconds = (
        call.nanoseconds or int(event.get("timeUnixNano") or 0) or int(event.get("observedTimeUnixNano") or 0)
    )
    if "gen_ai.evaluation.name" in attributes:
        # Only the label is read, since a score of 1 may be the best or the worst.
        score = Score(attributes["gen_ai.evaluation.name"], attributes.get("gen_ai.evaluation.score.label"))
        yield Evaluation(attributes.get("gen_ai.response.id") or call.id, score)
    elif isinstance(body, str) and (name == "gen_ai.choice" or MESSAGE_EVENT.fullmatch(name)):
        call.has_cut_event = True
    elif name == "gen_ai.choice":
        message = body.get("message")
        call.replies.append(body | (message if isinstance(message, dict) else {"content": message}))
    elif role := MESSAGE_EVENT.fullmatch(name):
        call.asked.append({"role": role[1], **body})
    else:
        call.attributes |= attributes


def _annotations(call: Call) -> Iterator[Evaluation]:
    """Yield the evaluations that OpenInference writes as attributes."""
    for word in ("evaluation", "annotation"):
        for each in otlp.numbered(call.attributes, f"{word}s"):
            yield Evaluation(call.id, Score(each[f"{word}.name"], each.get(f"{word}.label")))


def _entry(call: Call) -> tuple[str, Entry] | None:
    """Return the reply's text and the entry, or None for a span that is no call of a model."""
    if call.has_cut_event:
        return "", CUT_ATTRIBUTE
    attributes = call.attributes
    model = next(filter(None, map(attributes.get, MODEL_KEYS)), None)
    instructions = {"role": "system", "content": decoded(attributes.get("gen_ai.system_instructions"))}
    try:
        asked = _messages(attributes, INPUT, "gen_ai.prompt", "llm.input_messages") or call.asked
        replies = _messages(attributes, OUTPUT, "gen_ai.completion", "llm.output_messages") or call.replies
        asked, replies = list(map(_with_parts, asked)), list(map(_with_parts, replies))
    except json.JSONDecodeError:
        return "", CUT_ATTRIBUTE
    has_failed = (call.span.get("status") or {}).get("code") in ERROR_CODES or "error.type" in attributes
    if not (asked and replies):
        return ("", FAILED if has_failed else NO_MESSAGES) if model or asked or replies else None

    # A model's messages are its choices, and an agent's are its steps.
    is_agent = str(attributes.get("gen_ai.operation.name")).startswith("invoke_")
    reply, *others = replies[-1:] if is_agent else replies
    reasons = decoded(attributes.get("gen_ai.response.finish_reasons") or attributes.get("llm.finish_reason") or "")
    finish = reasons if isinstance(reasons, str) else next(iter(reasons[-1:] if is_agent else reasons), None)
    chat, answer = question_and_context([instructions, *asked]), text_of(reply)
    if reason := FAILED if has_failed else _why_no_answer(reply, finish):
        return answer, reason
    if not (chat["question"] and answer) or REDACTED in (chat["question"], answer):
        return answer, NO_MESSAGES
    if _cut_texts(attributes) & {chat["question"], answer}:
        return answer, CUT_ATTRIBUTE
    fields = {
        "id": call.id,
        **chat,
        "answer": answer,
        "messages": as_run([instructions] * bool(text_of(instructions)) + asked + (replies if is_agent else [reply])),
        "samples": [text_of(other) for other in others if not _why_no_answer(other, None)] or None,
        "timestamp": datetime.fromtimestamp(call.nanoseconds / 1e9, UTC).isoformat() if call.nanoseconds else None,
        "model": model,
        "span": call.span.get("name"),
        "service": attributes.get("service.name"),
    }
    return answer, Answer(fields, known_as={call.id, attributes.get("gen_ai.response.id") or call.id})


def _why_no_answer(reply: Message, finish_reason: str | None) -> str | None:
    return TOOL_CALL if calls_tool(reply) else why_unfinished(reply.get("finish_reason") or finish_reason)


def _without_repeats(read: list[tuple[Call, str, Entry]]) -> Entries:
    """An agent's span repeats the reply of the model's span within it, and may not say that it was unfinished."""
    unfinished = {
        (call.trace, text): entry
        for call, text, entry in read
        if call.trace and text and isinstance(entry, str) and entry != NO_MESSAGES
    }
    firsts: dict[tuple[str, str, str], tuple[int, Answer]] = {}
    for call, text, entry in read:
        entry = unfinished.get((call.trace or "", text), entry)
        if not isinstance(entry, Answer):
            yield call.row, entry
        elif (exchange := (call.trace or call.id, entry.fields["question"], text)) in firsts:
            row, first = firsts[exchange]
            run = max(first.fields["messages"] or "", entry.fields["messages"] or "", key=len) or None
            firsts[exchange] = (
                row,
                Answer(first.fields | {"messages": run}, known_as={*first.known_as, *entry.known_as}),
            )
            yield call.row, "it repeats another span of its trace"
        else:
            firsts[exchange] = call.row, entry
    yield from firsts.values()


def _messages(attributes: Json, key: str, *prefixes: str) -> list[Message]:
    """A list is written as JSON text where an SDK cannot nest values, or else flattened under one of the prefixes."""
    if value := attributes.get(key):
        return [{"role": "user", **message} for message in (json.loads(value) if isinstance(value, str) else value)]
    messages = []
    for flat in next(filter(None, (otlp.numbered(attributes, prefix) for prefix in prefixes)), []):
        flat = {name.removeprefix("message."): value for name, value in flat.items()}
        parts = [
            {"type": each.get("message_content.type", "text"), "text": each.get("message_content.text")}
            for each in otlp.numbered(flat, "contents")
        ]
        listed = [
            *otlp.numbered(flat, "tool_calls"),
            {name: flat[name] for name in flat if name.startswith("function_call")},
        ]
        # Each key ends in what it holds, as tool_call.function.name and function_call_arguments_json do.
        calls = [{re.split(r"[._]", name.removesuffix("_json"))[-1]: call[name] for name in call} for call in listed]
        messages.append(
            {"role": "user", **flat, "parts": parts, "function_call": None, "tool_calls": [*filter(None, calls)]}
        )
    # A model that reasons may have a message of its own for that, before its reply.
    return [message for message in messages if text_of(message) or calls_tool(message)] or messages


def _with_parts(message: Message) -> Message:
    """Return the message with its parts opened, if its content is their JSON, and not an answer that is JSON."""
    content = message.get("content")
    if isinstance(content, str) and STARTS_AS_PARTS.match(content):
        return message | {"content": json.loads(content)}
    return message


def _cut_texts(attributes: Json) -> set[str]:
    """Return the texts that were cut. That leaves no mark, but it gives several the same, greatest length."""
    texts = {value for value in attributes.values() if isinstance(value, str)}
    limit = max([MIN_ATTRIBUTE_LIMIT, *map(len, texts)])
    longest = {text for text in texts if len(text) == limit}
    return longest if len(longest) > 1 else set()


LOG = Log(
    "OpenTelemetry",
    "OpenTelemetry's and OpenInference's spans and events of generative AI, in OTLP's JSON or JSON Lines.",
    parse,
    recognises=lambda _source, first: otlp.is_export(first),
    folder_patterns=("*.json", "*.jsonl"),
    scorers=Scorers(),
)
