"""Join a streamed response, which is a series of server-sent events, into one chat completion."""

import json
import re
from typing import Any

from calibrant.engines.reply_shapes import Json

DATA_LINE = re.compile(r"(?m)^data: *(\S.*?)\r?$")
LAST_EVENT = "[DONE]"
# The fields that come in pieces. Of any other, such as `usage`, the last value stands.
IN_PIECES = ("content", "refusal", "reasoning", "reasoning_content", "arguments")
# The lists whose items say by an `index` which earlier item they continue.
INDEXED = ("choices", "tool_calls")


def read_body(text: str) -> Any:
    """Return a response's JSON, whether it came whole or as a stream. Raise `ValueError` if it is neither."""
    if text.startswith("{") or not (events := DATA_LINE.findall(text)):
        return json.loads(text)
    completion: Json = {"choices": []}
    try:
        for event in events:
            if event != LAST_EVENT:
                _add_chunk(completion, json.loads(event))
    except (AttributeError, TypeError) as error:
        raise ValueError(f"an event has an unknown form: {error}") from error
    for choice in completion["choices"]:
        choice.setdefault("message", choice.pop("delta", None))
        if LAST_EVENT not in events:  # the connection may have been cut, and half an answer must not pass for one
            choice.setdefault("finish_reason", "aborted")
    return completion


def _add_chunk(whole: Json, chunk: Json) -> None:
    """Add a chunk's fields to those that came before it."""
    for name, value in chunk.items():
        if value is None:
            continue
        if name in INDEXED:
            for item in value:
                _add_chunk(_item_at(whole.setdefault(name, []), item.get("index") or 0), item)
        elif name in IN_PIECES and name in whole:
            whole[name] += value
        elif isinstance(value, dict):
            _add_chunk(whole.setdefault(name, {}), value)
        elif value != "" or name in IN_PIECES:
            whole[name] = value


def _item_at(items: list[Json], index: int) -> Json:
    """Return the item that has this index, after adding it if it is new."""
    for item in items:
        if item["index"] == index:
            return item
    items.append({"index": index})
    return items[-1]
