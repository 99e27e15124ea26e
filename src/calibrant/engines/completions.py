"""Parse the response of a hosted service into `Reply` objects."""

import json
import re
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, WrapValidator, model_validator

from calibrant.engines.protocol import MAX_REASON_CHARS, OUT_OF_THINKING, Alternative, Reply, Status, rank_alternatives
from calibrant.engines.reply_shapes import as_chat_completion
from calibrant.engines.token_text import SPECIAL_TOKEN, decode_tokens, token_indices_of_span

# Each service has its own words for a `finish_reason`.
FINISH_FILTERED = re.compile(r"(?i)content.filter|refusal|safety|recitation|blocklist|prohibited|guardrail")
FINISH_TRUNCATED = re.compile(r"(?i)length|max.*tokens|context.window")
FINISH_ERROR = re.compile(r"(?i)error|abort|cancel|malformed|insufficient")


def _finite_or_none(value: Any) -> float | None:
    """Return the log-probability, or None where the server wrote null, NaN or minus infinity for it."""
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else None


def _valid_unicode(text: Any) -> Any:
    """Replace half of a surrogate pair, which JSON can express but no table can store. Other types pass unchanged."""
    if not isinstance(text, str):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _none_if_invalid(value: Any, validate: Any) -> Any:
    """Validate an optional field, and return None if it is malformed, so that the rest of the reply is kept."""
    try:
        return validate(value)
    except ValidationError:
        return None


Text = Annotated[str, BeforeValidator(_valid_unicode)]


class Token(BaseModel):
    """A token and its log-probability."""

    token: Annotated[str, BeforeValidator(lambda text: _valid_unicode(text or ""))] = ""
    logprob: Annotated[float | None, BeforeValidator(_finite_or_none)] = None


class ChosenToken(Token):
    """A token that the model generated, with the most likely tokens at its position."""

    top_logprobs: Annotated[list[Token] | None, WrapValidator(_none_if_invalid)] = None
    raw_bytes: Annotated[list[Annotated[int, Field(ge=0, le=255)]] | None, WrapValidator(_none_if_invalid)] = Field(
        None, alias="bytes", exclude=True
    )


class Logprobs(BaseModel):
    """The generated tokens of one choice."""

    content: list[ChosenToken] | None = None

    @model_validator(mode="after")
    def _decode_from_bytes(self) -> Self:
        """Rewrite each token's text from its bytes, so that characters split across tokens join up."""
        tokens = self.content or []
        token_bytes = [bytes(token.raw_bytes or ()) for token in tokens]
        texts = decode_tokens([token.token for token in tokens], token_bytes)
        for token, text in zip(tokens, texts, strict=True):
            # The chosen token is also listed among its alternatives, and must read the same there.
            for alternative in token.top_logprobs or []:
                if alternative.token == token.token:
                    alternative.token = text
            token.token = text
        return self


class Message(BaseModel):
    """What the model wrote in one choice."""

    content: Text | None = None
    refusal: Text | None = None
    # Servers use either name for the reasoning, and some send an object instead of a string.
    reasoning: Annotated[Any, BeforeValidator(_valid_unicode)] = None
    reasoning_content: Annotated[Any, BeforeValidator(_valid_unicode)] = None


class Choice(BaseModel):
    """One sample in a completion."""

    message: Message
    finish_reason: str | None = None
    logprobs: Annotated[Logprobs | None, WrapValidator(_none_if_invalid)] = None


class Usage(BaseModel):
    """The token counts of a whole call."""

    prompt_tokens: int | None = Field(None, ge=0, lt=2**40)
    completion_tokens: int | None = Field(None, ge=0, lt=2**40)
    reasoning_tokens: int = Field(0, exclude=True)


class Completion(BaseModel):
    """The parts of a chat completion that Calibrant reads.

    The `openai` package's own models are not used, because they require fields that compatible servers leave out.
    """

    choices: list[Choice] = Field(min_length=1)
    usage: Annotated[Usage | None, WrapValidator(_none_if_invalid)] = None


def read_completion(body: Any) -> list[Reply]:
    """Return one reply for each choice in a response body. Raise `ValueError` if its format is unknown."""
    completion = Completion.model_validate(as_chat_completion(body))
    usage = completion.usage or Usage()
    # Usage covers the whole call, so it is counted once, on the first choice.
    zero_usage = Usage(prompt_tokens=0, completion_tokens=0, reasoning_tokens=usage.reasoning_tokens)
    first, *others = completion.choices
    return [_read_choice(first, usage), *(_read_choice(choice, zero_usage) for choice in others)]


def compact(body: Any) -> str:
    """Return a response as JSON with only the parts that Calibrant reads, or with the error if it has no completion."""
    if isinstance(body, list) and len(body) == 1:  # Gemini wraps an error in a list
        body = body[0]
    if body == {} or (isinstance(body, dict) and body.get("error")):
        error = body.get("error", "the file has no completion for this row")
        message = error.get("message", error) if isinstance(error, dict) else error
        return json.dumps({"error": str(message)[:MAX_REASON_CHARS]})
    try:
        return Completion.model_validate(as_chat_completion(body)).model_dump_json(exclude_none=True)
    except ValueError:
        return json.dumps({"error": "the completion has no shape that can be read. Record the response whole"})


def read_recorded(response: str) -> list[Reply]:
    """Return the replies in a JSON string that `compact` wrote."""
    body = json.loads(response)
    if "error" in body:
        return [Reply(status="failed", reason=_valid_unicode(body["error"]))]
    return read_completion(body)


def _read_choice(choice: Choice, usage: Usage) -> Reply:
    """Convert one choice to a reply, keeping only the tokens that belong to its text."""
    message = choice.message
    status, reason = _status_and_reason(choice, usage)
    counts: dict[str, Any] = {"prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.completion_tokens}
    if status == "failed":
        return Reply(status=status, reason=reason, **counts)
    text = message.content or message.refusal or ""
    tokens = (choice.logprobs.content or []) if choice.logprobs else []
    if tokens and status == "ok" and _is_stop_token(tokens[-1]):
        tokens = tokens[:-1]
    reasoning = message.reasoning_content or message.reasoning
    if reasoning:
        # A server that returns the reasoning in its own field may still list its tokens before the answer's.
        answer_indices = token_indices_of_span((0, len(text)), text, [token.token for token in tokens])
        tokens = tokens[answer_indices[0] :] if answer_indices else []
    alternatives = [_alternatives(token) for token in tokens]
    return Reply(
        text=text,
        tokens=[token.token for token in tokens] or None,
        logprobs=[token.logprob for token in tokens] or None,
        alternatives=alternatives if any(alternatives) else None,
        status=status,
        reason=reason,
        reasoning=reasoning if isinstance(reasoning, str) else None,
        **counts,
    )


def _is_stop_token(token: Token) -> bool:
    return not token.token or bool(SPECIAL_TOKEN.fullmatch(token.token))


def _alternatives(token: ChosenToken) -> list[Alternative]:
    """Return the most likely tokens at this token's position, leaving out those without a log-probability."""
    candidates = token.top_logprobs or []
    return rank_alternatives((other.token, other.logprob) for other in candidates if other.logprob is not None)


def _status_and_reason(choice: Choice, usage: Usage) -> tuple[Status, str | None]:
    """Return the status that a choice's `finish_reason` stands for, and the reason to show if it is not `ok`."""
    message = choice.message
    finish = choice.finish_reason or ""
    has_reasoned = usage.reasoning_tokens or message.reasoning or message.reasoning_content
    if message.refusal or finish == "content_filter":
        return "refused", "the model or its content filter declined"
    if FINISH_FILTERED.search(finish):
        return "refused", f"the model or its content filter declined ({finish[:80]})"
    if FINISH_ERROR.search(finish):
        return "failed", f"the server broke off the reply ({finish[:80]})"
    if FINISH_TRUNCATED.search(finish):
        return "truncated", OUT_OF_THINKING if has_reasoned else "cut off at the token limit"
    if finish == "tool_calls":
        return "tool_call", "the model called a tool, and has not answered yet"
    if message.content is None and not has_reasoned:
        return "failed", "the reply has no text"
    return "ok", None
