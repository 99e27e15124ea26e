"""What a server's error means. Services put the cause in different fields, so all of them are read."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

TOO_LONG = re.compile(r"(?i)context.(length|size|window)|(prompt|input).{0,30}too long|maximum.{0,30}(input|prompt)")
FILTERED = re.compile(r"(?i)content.(filter|policy|management)|moderation|usage polic|prohibited.content")
BAD_KEY = re.compile(r"(?i)api.key.(is.)?(not.valid|invalid|expired)|(invalid|incorrect).api.key|pass a valid api key")
BAD_MODEL = re.compile(r"(?i)(invalid|unknown) model|model.{0,80}(not.found|does not exist)|not a valid model")
# Not "exceeded your current quota": Gemini says that of a minute's quota, which passes.
NO_CREDIT = re.compile(r"(?i)insufficient.(quota|credits|balance)|credit balance is too low|budget.(limit.)?exceeded")
OUT_OF_TOKENS = re.compile(r"(?i)could not finish the message because max_tokens")
# These quote the request, so a question about temperature would look like a complaint about it.
ECHOES = ("input", "flagged_input", "request", "body", "messages")
MOST_NESTING, LONGEST_READ = 8, 20_000


@dataclass(frozen=True)
class ServerError:
    status: int
    text: str  # every field of the body that may name the cause, its message first
    headers: Mapping[str, str]

    @classmethod
    def of(cls, status: int, body: str, headers: Mapping[str, str]) -> Self:
        return cls(status, " | ".join(dict.fromkeys(_texts(body[:LONGEST_READ], 0))) or f"HTTP {status}", headers)

    @classmethod
    def within(cls, body: Any, headers: Mapping[str, str]) -> Self | None:
        """The error that a response holds although its status is 200, as OpenRouter's may."""
        body = body[0] if isinstance(body, list) and body else body
        if not isinstance(body, dict):
            return None
        choices = body["choices"] if isinstance(body.get("choices"), list) else []
        only = choices[0] if len(choices) == 1 and isinstance(choices[0], dict) else {}
        if not (error := body.get("error") or only.get("error")):
            return None
        code = str(error.get("code")) if isinstance(error, dict) else ""
        return cls.of(int(code) if re.fullmatch(r"[45]\d\d", code) else 500, json.dumps(error), headers)

    def says(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self.text))

    @property
    def is_throttling(self) -> bool:
        """OpenRouter answers 402 while too much is in flight, and then says how long to wait."""
        if self.status == 402:
            return "retry-after" in self.headers
        return self.status == 429 and not self.says(NO_CREDIT)


def _texts(value: Any, depth: int) -> Iterator[str]:
    if depth > MOST_NESTING:
        return
    if isinstance(value, str):
        # A gateway passes on the provider's body as text.
        with suppress(RecursionError, ValueError):
            if isinstance(inner := json.loads(value), dict | list):
                yield from _texts(inner, depth + 1)
                return
        if value.strip():
            yield value.strip().encode(errors="replace").decode()
    elif isinstance(value, dict):
        for key in sorted(value.keys() - ECHOES, key=lambda key: (key not in ("message", "error"), key)):
            yield from _texts(value[key], depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, depth + 1)
