"""What a chat message says, in the shapes of OpenAI, Anthropic, LangChain and OpenTelemetry."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

Message = dict[str, Any]
Turn = tuple[str, str]  # role and content

USER_ROLES = ("user", "human")
MODEL_ROLES = ("assistant", "ai", "model")
# The types of a message's parts.
TEXT_PARTS = ("text", "input_text", "output_text")
TOOL_CALL_PARTS = ("tool_call", "tool_use", "function_call")
TOOL_RESULT_PARTS = ("tool_call_response", "tool_result")


def transcript(turns: Iterable[Turn]) -> str:
    """Return a chat as text, with a paragraph such as "User: Hello" for each turn."""
    return "\n\n".join(f"{role.capitalize()}: {content.strip()}" for role, content in turns)


def question_and_context(messages: Sequence[Message]) -> dict[str, str | None]:
    """Return a chat's last message from the user, and all its other turns, such as what tools returned since."""
    turns = [(role_of(message), text_of(message)) for message in messages]
    asked = max((index for index, (role, _) in enumerate(turns) if role in USER_ROLES), default=None)
    others = [turn for index, turn in enumerate(turns) if index != asked and turn[1].strip()]
    return {"question": None if asked is None else turns[asked][1], "context": transcript(others) or None}


def role_of(message: Message) -> str:
    """Return who speaks. Some services have the user pass on what a tool returned."""
    types = {part.get("type") for part in _parts(message)}
    if types and types <= set(TOOL_RESULT_PARTS):
        return "tool"
    return str(message.get("role") or message["type"]).strip().lower()


def text_of(message: Message) -> str:
    """Return what a message says, or what a tool returned in it. Reasoning, images and tool calls are left out."""
    parts = (part for part in _parts(message) if part.get("type", "text") in (*TEXT_PARTS, *TOOL_RESULT_PARTS))
    said = (part.get("content") or part.get("text") or part.get("response") or part.get("result") for part in parts)
    return "\n".join(as_text(each) for each in said if each)


def calls_tool(message: Message) -> bool:
    holders = (message, message.get("additional_kwargs") or {})
    has_call = any(holder.get(key) for holder in holders for key in ("tool_calls", "function_call"))
    return has_call or any(part.get("type") in TOOL_CALL_PARTS for part in _parts(message))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _parts(message: Message) -> list[dict[str, Any]]:
    content = message.get("parts") or message.get("content")
    parts = content if isinstance(content, list) else [] if content is None else [as_text(content)]
    return [{"text": part} if isinstance(part, str) else part for part in parts]
