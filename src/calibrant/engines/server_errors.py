"""Classify a server's error responses. Services put the cause in different fields, so all fields are searched."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

TOO_LONG = re.compile(r"(?i)context.(length|size|window)|(prompt|input).{0,30}too long|maximum.{0,30}(input|prompt)")
# More than a whole minute's quota of tokens, which OpenAI says with 429 though no wait will help.
TOO_LARGE = re.compile(r"(?i)request too large")
FILTERED = re.compile(r"(?i)content.(filter|policy|management)|moderation|usage polic|prohibited.content")
BAD_KEY = re.compile(r"(?i)api.key.(is.)?(not.valid|invalid|expired)|(invalid|incorrect).api.key|pass a valid api key")
BAD_MODEL = re.compile(r"(?i)(invalid|unknown) model|model.{0,80}(not.found|does not exist)|not a valid model")
# "exceeded your current quota" is left out on purpose: Gemini says it of a per-minute quota, which soon resets.
NO_CREDIT = re.compile(r"(?i)insufficient.(quota|credits|balance)|credit balance is too low|budget.(limit.)?exceeded")
OUT_OF_TOKENS = re.compile(r"(?i)could not finish the message because max_tokens")
# Fields that quote the request are skipped, or a question about temperature would look like a complaint about it.
ECHOED_FIELDS = ("input", "flagged_input", "request", "body", "messages")
MAX_DEPTH = 8
MAX_BODY_CHARS = 20_000


@dataclass(frozen=True)
class ServerError:
    """An error response from a server."""

    status: int  # the HTTP status
    text: str  # every field of the body that may name the cause, its message first
    headers: Mapping[str, str]

    @classmethod
    def from_response(cls, status: int, body: str, headers: Mapping[str, str]) -> Self:
        """Build the error from an HTTP response, whose body may be JSON or plain text."""
        distinct_strings = dict.fromkeys(_strings_in(body[:MAX_BODY_CHARS], depth=0))
        return cls(status, " | ".join(distinct_strings) or f"HTTP {status}", headers)

    @classmethod
    def find_in_body(cls, body: Any) -> Self | None:
        """Return the error inside a response with status 200, as OpenRouter may send, or None if there is none."""
        if isinstance(body, list) and body:
            body = body[0]
        if not isinstance(body, dict):
            return None
        error = body.get("error")
        choices = body.get("choices")
        if not error and isinstance(choices, list) and len(choices) == 1 and isinstance(choices[0], dict):
            error = choices[0].get("error")
        if not error:
            return None
        code = str(error.get("code")) if isinstance(error, dict) else ""
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else 500
        return cls.from_response(status, json.dumps(error), {})

    def matches(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self.text))

    @property
    def is_throttling(self) -> bool:
        """Whether the server asks for fewer calls, so that the call may succeed later."""
        # OpenRouter answers 402 while too many calls are in flight, and then says how long to wait.
        if self.status == 402:
            return "retry-after" in self.headers
        return self.status == 429 and not self.matches(NO_CREDIT) and not self.matches(TOO_LARGE)


def _strings_in(value: Any, depth: int) -> Iterator[str]:
    """Yield every string in a JSON value, with those under `message` and `error` first."""
    if depth > MAX_DEPTH:
        return
    if isinstance(value, str):
        # A gateway may pass on the provider's JSON body inside a string.
        with suppress(RecursionError, ValueError):
            if isinstance(inner := json.loads(value), dict | list):
                yield from _strings_in(inner, depth + 1)
                return
        if value.strip():
            yield value.strip().encode(errors="replace").decode()
    elif isinstance(value, dict):
        for key in sorted(value.keys() - ECHOED_FIELDS, key=lambda key: (key not in ("message", "error"), key)):
            yield from _strings_in(value[key], depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _strings_in(item, depth + 1)
