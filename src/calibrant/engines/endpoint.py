"""Word one call to an OpenAI-compatible server, and classify its outcome. Sending and retrying are the engine's job."""

import json
import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from calibrant.config import Model
from calibrant.engines import server_errors
from calibrant.engines.completions import read_completion
from calibrant.engines.protocol import (
    MAX_REASON_CHARS,
    OUT_OF_THINKING,
    Reply,
    Request,
    Status,
    too_long_reply,
)
from calibrant.engines.server_errors import ServerError
from calibrant.engines.streams import read_body
from calibrant.errors import CalibrantError

# Not a real parameter: it stands for the JSON Schema keywords that limit a value, which Claude does not accept.
BOUNDS = "bounds"
BOUNDING_KEYWORDS = ("minimum", "maximum", "multipleOf", "maxLength", "minItems", "maxItems")
# Nor is this: it stands for having the reply in one piece. Without it, a stream is asked for.
UNSTREAMED = "unstreamed"
# The parameters that a call can do without, each with a regex for the errors in which servers reject it.
DROPPABLE_PARAMETERS = {
    UNSTREAMED: r"\bstream",
    "stream_options": "stream.?options|include.?usage",
    "max_tokens": r"max_completion_tokens|unknown name .max_tokens",
    "top_logprobs": "top.?logprobs",
    "logprobs": "log.?probs",
    BOUNDS: r"\b(minimum|maximum|multipleOf|maxLength|m..Items)\b.{0,80}not (supported|permitted)",
    "response_format": (
        r"response.(format|schema)|json.schema|structured.output|output.(format|config)|grammar"
        r"|for '\w+' type"  # Claude's complaint about a part of a schema
    ),
    "temperature": "temperature",
    "seed": r"\bseed\b",
}
REPORTED_IF_DROPPED = {"logprobs", "response_format", "temperature", "top_logprobs"}
# No server truncates prompts to fewer tokens than this. A lower count means that it only counted uncached tokens.
MIN_CONTEXT_LENGTH = 256
MIN_TOKENS_PER_WORD = 0.9  # a server that reports fewer has not read the whole prompt

TransientError = Literal["throttled", "slow", "unreachable", "unavailable", "error"]


@dataclass(frozen=True)
class Outcome:
    """The result of one attempt at a call."""

    replies: list[Reply]  # after an error, these are the failures to record if the call is not retried
    transient_error: TransientError | None = None  # set if the same call may succeed later
    rejected_parameter: str | None = None  # set if the call may succeed without this parameter
    headers: Mapping[str, str] = field(default_factory=dict)


class Attempt(NamedTuple):
    """One try at a call."""

    request: Request
    n_samples: int
    body: dict[str, Any]
    sent_parameters: set[str]
    dropped: list[str]  # those that were left out, and that the user should hear of


class Endpoint:
    """What one hosted model is sent, and what its responses mean."""

    def __init__(self, model: Model, key: str | None) -> None:
        self._model, self._key = model, key

    def prepare(self, request: Request, n_samples: int, omitted: Set[str]) -> Attempt | Outcome:
        """Return the call for `n_samples` replies without the `omitted` parameters, or its outcome if it cannot fit."""
        context_length = self._model.max_model_len
        if context_length and _word_count(request) + request.max_tokens > context_length:
            return Outcome([too_long_reply(_word_count(request), request, context_length)] * n_samples)
        full_body = self._full_body(request, n_samples, omitted)
        body = {name: value for name, value in full_body.items() if name not in omitted}
        if "max_tokens" in omitted and "max_completion_tokens" not in self._model.options:
            body["max_completion_tokens"] = request.max_tokens
        if "logprobs" not in body:
            body.pop("top_logprobs", None)
        sent_parameters = set(body)
        if "response_format" in body and BOUNDS not in omitted:
            sent_parameters.add(BOUNDS)
        if "stream" not in body and UNSTREAMED not in omitted:
            sent_parameters.add(UNSTREAMED)
        dropped = sorted(REPORTED_IF_DROPPED & (full_body.keys() - body.keys()))
        return Attempt(request, n_samples, body, sent_parameters, dropped)

    def read(self, attempt: Attempt, status: int, text: str, headers: Mapping[str, str]) -> Outcome:
        """Classify a response. Raise `CalibrantError` for a failure that every other call would meet too."""
        request, n_samples, _, sent_parameters, dropped = attempt
        try:
            if status >= 300:
                return self._error_outcome(ServerError.from_response(status, text, headers), sent_parameters, n_samples)
            completion = read_body(text)
            if server_error := ServerError.find_in_body(completion):
                return self._error_outcome(server_error, sent_parameters, n_samples)
            replies = read_completion(completion)[:n_samples]
        except (RecursionError, ValueError):
            reason = "the server's response is not a chat completion"
            return Outcome(self._failed_replies("failed", reason, n_samples), "error")
        return self._completion_outcome(request, replies, n_samples, dropped)

    def unreachable(self, attempt: Attempt, error: Exception) -> Outcome:
        return Outcome(self._failed_replies("failed", f"Connection error: {error}", attempt.n_samples), "unreachable")

    def _full_body(self, request: Request, n_samples: int, omitted: Set[str]) -> dict[str, Any]:
        """Return the request's JSON body, merged with the model's `options`. A null option removes its parameter."""
        body: dict[str, Any] = {
            "model": self._model.model,
            "messages": request.chat(),
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "seed": request.seed,
        }
        if n_samples > 1:
            body["n"] = n_samples
        if UNSTREAMED in omitted or self._model.options.get("stream"):
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if self._model.template_arguments:
            body["chat_template_kwargs"] = self._model.template_arguments
        if request.logprobs:
            body["logprobs"] = True
        if request.alternatives:
            body["top_logprobs"] = self._model.top_logprobs
        if request.schema:
            schema = json.loads(request.schema, object_hook=_without_bounds if BOUNDS in omitted else None)
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": schema, "strict": True},
            }
        body = {name: value for name, value in (body | self._model.options).items() if value is not None}
        if not body.get("logprobs"):
            body.pop("top_logprobs", None)
        return body

    def _completion_outcome(
        self, request: Request, replies: list[Reply], n_samples: int, dropped: list[str]
    ) -> Outcome:
        """Return the outcome of a call that the server answered. `dropped` names the parameters that were left out."""
        first = replies[0]  # it carries the token counts of the whole call
        if too_long := self._check_prompt_length(request, first):
            uncounted = replace(too_long, prompt_tokens=0, completion_tokens=0)
            return Outcome([too_long] + [uncounted] * (n_samples - 1))
        # Samples that broke off are left out, so that the engine asks for them again.
        kept = [reply for reply in replies if reply.status != "failed"]
        if not kept:
            return Outcome([first, *self._failed_replies("failed", first.reason or "", n_samples - 1)], "error")
        kept[0] = replace(kept[0], prompt_tokens=first.prompt_tokens, completion_tokens=first.completion_tokens)
        if dropped:
            kept = [replace(reply, dropped=dropped) for reply in kept]
        return Outcome(kept)

    def _error_outcome(self, error: ServerError, sent_parameters: Set[str], n_samples: int) -> Outcome:
        """Classify an error response: retry later, retry without a parameter, record a failure, or stop the run."""
        status = error.status
        failures = self._failed_replies("failed", error.text, n_samples)
        if error.is_throttling:
            return Outcome(failures, "throttled", headers=error.headers)
        self._raise_if_fatal(error)
        if error.matches(server_errors.TOO_LARGE):
            # Every sample counts towards the quota, so they may fit one at a time.
            too_long = self._failed_replies("too_long", error.text, n_samples)
            return Outcome(too_long, rejected_parameter="n" if "n" in sent_parameters else None)
        if status == 413 or error.matches(server_errors.TOO_LONG):
            return Outcome(self._failed_replies("too_long", error.text, n_samples))
        if status < 500 and error.matches(server_errors.FILTERED):
            return Outcome([Reply("", status="refused", reason="the server's content filter declined")] * n_samples)
        if error.matches(server_errors.OUT_OF_TOKENS):
            return Outcome([Reply("", status="truncated", reason=OUT_OF_THINKING)] * n_samples)
        if status in (502, 503, 529):  # bad gateway, unavailable, and Anthropic's "overloaded"
            return Outcome(failures, "unavailable", headers=error.headers)
        if status in (408, 409) or status >= 500:  # timeout, conflict, or a fault in the server
            return Outcome(failures, "error", headers=error.headers)
        rejected = _parameter_named_in(error, sent_parameters)
        # OpenAI rejects log-probabilities with 403, and a firewall rejects a prompt that looks like an attack.
        # If the key is to blame, the other calls fail too, and that stops the run.
        if status == 403 and not rejected:
            reason = f"HTTP 403, from a firewall or because the key in api_key_env has no access: {error.text}"
            return Outcome(self._failed_replies("failed", reason, n_samples))
        if not rejected and "n" in sent_parameters:
            rejected = "n"  # servers have too many names for it to match, so any other rejection is blamed on it
        return Outcome(failures, rejected_parameter=rejected)

    def _raise_if_fatal(self, error: ServerError) -> None:
        """Raise `CalibrantError` if no call can succeed: the credit is used up, or the key or the model is wrong."""
        url = self._model.base_url
        status = error.status
        is_bad_key = status == 401 or error.matches(server_errors.BAD_KEY)
        if status == 402 or error.matches(server_errors.NO_CREDIT):
            problem = f"The account at {url} has no credit left (HTTP {status}). Finished replies are kept."
        elif is_bad_key:
            problem = (
                f"{url} refused the key (HTTP {status}). "
                "Set api_key_env to the name of a variable that holds a valid one."
            )
        elif status == 404 or (status == 400 and error.matches(server_errors.BAD_MODEL)):
            problem = (
                f"{url} does not serve {self._model.model!r} (HTTP {status}). "
                "Check model and base_url, which usually ends in /v1."
            )
        else:
            return
        if not is_bad_key:  # the error may quote the key, and even a part of it must not be shown
            problem += f" It said: {self._sanitize(error.text)}"
        raise CalibrantError(problem) from None

    def _check_prompt_length(self, request: Request, reply: Reply) -> Reply | None:
        """Return a `too_long` reply if the server's token count shows that the prompt did not fit, and else None.

        Some servers silently drop the part of a prompt that does not fit, and answer the rest.
        """
        n_tokens = reply.prompt_tokens or 0
        context_length = self._model.max_model_len
        if context_length and n_tokens + request.max_tokens > context_length:
            reason = too_long_reply(n_tokens, request, context_length).reason
        elif n_tokens >= MIN_CONTEXT_LENGTH and n_tokens < MIN_TOKENS_PER_WORD * _word_count(request):
            reason = (
                f"the server cut the prompt: it read {n_tokens} tokens of {_word_count(request)} words. "
                "Raise its context length"
            )
        else:
            return None
        return Reply(
            prompt_tokens=n_tokens, completion_tokens=reply.completion_tokens, status="too_long", reason=reason
        )

    def _failed_replies(self, status: Status, reason: str, n_samples: int) -> list[Reply]:
        return [Reply(status=status, reason=self._sanitize(reason))] * n_samples

    def _sanitize(self, text: str) -> str:
        """Return the text as one short line without the API key, which a server may quote back."""
        if self._key:
            text = text.replace(self._key, "[key]")
        return " ".join(text.split())[:MAX_REASON_CHARS]


def _parameter_named_in(error: ServerError, sent_parameters: Set[str]) -> str | None:
    """Return the first droppable parameter that was sent and that the error mentions, or None."""
    for name, pattern in DROPPABLE_PARAMETERS.items():
        if name in sent_parameters and re.search(pattern, error.text, re.IGNORECASE):
            return name
    return None


def _without_bounds(schema: dict[str, Any]) -> dict[str, Any]:
    """Return one object of a JSON Schema without its `BOUNDING_KEYWORDS`.

    Only objects that describe a type are changed, because a property may be called `maximum` too.
    """
    if not isinstance(schema.get("type"), str):
        return schema
    return {key: value for key, value in schema.items() if key not in BOUNDING_KEYWORDS}


def _word_count(request: Request) -> int:
    """Return the number of words in the prompt, which is a lower bound on its number of tokens."""
    return sum(len(text.split()) for _, text in request.messages)
