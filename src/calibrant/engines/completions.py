"""A service's response, read as replies."""

import json
import math
import re
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, WrapValidator, model_validator

from calibrant.engines.protocol import OUT_OF_THINKING, Reply, Status, likeliest
from calibrant.engines.reply_shapes import as_chat_completion
from calibrant.engines.token_text import SPECIAL, respell, tokens_of

FILTERED = re.compile(r"(?i)content.filter|refusal|safety|recitation|blocklist|prohibited|guardrail")
CUT_OFF = re.compile(r"(?i)length|max.*tokens|context.window")
BROKEN = re.compile(r"(?i)error|abort|cancel|malformed|insufficient")


def _finite(value: Any) -> float | None:
    """Servers write an unknown or impossible log-probability as null, NaN or minus infinity."""
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else None


def _storable(text: Any) -> Any:
    """JSON can spell half of a surrogate pair, which no table can hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace") if isinstance(text, str) else text


def _or_none(value: Any, validate: Any) -> Any:
    """An odd part that a reply can do without costs that part alone."""
    try:
        return validate(value)
    except ValidationError:
        return None


Text = Annotated[str, BeforeValidator(_storable)]


class Token(BaseModel):
    token: Annotated[str, BeforeValidator(lambda text: _storable(text or ""))] = ""
    logprob: Annotated[float | None, BeforeValidator(_finite)] = None


class ChosenToken(Token):
    top_logprobs: Annotated[list[Token] | None, WrapValidator(_or_none)] = None
    raw: Annotated[list[Annotated[int, Field(ge=0, le=255)]] | None, WrapValidator(_or_none)] = Field(
        None, alias="bytes", exclude=True
    )


class Logprobs(BaseModel):
    content: list[ChosenToken] | None = None

    @model_validator(mode="after")
    def _spell_by_bytes(self) -> Self:
        tokens = self.content or []
        spelled = respell([each.token for each in tokens], [bytes(each.raw or ()) for each in tokens])
        for token, text in zip(tokens, spelled, strict=True):
            for same in (each for each in token.top_logprobs or [] if each.token == token.token != text):
                same.token = text
            token.token = text
        return self


class Message(BaseModel):
    content: Text | None = None
    refusal: Text | None = None
    # Servers differ in its name, and some give a structure.
    reasoning: Annotated[Any, BeforeValidator(_storable)] = None
    reasoning_content: Annotated[Any, BeforeValidator(_storable)] = None


class Choice(BaseModel):
    message: Message
    finish_reason: str | None = None
    logprobs: Annotated[Logprobs | None, WrapValidator(_or_none)] = None


class Usage(BaseModel):
    prompt_tokens: int | None = Field(None, ge=0, lt=2**40)
    completion_tokens: int | None = Field(None, ge=0, lt=2**40)
    reasoning_tokens: int = Field(0, exclude=True)


class Completion(BaseModel):
    """The parts that we read. The client's own models demand fields that compatible servers leave out."""

    choices: list[Choice] = Field(min_length=1)
    usage: Annotated[Usage | None, WrapValidator(_or_none)] = None


def read_completion(body: Any) -> list[Reply]:
    """One reply for each choice. Raises `ValueError` if the body has no shape that we know."""
    completion = Completion.model_validate(as_chat_completion(body))
    usage = completion.usage or Usage()
    # Usage covers the whole call, so it is booked once, on the first choice.
    rest = Usage(prompt_tokens=0, completion_tokens=0, reasoning_tokens=usage.reasoning_tokens)
    return [_reply(choice, rest if at else usage) for at, choice in enumerate(completion.choices)]


def compact(body: Any) -> str:
    """A response as JSON, with only the parts that we read: a completion's, or else why there is none."""
    if isinstance(body, list) and len(body) == 1:  # as Gemini sends an error
        body = body[0]
    if body == {} or (isinstance(body, dict) and body.get("error")):
        error = body.get("error", "the file has no completion for this row")
        return json.dumps({"error": str(error.get("message", error) if isinstance(error, dict) else error)[:300]})
    try:
        return Completion.model_validate(as_chat_completion(body)).model_dump_json(exclude_none=True)
    except ValueError:
        return json.dumps({"error": "the completion has no shape that can be read. Record the response whole"})


def read_recorded(response: str) -> list[Reply]:
    """The replies in what `compact` wrote."""
    body = json.loads(response)
    return [Reply(status="failed", reason=_storable(body["error"]))] if "error" in body else read_completion(body)


def _reply(choice: Choice, usage: Usage) -> Reply:
    message = choice.message
    status, reason = _ending(choice, usage)
    counts: dict[str, Any] = {"prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.completion_tokens}
    if status == "failed":
        return Reply(status=status, reason=reason, **counts)
    text = message.content or message.refusal or ""
    tokens = (choice.logprobs and choice.logprobs.content) or []
    if tokens and status == "ok" and (SPECIAL.fullmatch(tokens[-1].token) or not tokens[-1].token):
        tokens = tokens[:-1]
    if thoughts := message.reasoning_content or message.reasoning:
        # A server that gives the reasoning apart may still report its tokens, ahead of the answer's.
        own = tokens_of((0, len(text)), text, [each.token for each in tokens])
        tokens = tokens[own[0] :] if own else []
    alternatives = [
        likeliest((each.token, -math.inf if each.logprob is None else each.logprob) for each in rivals or [])
        for rivals in (token.top_logprobs for token in tokens)
    ]
    return Reply(
        text=text,
        tokens=[token.token for token in tokens] or None,
        logprobs=[token.logprob for token in tokens] or None,
        alternatives=alternatives if any(alternatives) else None,
        status=status,
        reason=reason,
        reasoning=thoughts if isinstance(thoughts, str) else None,
        **counts,
    )


def _ending(choice: Choice, usage: Usage) -> tuple[Status, str | None]:
    message, finish = choice.message, choice.finish_reason or ""
    has_reasoned = usage.reasoning_tokens or message.reasoning or message.reasoning_content
    if message.refusal or finish == "content_filter":
        return "refused", "the model or its content filter declined"
    if FILTERED.search(finish):
        return "refused", f"the model or its content filter declined ({finish[:80]})"
    if BROKEN.search(finish):
        return "failed", f"the server broke off the reply ({finish[:80]})"
    if CUT_OFF.search(finish):
        return "truncated", OUT_OF_THINKING if has_reasoned else "cut off at the token limit"
    if finish == "tool_calls":
        return "tool_call", "the model called a tool, and has not answered yet"
    if message.content is None and not has_reasoned:
        return "failed", "the reply has no text"
    return "ok", None
