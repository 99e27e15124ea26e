"""Convert the response formats of different services to one: OpenAI's chat completion."""

import json
import re
from typing import Any

Json = dict[str, Any]
TEXT_PARTS = ("text", "output_text")
THINKING_PARTS = ("thinking", "reasoning")
TOOL_PARTS = ("tool_use", "function_call")
TOOL = "$tool"  # the field of a record that has the name of the tool whose arguments the others are
HAS_AN_ANSWER = re.compile(r'(?i)"(?:final_?)?answers?"\s*:')


def as_chat_completion(body: Any) -> Json:
    """Return the response body as a chat completion.

    It may be a chat completion, a legacy completion, a response of OpenAI's Responses API, or a message of
    Anthropic's API. Raise `ValueError` for anything else.
    """
    try:
        if "choices" in body:
            choices = [_convert_choice(choice) for choice in body["choices"]]
        elif isinstance(body.get("output"), list):
            choices = [_convert_responses_output(body)]
        elif "content" in body and (body.get("type") == "message" or body.get("role") == "assistant"):
            choices = [_convert_choice({"message": body, "finish_reason": body.get("stop_reason")})]
        else:
            raise ValueError("it has no choices, output or content")
        return {"choices": choices, "usage": _convert_usage(body.get("usage"))}
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"a part of it has an unknown form: {error}") from error


def _convert_choice(choice: Json) -> Json:
    """Return a choice whose message is plain text, with content parts joined and tool calls resolved."""
    message = choice.get("message") or {"content": choice.get("text")}
    finish_reason = choice.get("finish_reason")
    logprobs = choice.get("logprobs")
    calls = [call.get("function") or call for call in message.get("tool_calls") or []]
    if message.get("function_call"):
        calls.append(message["function_call"])
    if isinstance(parts := message.get("content"), list):
        calls += [part for part in parts if part.get("type") in TOOL_PARTS]
        message = message | {
            "content": _text_of(parts, TEXT_PARTS),
            "refusal": message.get("refusal") or _text_of(parts, ("refusal",)) or None,
            "reasoning": message.get("reasoning") or _text_of(parts, THINKING_PARTS) or None,
        }
    if calls:
        # A model may give its answer as a tool's arguments. Any other tool call means that it has not answered yet.
        answers = [text for text in map(_tool_arguments, calls) if HAS_AN_ANSWER.search(text)]
        if answers:
            message = message | {"content": answers[-1]}
            logprobs = None
        else:
            # They are the answer only if the task is to fill in a record. Several calls make one record of them all.
            records = list(map(_as_record, calls))
            content = records[0] if len(calls) == 1 else '{"calls": [' + ", ".join(records) + "]}"
            message = message | {"content": content}
        if finish_reason not in ("length", "max_tokens"):
            finish_reason = "stop" if answers else "tool_calls"
    if choice.get("error"):
        finish_reason = "error"
    return {"message": message, "finish_reason": finish_reason, "logprobs": _convert_logprobs(logprobs)}


def _convert_responses_output(body: Json) -> Json:
    """Return the output of OpenAI's Responses API as one choice. The last message is the reply."""
    messages = [item for item in body["output"] if item.get("type") == "message"]
    parts = messages[-1]["content"] if messages else []
    others = [item for item in body["output"] if item.get("type") in (*TOOL_PARTS, *THINKING_PARTS)]
    finish_reason = (body.get("incomplete_details") or {}).get("reason")
    if not finish_reason:
        status = body.get("status") or "completed"
        finish_reason = {"completed": "stop", "incomplete": "length"}.get(status, "error")
    tokens = [token for part in parts for token in part.get("logprobs") or []]
    message = {"content": [*others, *parts]}
    return _convert_choice({"message": message, "finish_reason": finish_reason, "logprobs": tokens})


def _text_of(parts: list[Json], kinds: tuple[str, ...]) -> str:
    """Return the joined text of the content parts of these kinds.

    A part has its text under `text`, under the name of its kind or under `summary`, as a string or as further parts.
    """
    texts = []
    for part in parts:
        kind = part.get("type") or "text"
        if kind not in kinds:
            continue
        content = part.get("text") or part.get(kind) or part.get("summary") or ""
        if isinstance(content, str):
            texts.append(content)
        else:
            texts += [subpart.get("text") or "" for subpart in content]
    return "".join(texts)


def _tool_arguments(call: Json) -> str:
    """Return a tool call's arguments as JSON text."""
    arguments = call.get("arguments") or call.get("input") or ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _as_record(call: Json) -> str:
    """Return a call's arguments as they were written, with the tool's name as a first field."""
    arguments = _tool_arguments(call).strip() or "{}"
    if not (call.get("name") and arguments.startswith("{")):
        return arguments
    rest = arguments[1:].lstrip()
    return f'{{"{TOOL}": {json.dumps(call["name"], ensure_ascii=False)}{"" if rest == "}" else ", "}{rest}'


def _convert_logprobs(logprobs: Any) -> Json | None:
    """Return log-probabilities in the chat format, `{"content": [one entry for each token]}`."""
    if isinstance(logprobs, list):
        return {"content": logprobs} if logprobs else None
    if not isinstance(logprobs, dict):
        return None
    tokens = logprobs.get("tokens")
    values = logprobs.get("token_logprobs")
    if logprobs.get("content") or not (tokens and values and len(tokens) == len(values)):
        return logprobs
    # The legacy format has parallel lists, and a {token: logprob} mapping of alternatives for each position.
    alternatives = [
        [{"token": token, "logprob": value} for token, value in (mapping or {}).items()]
        for mapping in logprobs.get("top_logprobs") or []
    ]
    alternatives += [[]] * (len(tokens) - len(alternatives))
    return {
        "content": [
            {"token": token, "logprob": value, "top_logprobs": top_logprobs or None}
            for token, value, top_logprobs in zip(tokens, values, alternatives, strict=False)
        ]
    }


def _convert_usage(usage: Any) -> Json | None:
    """Return the token counts under the chat format's names. The completion tokens include the reasoning."""
    if not isinstance(usage, dict):
        return None
    prompt_tokens = usage.get("prompt_tokens", usage.get("input_tokens"))
    completion_tokens = usage.get("completion_tokens", usage.get("output_tokens"))
    details = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or {}
    reasoning_tokens = details.get("reasoning_tokens") or 0
    if prompt_tokens is not None:
        # Gemini and xAI count reasoning only in the total, but charge for it like any other output token.
        uncounted = (usage.get("total_tokens") or 0) - prompt_tokens - (completion_tokens or 0)
        if uncounted > 0:
            completion_tokens = (completion_tokens or 0) + uncounted
            reasoning_tokens = max(reasoning_tokens, uncounted)
    return {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": completion_tokens,
        "reasoning_tokens": reasoning_tokens,
    }
