"""One try at one call to a server, and what its outcome means."""

import json
import os
import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

import openai

from calibrant.config import Model
from calibrant.engines import server_errors
from calibrant.engines.completions import read_completion
from calibrant.engines.protocol import OUT_OF_THINKING, Reply, Request, Status, too_long
from calibrant.engines.server_errors import ServerError
from calibrant.errors import CalibrantError, first_line

BOUNDS = "bounds"  # stands for the keywords of a schema that limit a value, which Claude does not take
BOUNDING_KEYWORDS = ("minimum", "maximum", "multipleOf", "maxLength", "minItems", "maxItems")
# What a call can go without, and how servers name it when they refuse it.
OPTIONAL = {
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
        url = urlsplit(model.base_url or "")
        # Given no key, the client would send OPENAI_API_KEY to whatever server this is.
        self._client = openai.OpenAI(
            base_url=url._replace(path=url.path.removesuffix("/chat/completions"), query="").geturl(),
            api_key=self._key or "none",
            # Azure's older addresses, the only ones with a query, want the key under this name.
            default_query=dict(parse_qsl(url.query)),
            default_headers={"api-key": self._key} if url.query and self._key else None,
            timeout=model.timeout,
            max_retries=0,
        )

    def call(self, request: Request, count: int, without: Set[str]) -> Outcome:
        """Asks for `count` samples. A failure that would meet every call is a `CalibrantError`."""
        limit = self._model.max_model_len
        if limit and (words := _words(request)) + request.max_tokens > limit:
            return Outcome([too_long(words, request, limit)] * count)
        wanted = self._wanted(request, count, has_bounds=BOUNDS not in without)
        body = {name: value for name, value in wanted.items() if name not in without}
        if "max_tokens" in without and "max_completion_tokens" not in self._model.options:
            body["max_completion_tokens"] = request.max_tokens
        if "logprobs" not in body:
            body.pop("top_logprobs", None)
        droppable = {*body, *([BOUNDS] if "response_format" in body and BOUNDS not in without else [])}
        try:
            response = json.loads(self._client.post("/chat/completions", cast_to=str, body=body))
            if within := ServerError.within(response, {}):
                return self._after(within, droppable, count)
            replies = read_completion(response)[:count]
        except openai.APIStatusError as error:
            return self._after(
                ServerError.of(error.status_code, error.response.text, error.response.headers), droppable, count
            )
        except openai.APIConnectionError as error:
            trouble: Trouble = "slow" if isinstance(error, openai.APITimeoutError) else "unreachable"
            return Outcome(self._failure("failed", first_line(error), count), trouble)
        except (RecursionError, ValueError):
            return Outcome(self._failure("failed", "the server's response is not a chat completion", count), "error")
        if cut := self._cut(request, replies[0]):
            return Outcome([cut, *[replace(cut, prompt_tokens=0, completion_tokens=0)] * (count - 1)])
        if not (whole := [reply for reply in replies if reply.status != "failed"]):
            return Outcome([replies[0], *self._failure("failed", replies[0].reason or "", count - 1)], "error")
        # The samples that broke off are asked for again. The call's usage stays on the first that is kept.
        whole[0] = replace(
            whole[0], prompt_tokens=replies[0].prompt_tokens, completion_tokens=replies[0].completion_tokens
        )
        dropped = sorted(WORTH_TELLING & wanted.keys() - body.keys())
        return Outcome([replace(reply, dropped=dropped) for reply in whole] if dropped else whole)

    def close(self) -> None:
        self._client.close()

    def _wanted(self, request: Request, count: int, has_bounds: bool) -> dict[str, Any]:
        """The body, with the model's `options`. One that is null leaves its parameter out."""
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
            schema = json.loads(request.schema, object_hook=None if has_bounds else _without_bounds)
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": schema, "strict": True},
            }
        body = {name: value for name, value in (body | self._model.options).items() if value is not None}
        if not body.get("logprobs"):
            body.pop("top_logprobs", None)
        return body

    def _after(self, error: ServerError, droppable: Set[str], count: int) -> Outcome:
        status, failure = error.status, self._failure("failed", error.text, count)
        if error.is_throttling:
            return Outcome(failure, "throttled", headers=error.headers)
        named = next(
            (name for name, words in OPTIONAL.items() if name in droppable and re.search(words, error.text, re.I)), None
        )
        # OpenAI forbids log-probabilities of some models with the status that it has for a wrong key.
        if not (status == 403 and named):
            self._stop_if_hopeless(error)
        if error.says(server_errors.TOO_LONG):
            return Outcome(self._failure("too_long", error.text, count))
        if status < 500 and error.says(server_errors.FILTERED):
            return Outcome([Reply("", status="refused", reason="the server's content filter declined")] * count)
        if error.says(server_errors.OUT_OF_TOKENS):
            return Outcome([Reply("", status="truncated", reason=OUT_OF_THINKING)] * count)
        if status in (408, 409) or status >= 500:
            return Outcome(failure, "unavailable" if status in (502, 503, 529) else "error", headers=error.headers)
        # `n` has too many names, so any other refusal is tried again without it.
        return Outcome(failure, refused=named or ("n" if "n" in droppable else None))

    def _stop_if_hopeless(self, error: ServerError) -> None:
        url, status = self._model.base_url, error.status
        is_forbidden = status == 401 or (status == 403 and not error.says(server_errors.FILTERED))
        if status == 402 or error.says(server_errors.NO_CREDIT):
            problem = f"The account at {url} has no credit left (HTTP {status}). Finished replies are kept."
        elif is_forbidden or error.says(server_errors.BAD_KEY):
            problem = (
                f"{url} refused the key (HTTP {status}). "
                "Set api_key_env to the name of a variable that holds a valid one."
            )
        elif status == 404 or (status == 400 and error.says(server_errors.BAD_MODEL)):
            problem = (
                f"{url} does not serve {self._model.model!r} (HTTP {status}). "
                "Check model and base_url, which usually ends in /v1."
            )
        else:
            return
        # An error about the key may quote a part of it.
        quoted = "" if status == 401 or error.says(server_errors.BAD_KEY) else f" It said: {self._safe(error.text)}"
        raise CalibrantError(problem + quoted) from None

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
        return [Reply(status=status, reason=self._safe(reason))] * count

    def _safe(self, text: str) -> str:
        """On one short line, and without the key, which a server may quote back."""
        return " ".join((text.replace(self._key, "[key]") if self._key else text).split())[:300]


def _without_bounds(part: dict[str, Any]) -> dict[str, Any]:
    """Only within the description of a type, since a label may be called `maximum` too."""
    is_a_type = isinstance(part.get("type"), str)
    return {key: value for key, value in part.items() if not (is_a_type and key in BOUNDING_KEYWORDS)}


def _words(request: Request) -> int:
    """No prompt has fewer tokens than words."""
    return sum(len(text.split()) for _, text in request.messages)
