"""What a chat message says, in the shapes of OpenAI, Anthropic, LangChain and OpenTelemetry."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from calibrant.judging.calls import ARGUMENTS_KEYS
from calibrant.judging.results import is_error

Message = dict[str, Any]
Turn = tuple[str, str]  # role and content

USER_ROLES = ("user", "human")
MODEL_ROLES = ("assistant", "ai", "model")
TOOL_ROLES = ("tool", "function")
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
    return bool(_calls(message))


def in_openai_format(messages: Sequence[Message]) -> list[Message]:
    """Return a chat with only its text, its tool calls and their results. Each result is a message of its own."""
    converted = []
    for message in messages:
        role, parts = role_of(message), _parts(message)
        results = [part for part in parts if part.get("type") in TOOL_RESULT_PARTS]
        converted += [_tool_message(text_of({"content": [part]}), {**message, **part}) for part in results]
        text = text_of({"content": [part for part in parts if part.get("type") not in TOOL_RESULT_PARTS]})
        if role in TOOL_ROLES and not results:
            converted.append(_tool_message(text, message))
        elif text or not results:
            role = "user" if role in USER_ROLES else "assistant" if role in MODEL_ROLES else role
            calls = [_as_openai_call(call) for call in _calls(message)]
            converted.append({"role": role, "content": text} | ({"tool_calls": calls} if calls else {}))
    return converted


def _calls(message: Message) -> list[dict[str, Any]]:
    holders = (message, message.get("additional_kwargs") or {})
    listed: Any = next(filter(None, (each.get("tool_calls") or each.get("function_call") for each in holders)), [])
    parts = [part for part in _parts(message) if part.get("type") in TOOL_CALL_PARTS]
    return listed if isinstance(listed, list) and listed else [listed] if listed else parts


def _as_openai_call(call: dict[str, Any]) -> dict[str, Any]:
    own = call["function"] if isinstance(call.get("function"), dict) else call
    arguments: Any = next((own[key] for key in ARGUMENTS_KEYS if own.get(key)), {})
    function = {"name": str(own.get("name") or call.get("function") or ""), "arguments": as_text(arguments)}
    return {"id": _call_id(call), "type": "function", "function": function}


def _tool_message(text: str, result: dict[str, Any]) -> Message:
    """OpenAI's format has no mark for an error, so the text says it."""
    error = result.get("error")
    if error or result.get("is_error") or result.get("status") == "error":
        text = text or str(error.get("message", "") if isinstance(error, dict) else error or "")
        text = text if is_error(text) else f"Error: {text}"
    return {"role": "tool", "content": text, "tool_call_id": _call_id(result)}


def _call_id(holder: dict[str, Any]) -> str | None:
    return next((str(holder[key]) for key in ("tool_call_id", "tool_use_id", "call_id", "id") if holder.get(key)), None)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _parts(message: Message) -> list[dict[str, Any]]:
    content = message.get("parts") or message.get("content")
    parts = content if isinstance(content, list) else [] if content is None else [as_text(content)]
    return [{"text": part} if isinstance(part, str) else part for part in parts]
