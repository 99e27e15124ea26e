"""The shapes in which services write a reply, each turned into OpenAI's chat completion."""

import json
import re
from typing import Any

Json = dict[str, Any]
TEXT_PARTS = ("text", "output_text")
THINKING_PARTS = ("thinking", "reasoning")
TOOL_PARTS = ("tool_use", "function_call")
HAS_AN_ANSWER = re.compile(r'(?i)"(?:final_?)?answers?"\s*:')


def as_chat_completion(body: Any) -> Json:
    """A chat or legacy completion, a response of OpenAI's Responses API, or a message of Anthropic's.

    Raises `ValueError` for anything else.
    """
    try:
        if "choices" in body:
            choices = [_choice(choice) for choice in body["choices"]]
        elif isinstance(body.get("output"), list):
            choices = [_response(body)]
        elif "content" in body and (body.get("type") == "message" or body.get("role") == "assistant"):
            choices = [_choice({"message": body, "finish_reason": body.get("stop_reason")})]
        else:
            raise ValueError("it has no choices, output or content")
        return {"choices": choices, "usage": _usage(body.get("usage"))}
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"a part of it has an unknown form: {error}") from error


def _choice(choice: Json) -> Json:
    message = choice.get("message") or {"content": choice.get("text")}
    finish_reason, logprobs = choice.get("finish_reason"), choice.get("logprobs")
    calls = [call.get("function") or call for call in message.get("tool_calls") or []]
    calls += filter(None, [message.get("function_call")])
    if isinstance(parts := message.get("content"), list):
        calls += [part for part in parts if part.get("type") in TOOL_PARTS]
        message = message | {
            "content": _text_of(parts, TEXT_PARTS),
            "refusal": message.get("refusal") or _text_of(parts, ("refusal",)) or None,
            "reasoning": message.get("reasoning") or _text_of(parts, THINKING_PARTS) or None,
        }
    if calls:
        # A tool may be the way in which the answer is handed over. Any other call is a step on the way to one.
        answers = [text for text in map(_arguments, calls) if HAS_AN_ANSWER.search(text)]
        if answers:
            message, logprobs = message | {"content": answers[-1]}, None
        if finish_reason not in ("length", "max_tokens"):
            finish_reason = "stop" if answers else "tool_calls"
    if choice.get("error"):
        finish_reason = "error"
    return {"message": message, "finish_reason": finish_reason, "logprobs": _logprobs(logprobs)}


def _response(body: Json) -> Json:
    messages = [item for item in body["output"] if item.get("type") == "message"]
    parts = messages[-1]["content"] if messages else []
    others = [item for item in body["output"] if item.get("type") in (*TOOL_PARTS, *THINKING_PARTS)]
    finish_reason = (body.get("incomplete_details") or {}).get("reason")
    if not finish_reason:
        finish_reason = {"completed": "stop", "incomplete": "length"}.get(body.get("status") or "completed", "error")
    tokens = [token for part in parts for token in part.get("logprobs") or []]
    return _choice({"message": {"content": [*others, *parts]}, "finish_reason": finish_reason, "logprobs": tokens})


def _text_of(parts: list[Json], kinds: tuple[str, ...]) -> str:
    """The text of the parts of these kinds. A part holds it under the name of its kind, or in parts of its own."""
    texts = []
    for part in parts:
        if (kind := part.get("type") or "text") in kinds:
            text = part.get("text") or part.get(kind) or part.get("summary") or ""
            texts.append(text if isinstance(text, str) else "".join(each.get("text") or "" for each in text))
    return "".join(texts)


def _arguments(call: Json) -> str:
    arguments = call.get("arguments") or call.get("input") or ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _logprobs(logprobs: Any) -> Json | None:
    if isinstance(logprobs, list):
        return {"content": logprobs} if logprobs else None
    if not isinstance(logprobs, dict):
        return None
    tokens, values = logprobs.get("tokens"), logprobs.get("token_logprobs")
    if logprobs.get("content") or not (tokens and values and len(tokens) == len(values)):
        return logprobs
    rivals = logprobs.get("top_logprobs") or []
    listed = [[{"token": token, "logprob": value} for token, value in (each or {}).items()] for each in rivals]
    listed += [[]] * (len(tokens) - len(listed))
    return {
        "content": [
            {"token": token, "logprob": value, "top_logprobs": others or None}
            for token, value, others in zip(tokens, values, listed, strict=False)
        ]
    }


def _usage(usage: Any) -> Json | None:
    if not isinstance(usage, dict):
        return None
    read = usage.get("prompt_tokens", usage.get("input_tokens"))
    written = usage.get("completion_tokens", usage.get("output_tokens"))
    details = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or {}
    thought = details.get("reasoning_tokens") or 0
    # Gemini and xAI count reasoning in the total alone, and charge for it as for any written token.
    if read is not None and (uncounted := (usage.get("total_tokens") or 0) - read - (written or 0)) > 0:
        written, thought = (written or 0) + uncounted, max(thought, uncounted)
    return {"prompt_tokens": read, "completion_tokens": written, "reasoning_tokens": thought}
