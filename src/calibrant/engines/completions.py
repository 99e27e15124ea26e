"""OpenAI's chat completion format, read as replies."""

import json
import re
from itertools import accumulate
from typing import Any

from pydantic import BaseModel, Field

from calibrant.engines.protocol import Reply, Status, likeliest

STOP_TOKEN = re.compile(r"<\|.+\|>|</s>|<end_of_turn>|<eos>|")


class Token(BaseModel):
    token: str
    logprob: float


class ChosenToken(Token):
    top_logprobs: list[Token] | None = None


class Logprobs(BaseModel):
    content: list[ChosenToken] | None = None


class Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    # Servers differ in its name, and some give a structure.
    reasoning: Any = None
    reasoning_content: Any = None


class Choice(BaseModel):
    message: Message
    finish_reason: str | None = None
    logprobs: Logprobs | None = None


class Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Completion(BaseModel):
    """The parts that we read. The client's own models demand fields that compatible servers leave out."""

    choices: list[Choice] = Field(min_length=1)
    usage: Usage | None = None


def read_completion(body: Any) -> list[Reply]:
    """One reply for each choice. Raises `ValueError` if the body is no chat completion."""
    completion = Completion.model_validate(body)
    # Usage covers the whole call, so it is booked once, on the first choice.
    others = [Usage(prompt_tokens=0, completion_tokens=0)] * (len(completion.choices) - 1)
    return list(map(_reply, completion.choices, [completion.usage or Usage(), *others]))


def compact(body: Any) -> str:
    """A response as JSON, with only the parts that we read: a completion's, or an error's message."""
    if body == {} or (isinstance(body, dict) and body.get("error")):
        error = body.get("error", "the file has no completion for this row")
        return json.dumps({"error": str(error.get("message", error) if isinstance(error, dict) else error)[:300]})
    return Completion.model_validate(body).model_dump_json(exclude_none=True)


def read_recorded(response: str) -> list[Reply]:
    """The replies in what `compact` wrote."""
    body = json.loads(response)
    return [Reply(status="failed", reason=body["error"])] if "error" in body else read_completion(body)


def _reply(choice: Choice, usage: Usage) -> Reply:
    status: Status = "ok"
    reason = None
    if choice.message.refusal or choice.finish_reason == "content_filter":
        status, reason = "refused", "the model or its content filter declined"
    elif choice.finish_reason == "length":
        status, reason = "truncated", "cut off at the token limit"
    tokens = (choice.logprobs and choice.logprobs.content) or []
    if tokens and status == "ok" and STOP_TOKEN.fullmatch(tokens[-1].token):
        tokens = tokens[:-1]
    thoughts = choice.message.reasoning_content or choice.message.reasoning
    if thoughts:
        tokens = _spelling(choice.message.content or "", tokens)
    alternatives = [likeliest((each.token, each.logprob) for each in token.top_logprobs or []) for token in tokens]
    return Reply(
        text=choice.message.content or choice.message.refusal or "",
        tokens=[token.token for token in tokens] or None,
        logprobs=[token.logprob for token in tokens] or None,
        alternatives=alternatives if any(alternatives) else None,
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.completion_tokens,
        status=status,
        reason=reason,
        reasoning=thoughts if isinstance(thoughts, str) else None,
    )


def _spelling(content: str, tokens: list[ChosenToken]) -> list[ChosenToken]:
    """A server that gives the reasoning apart may still report its tokens, ahead of the answer's."""
    start = "".join(each.token for each in tokens).rfind(content.strip())
    ends = accumulate(len(each.token) for each in tokens)
    return [token for token, end in zip(tokens, ends, strict=True) if end > start]
