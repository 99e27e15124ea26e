"""The HTTP service: its routes, their OpenAPI descriptions, and its errors."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    generate_latest,
)
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from calibrant.errors import CalibrantError, first_line
from calibrant.serving.calibrator import Calibrator
from calibrant.serving.http.champions import Champion, Champions
from calibrant.serving.http.chats import complete_chat
from calibrant.serving.http.requests import MAX_ROWS, RequestError
from calibrant.serving.http.row_schemas import CHAT_BODY, stand_ins, with_experiments
from calibrant.serving.http.service import Action, Service

logger = logging.getLogger(__name__)

REFRESH_SECONDS = 1
ACTIONS: dict[Action, str] = {
    "predict": "Give each row its probability and decision. For a cascade, say which answer to give or whom to ask.",
    "explain": "As predict, with the signals that moved each probability most.",
    "hedge": "As predict, with each answer worded as sure as it is.",
    "feedback": 'Take labels for the night, such as {"id": "the one that predict returned", "correct": false}.',
}


class Body(BaseModel):
    """The rows. A single one may also be sent by itself, as the whole body."""

    rows: list[dict[str, Any]] = Field(max_length=MAX_ROWS)


class Results(BaseModel):
    version: int = Field(description="The champion that answered.")
    rows: list[dict[str, Any]] = Field(description="One result for each row, in order.")
    warnings: list[str] = Field([], description="How the last rows that were served are unlike the fitted ones, if so.")


class Problem(BaseModel):
    message: str
    row: int | None = Field(description="The place in `rows` of the first that is at fault, from 0.")
    field: str | None


class ErrorReply(BaseModel):
    error: Problem


def create_app(service: Service, page: APIRouter | None = None) -> FastAPI:
    """Return the service's routes, and with them those of a `page`, such as the review page."""

    @asynccontextmanager
    async def watching(_app: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(_watch(service.champions))
        yield
        task.cancel()
        await service.gateways.close()

    app: FastAPI = FastAPIOffline(
        title="Calibrant",
        version=version("calibrant"),
        lifespan=watching,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    schemes = [Depends(HTTPBearer(auto_error=False))] if service.token else []  # so that the docs ask for it
    guarded = APIRouter(dependencies=[*schemes, Depends(service.authorise)])
    body = {"requestBody": {"required": True, "content": {"application/json": {"schema": Body.model_json_schema()}}}}
    routes: list[tuple[str, Action]] = [("experiments", action) for action in ACTIONS]
    routes.append(("cascades", "predict"))
    for collection, action in routes:
        guarded.add_api_route(
            f"/v1/{collection}/{{name}}/{action}",
            _route(service, action),
            methods=["POST"],
            name=action,
            description=ACTIONS[action],
            responses={200: {"model": Results}, 422: {"model": ErrorReply}},
            openapi_extra=body,
        )

    @guarded.post("/v1/experiments/{name}/chat/completions", response_class=Response, openapi_extra=CHAT_BODY)
    async def chat(request: Request, name: str) -> Response:
        """OpenAI's chat completions, passed to the experiment's model. The reply gains `calibrant`, the verdict."""
        return await complete_chat(service, request, name)

    @guarded.get("/v1/experiments")
    async def experiments() -> dict[str, dict[str, Any]]:
        """List what is served, with the columns that a row needs, or a cascade's stages."""
        return {name: _describe(champion) for name, champion in service.champions.loaded.items()}

    @guarded.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Prometheus's metrics."""
        service.metrics.version.clear()
        service.metrics.unlike.clear()
        for name, champion in service.champions.loaded.items():
            for score in service.findings(name):
                service.metrics.unlike.labels(name, score).set(1)
            service.metrics.version.labels(name).set(champion.version)
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """Whether the server is running."""
        return {"status": "ok"}

    @app.get("/readyz")
    async def readiness() -> dict[str, str]:
        """Whether it has a calibrator loaded, or a gateway that can start without one."""
        if not (service.champions.loaded or service.gateways.own_datasets):
            raise RequestError(503, "No calibrator is loaded yet.")
        return {"status": "ready"}

    app.include_router(guarded)
    generic = app.openapi
    app.openapi = lambda: with_experiments(generic(), service.champions.loaded)  # type: ignore[method-assign]
    if page:
        app.include_router(page)
    for kind in (RequestError, HTTPException, Exception):
        app.add_exception_handler(kind, _error_reply)
    return app


def _route(service: Service, action: Action) -> Callable[[Request, str], Awaitable[Response]]:
    async def route(request: Request, name: str) -> Response:
        return await service.answer(request, name, action)

    return route


def _describe(champion: Champion) -> dict[str, Any]:
    if isinstance(champion, Calibrator):
        return {
            "version": champion.version,
            "required": champion.required_inputs,
            "optional": champion.optional_inputs,
            "stand_ins": stand_ins(champion._fitted.inputs),
        }
    return {"version": champion.version, "stages": champion.stages}


async def _watch(champions: Champions) -> None:
    while True:
        await asyncio.sleep(REFRESH_SECONDS)
        try:
            await asyncio.to_thread(champions.refresh)
        except (CalibrantError, OSError) as error:  # those that are loaded go on serving
            logger.warning("The warehouse cannot be read: %s", first_line(error))


async def _error_reply(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        docs = request.scope.get("root_path", "") + "/docs"
        error = RequestError(error.status_code, f"{error.detail}. {docs} lists the routes.")
    if not isinstance(error, RequestError):
        error = RequestError(500, "The server failed. Its log has the cause.")
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(error.status)
    return JSONResponse(error.body, error.status, headers)
