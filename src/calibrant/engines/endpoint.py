"""One try at one call to a server, and what its outcome means."""

import json
import os
import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import openai

from calibrant.engines.completions import read_completion
from calibrant.engines.protocol import Reply, Request, Status, too_long
from calibrant.errors import CalibrantError, first_line
from calibrant.settings import Model

TOO_LONG = re.compile(r"context.(length|size|window)|(prompt|input).{0,30}too long|maximum.{0,30}(input|prompt)", re.I)
FILTERED = re.compile(r"content.(filter|policy|management)|moderation", re.I)
BAD_KEY = re.compile(r"api.key.(is.)?(not.valid|invalid)|(invalid|incorrect).api.key", re.I)
BAD_MODEL = re.compile(r"(invalid|unknown) model|model.{0,80}(not.found|does not exist)|not a valid model", re.I)
# What a call can go without, and how servers name it when they refuse it.
OPTIONAL = {
    "max_tokens": "max_completion_tokens",
    "top_logprobs": "top_logprobs",
    "logprobs": "log.?probs",
    "response_format": "response.format|json.schema|structured.output|grammar",
    "temperature": "temperature",
    "seed": r"\bseed\b",
    "n": "",  # it has too many names, so any refusal is tried again without it
}
WORTH_TELLING = {"logprobs", "response_format", "temperature", "top_logprobs"}
SHORTEST_WINDOW = 256  # no server cuts prompts shorter. A lower count is of the tokens that it had not cached

Trouble = Literal["throttled", "slow", "unreachable", "unavailable", "error"]


@dataclass(frozen=True)
class Outcome:
    replies: list[Reply]  # with `trouble` or `refused`, the failure to record if there is no further try
    trouble: Trouble | None = None  # of a kind that may pass
    refused: str | None = None  # a parameter that the server seems to object to
    headers: Mapping[str, str] = field(default_factory=dict)


class Endpoint:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._key = os.environ.get(model.api_key_env, "").strip() if model.api_key_env else None
        if self._key == "":
            raise CalibrantError(f"{model.api_key_env} is not set. Export the key for {model.base_url} in it.")
        # Given no key, the client would send OPENAI_API_KEY to whatever server this is.
        self._client = openai.OpenAI(
            base_url=model.base_url, api_key=self._key or "none", timeout=model.timeout, max_retries=0
        )

    def call(self, request: Request, count: int, without: Set[str]) -> Outcome:
        """Asks for `count` samples. A failure that would meet every call is a `CalibrantError`."""
        limit = self._model.max_model_len
        if limit and (words := _words(request)) + request.max_tokens > limit:
            return Outcome([too_long(words, request, limit)] * count)
        wanted = self._body(request, count)
        without = without | {"top_logprobs"} if "logprobs" in without else without
        body = {name: value for name, value in wanted.items() if name not in without}
        if "max_tokens" in without:
            body["max_completion_tokens"] = request.max_tokens
        try:
            response = self._client.post("/chat/completions", cast_to=str, body=body | self._model.options)
            replies = read_completion(json.loads(response))[:count]
        except openai.APIStatusError as error:
            self._stop_if_hopeless(error)
            return self._refusal(error, body, count)
        except openai.APIConnectionError as error:
            trouble: Trouble = "slow" if isinstance(error, openai.APITimeoutError) else "unreachable"
            return Outcome(self._failure("failed", first_line(error), count), trouble)
        except ValueError:
            return Outcome(self._failure("failed", "the server's response is not a chat completion", count), "error")
        if cut := self._cut(request, replies[0]):
            return Outcome([cut, *[replace(cut, prompt_tokens=0, completion_tokens=0)] * (count - 1)])
        dropped = sorted(WORTH_TELLING.intersection(without, wanted))
        return Outcome([replace(reply, dropped=dropped) for reply in replies] if dropped else replies)

    def close(self) -> None:
        self._client.close()

    def _body(self, request: Request, count: int) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self._model.model,
            "messages": request.chat(),
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "seed": request.seed,
        }
        if count > 1:
            body["n"] = count
        if request.logprobs:
            body["logprobs"] = True
        if request.alternatives:
            body["top_logprobs"] = self._model.top_logprobs
        if request.schema:
            schema = {"name": "reply", "schema": json.loads(request.schema), "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def _stop_if_hopeless(self, error: openai.APIStatusError) -> None:
        url, status, message = self._model.base_url, error.status_code, error.message
        if status == 402 or "insufficient_quota" in message:
            problem = f"The account at {url} has no credit left (HTTP {status}). Finished replies are kept."
        elif status == 401 or (status == 403 and not FILTERED.search(message)) or BAD_KEY.search(message):
            problem = (
                f"{url} refused the key (HTTP {status}). "
                "Set api_key_env to the name of a variable that holds a valid one."
            )
        elif status == 404 or (status == 400 and BAD_MODEL.search(message)):
            problem = (
                f"{url} does not serve {self._model.model!r} (HTTP {status}). "
                "Check model and base_url, which usually ends in /v1."
            )
        else:
            return
        raise CalibrantError(problem) from None

    def _refusal(self, error: openai.APIStatusError, body: dict[str, Any], count: int) -> Outcome:
        status, message, headers = error.status_code, error.message, error.response.headers
        failure = self._failure("failed", message, count)
        if status == 429:
            return Outcome(failure, "throttled", headers=headers)
        if TOO_LONG.search(message):
            return Outcome(self._failure("too_long", message, count))
        if status < 500 and FILTERED.search(message):
            return Outcome([Reply("", status="refused", reason="the server's content filter declined")] * count)
        if status in (408, 409) or status >= 500:
            return Outcome(failure, "unavailable" if status in (502, 503, 529) else "error", headers=headers)
        named = (name for name, words in OPTIONAL.items() if name in body and re.search(words, message, re.I))
        return Outcome(failure, refused=next(named, None))

    def _cut(self, request: Request, reply: Reply) -> Reply | None:
        """Some servers drop the part of a prompt that does not fit, and answer as if nothing were amiss."""
        read, limit = reply.prompt_tokens or 0, self._model.max_model_len
        if limit and read + request.max_tokens > limit:
            reason = too_long(read, request, limit).reason
        elif read >= SHORTEST_WINDOW and read < 0.9 * (words := _words(request)):
            reason = f"the server cut the prompt: it read {read} tokens of {words} words. Raise its context length"
        else:
            return None
        return Reply(prompt_tokens=read, completion_tokens=reply.completion_tokens, status="too_long", reason=reason)

    def _failure(self, status: Status, reason: str, count: int) -> list[Reply]:
        # A server may quote the key back in its error.
        reason = reason.replace(self._key, "[key]") if self._key else reason
        return [Reply(status=status, reason=reason[:300])] * count


def _words(request: Request) -> int:
    """No prompt has fewer tokens than words."""
    return sum(len(text.split()) for _, text in request.messages)
