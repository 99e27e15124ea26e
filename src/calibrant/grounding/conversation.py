"""A run as people are shown it: its turns, with each call's arguments as fields."""

from pydantic import BaseModel

from calibrant.grounding.runs import Run
from calibrant.judging.records import is_record, read_fields
from calibrant.judging.results import is_error


class ShownCall(BaseModel):
    tool: str
    arguments: list[tuple[str, str]]  # each field's path and value


class Turn(BaseModel):
    role: str
    text: str
    calls: list[ShownCall]
    has_failed: bool  # whether it is a tool's error


def read_turns(messages: str) -> list[Turn]:
    return [
        Turn(
            role=message["role"],
            text=message["content"],
            calls=[_shown(**call["function"]) for call in message.get("tool_calls", ())],
            has_failed=message["role"] == "tool" and is_error(message["content"]),
        )
        for message in Run(messages).messages
    ]


def _shown(name: str, arguments: str) -> ShownCall:
    if not is_record(arguments.strip()):
        return ShownCall(tool=name, arguments=[("arguments", arguments)])
    return ShownCall(tool=name, arguments=[(field.path, field.text) for field in read_fields(arguments)])
