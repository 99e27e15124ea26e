"""The gateway's route: OpenAI's chat completions, for each experiment that has a hosted model."""

import asyncio
import json
import time

from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from calibrant.engines.live import CONNECTION_ERRORS
from calibrant.engines.reply_shapes import Json
from calibrant.errors import CalibrantError
from calibrant.serving.gateway.acting import Settled, settle
from calibrant.serving.gateway.calls import MAX_IN_FLIGHT
from calibrant.serving.gateway.chat import OWN_KEY, Chat
from calibrant.serving.gateway.gateway import Gateway
from calibrant.serving.gateway.streaming import relay
from calibrant.serving.gateway.upstream import Whole
from calibrant.serving.http.requests import RequestError, read_json
from calibrant.serving.http.service import Service

HUNG_UP = 499  # as nginx counts it


async def complete_chat(service: Service, request: Request, name: str) -> Response:
    gateway = service.gateways.find(name)
    try:
        chat = gateway.chat(await read_json(request))
    except CalibrantError as error:
        raise RequestError(400, str(error), field="messages") from error
    return _Exchange(service, name, gateway, chat)


class _Exchange(Response):
    """One chat, from the call to the model to the reply's last byte. All of it stops if the client hangs up."""

    def __init__(self, service: Service, name: str, gateway: Gateway, chat: Chat) -> None:
        super().__init__()
        self._service, self._name, self._gateway, self._chat = service, name, gateway, chat
        self.status_code = HUNG_UP

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateways, metrics, start = self._service.gateways, self._service.metrics, time.perf_counter()
        if gateways.in_flight >= MAX_IN_FLIGHT:
            raise RequestError(503, f"More chats are in flight than the limit of {MAX_IN_FLIGHT:,}.")
        gateways.in_flight += 1
        work = asyncio.create_task(self._answer(send))
        hang_up = asyncio.ensure_future(receive())  # the body has been read, so only a disconnection can come
        try:
            await asyncio.wait([work, hang_up], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                work.result()
        finally:
            work.cancel()
            hang_up.cancel()
            gateways.in_flight -= 1
            metrics.requests.labels(self._name, "chat", self.status_code).inc()
            metrics.seconds.labels(self._name, "chat").observe(time.perf_counter() - start)

    async def _answer(self, send: Send) -> None:
        try:
            response = await self._gateway.upstream.send(self._chat)
        except (*CONNECTION_ERRORS, CalibrantError) as error:
            self.status_code = 502
            raise RequestError(502, f"The model's server cannot be reached ({type(error).__name__}).") from error
        if isinstance(response, Whole):
            content = await self._with_verdict(response)
            await self._start(send, response.status, response.headers | {"content-length": str(len(content))})
            await send({"type": "http.response.body", "body": content})
            return
        async with response.response:
            await self._start(send, 200, response.headers | {"cache-control": "no-cache", "x-accel-buffering": "no"})
            may_change = self._gateway.settings.on_escalate != "report"
            async for event in relay(response.events, self._chat, self._settle, may_change):
                await send({"type": "http.response.body", "body": event, "more_body": True})
        await send({"type": "http.response.body"})

    async def _with_verdict(self, response: Whole) -> bytes:
        """Anything but a completion goes to the app as it came."""
        try:
            completion = json.loads(response.content) if response.status == 200 else None
        except (RecursionError, ValueError):
            completion = None
        if not (isinstance(completion, dict) and completion.get("choices")):
            return response.content
        verdict, changed = await self._settle(completion)
        return json.dumps({**(changed or self._chat.as_asked(completion)), OWN_KEY: verdict}).encode()

    async def _settle(self, completion: Json) -> Settled:
        verdict, changed = await settle(self._gateway, self._chat, completion)
        self._service.metrics.decisions.labels(self._name, verdict["decision"]).inc()
        warnings = [*verdict.pop("warnings", []), *self._service.warnings(self._name)]
        return Settled(verdict | ({"warnings": warnings} if warnings else {}), changed)

    async def _start(self, send: Send, status: int, headers: dict[str, str]) -> None:
        self.status_code = status
        encoded = [(name.encode(), value.encode(errors="replace")) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": status, "headers": encoded})
