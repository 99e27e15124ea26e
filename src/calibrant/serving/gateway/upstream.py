"""Pass an app's own call to the model's service, and keep the key out of whatever comes back."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import aiohttp

from calibrant.engines.completions import read_completion
from calibrant.engines.endpoint import DROPPABLE_PARAMETERS
from calibrant.engines.live import CONNECTION_ERRORS, LiveEngine
from calibrant.engines.protocol import MAX_REASON_CHARS
from calibrant.engines.reply_shapes import Json
from calibrant.engines.server_errors import ServerError
from calibrant.engines.streams import read_body
from calibrant.errors import CalibrantError
from calibrant.serving.gateway.chat import Chat

PASSED_HEADERS = re.compile(r"content-type|retry-after(-ms)?|x-request-id|x-should-retry|x-ratelimit-.*")
MASKED_KEY = re.compile(rb"[\w-]+\*{3,}[\w-]*")  # as OpenAI quotes one
MIN_KEY_CHARS = 8  # a shorter one is a placeholder, which an answer may well contain
EVENT_END = re.compile(rb"\r?\n\r?\n")


class Whole(NamedTuple):
    """A response that came in one piece."""

    status: int
    headers: dict[str, str]
    content: bytes


class Stream(NamedTuple):
    headers: dict[str, str]
    events: AsyncIterator[bytes]  # server-sent events, each with the blank line that ends it
    response: aiohttp.ClientResponse  # close it to cancel the call


class Upstream:
    def __init__(self, engine: LiveEngine) -> None:
        self._engine = engine
        self._refused: dict[tuple[str, bool, bool], frozenset[str]] = {}

    async def send(self, chat: Chat) -> Whole | Stream:
        """Make the call. If the service refuses a parameter that we added, make it again without."""
        # Some services give log-probabilities, but not in a stream or beside tools.
        kind = chat.model_name, bool(chat.body.get("stream")), bool(chat.body.get("tools"))
        omitted = self._refused.get(kind, frozenset())
        while True:
            body = chat.upstream_body(omitted)
            response = await self._engine.post(body)
            headers = _passed(response.headers)
            if response.status == 200 and omitted:
                self._refused[kind] = omitted
            if response.status == 200 and response.content_type == "text/event-stream":
                return Stream(headers, self._events(response), response)
            async with response:
                content = self._without_key(await response.read())
            if response.status in (401, 403):
                content = MASKED_KEY.sub(b"[key]", content)
            added = [name for name in ("top_logprobs", "logprobs") if body.get(name) != chat.body.get(name)]
            if not (refused := _refused_among(added, response.status, content)):
                return Whole(response.status, headers, content)
            omitted |= {refused}

    async def complete(self, chat: Chat) -> Json:
        """Return the chat's completion, for a caller that passes no response on. Raise if there is none."""
        try:
            response = await self.send(chat)
            if isinstance(response, Stream):
                async with response.response:
                    response = Whole(200, response.headers, b"".join([event async for event in response.events]))
        except CONNECTION_ERRORS as error:
            raise CalibrantError(f"{self._engine.model.base_url} cannot be reached.") from error
        text = response.content.decode(errors="replace")
        with suppress(RecursionError, ValueError):
            if response.status == 200 and read_completion(completion := read_body(text)):
                return dict(completion)
        said = ServerError.from_response(response.status, text, {}).text[:MAX_REASON_CHARS]
        raise CalibrantError(f"{self._engine.model.base_url} gave no answer (HTTP {response.status}): {said}")

    async def _events(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        rest = b""
        async for piece in response.content.iter_any():
            *events, rest = EVENT_END.split(rest + piece)
            for event in events:
                yield self._without_key(event) + b"\n\n"
        if rest.strip():
            yield self._without_key(rest) + b"\n\n"

    def _without_key(self, content: bytes) -> bytes:
        key = self._engine.address.key or ""
        return content.replace(key.encode(), b"[key]") if len(key) >= MIN_KEY_CHARS else content


def _passed(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if PASSED_HEADERS.fullmatch(name.lower())}


def _refused_among(added: list[str], status: int, content: bytes) -> str | None:
    if status < 400:
        return None
    error = ServerError.from_response(status, content.decode(errors="replace"), {})
    return next((name for name in added if re.search(DROPPABLE_PARAMETERS[name], error.text, re.IGNORECASE)), None)
