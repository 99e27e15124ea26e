"""Pass a stream on as it comes, and end it with the verdict."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from calibrant.engines.live import CONNECTION_ERRORS
from calibrant.engines.reply_shapes import Json
from calibrant.engines.streams import DATA_LINE, LAST_EVENT, read_body
from calibrant.serving.gateway.acting import Settled
from calibrant.serving.gateway.chat import OWN_KEY, Chat

BROKEN = {"error": {"message": "The model's stream broke off.", "type": "upstream_error"}}


async def relay(
    events: AsyncIterator[bytes], chat: Chat, settle: Callable[[Json], Awaitable[Settled]], may_change: bool
) -> AsyncIterator[bytes]:
    """Yield the events for the app. If the answer `may_change`, none of it is sent before its verdict."""
    received: list[str] = []
    held: list[Json] = []  # an app may stop reading at the chunk that ends the answer, so that waits for the verdict
    try:
        async for event in events:
            text = event.decode(errors="replace")
            received.append(text)
            data = "\n".join(DATA_LINE.findall(text))
            if data == LAST_EVENT:
                continue
            chunk = _parse(data)
            if chunk is None or chunk.get("error"):  # a comment, or something that is not ours to change
                yield event
            else:
                held.append(chat.as_asked(chunk))
                while held and not (may_change or _has_no_content(held[-1])):
                    yield _event(held.pop(0))
    except CONNECTION_ERRORS:
        yield _event(BROKEN)
        return
    try:
        completion = read_body("".join(received))
    except (RecursionError, ValueError):
        completion = {}
    verdict, changed = await settle(completion)
    if changed:
        held = [_as_chunk(changed), *(chunk for chunk in held if not chunk.get("choices") and chunk.get("usage"))]
    # Many apps read `choices[0]` of every chunk.
    *others, last = held or [_as_chunk({**completion, "choices": [{"message": {}}], "usage": None})]
    for chunk in (*others, {**last, OWN_KEY: verdict}):
        yield _event(chunk)
    yield f"data: {LAST_EVENT}\n\n".encode()


def _parse(data: str) -> Json | None:
    try:
        chunk: Any = json.loads(data)
    except (RecursionError, ValueError):
        return None
    return chunk if isinstance(chunk, dict) and isinstance(chunk.get("choices", []), list) else None


def _has_no_content(chunk: Json) -> bool:
    """Whether the chunk only ends its choices, or has none, as one with the usage."""
    return all(
        each.get("finish_reason") and not any((each.get("delta") or {}).values()) for each in chunk.get("choices", [])
    )


def _as_chunk(completion: Json) -> Json:
    choice = completion["choices"][0]
    delta = dict(choice["message"])
    if delta.get("tool_calls"):
        delta["tool_calls"] = [{"index": index, **call} for index, call in enumerate(delta["tool_calls"])]
    own = {"index": 0, "delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": choice.get("finish_reason")}
    shared: Json = {name: completion[name] for name in ("id", "created", "model") if name in completion}
    return {**shared, "object": "chat.completion.chunk", "choices": [own]}


def _event(chunk: Json) -> bytes:
    return f"data: {json.dumps(chunk)}\n\n".encode()
