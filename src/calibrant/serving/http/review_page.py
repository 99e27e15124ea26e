"""The review page's routes: its files, which hold no data, and the guarded calls that it makes."""

import asyncio
import hmac
import logging
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from calibrant.errors import CalibrantError, first_line
from calibrant.operations.reporting import REPORT
from calibrant.review.pairs import PairReview
from calibrant.review.refitting import Refitter
from calibrant.review.review import OutOfTurnError, Review, Reviewer
from calibrant.serving.http.app import REFRESH_SECONDS
from calibrant.serving.http.requests import RequestError, read_json
from calibrant.serving.http.service import Service

logger = logging.getLogger(__name__)

STATIC_FILES = {
    "/": ("review.html", "text/html"),
    "/review.css": ("review.css", "text/css"),
    "/review.js": ("review.js", "text/javascript"),
}
PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}
PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
REPORT_POLICY = "sandbox allow-scripts; frame-ancestors 'none'"  # its scripts cannot reach the page's token
REPORT_COOKIE = "calibrant_report"
UNNAMED_REVIEWER = "review"
MAX_NAME_CHARS = 80
MAX_NOTE_CHARS = 2000
Result = TypeVar("Result")


class Caller(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    tab: str = Field(pattern=r"^[\w-]{1,64}$")
    reviewer: Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_NAME_CHARS)] = ""

    @property
    def who(self) -> Reviewer:
        return Reviewer(self.reviewer or UNNAMED_REVIEWER, self.tab)


class Undo(Caller):
    id: str


class Verdict(Caller):
    id: str
    correct: bool | None  # null skips the answer
    wrong_claims: list[int] = []
    note: str = Field("", max_length=MAX_NOTE_CHARS)


Body = TypeVar("Body", bound=Caller)


def review_page(review: Review | PairReview, refitter: Refitter, service: Service) -> APIRouter:
    @asynccontextmanager
    async def watching(_app: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(_watch(review))
        yield
        task.cancel()

    page = APIRouter(lifespan=watching, include_in_schema=False)
    for path, (name, media_type) in STATIC_FILES.items():
        page.add_api_route(path, _static(name, media_type))
    calls = APIRouter(prefix="/v1/review", dependencies=[Depends(service.authorise), Depends(_keep_private)])
    report = review.experiment.project.warehouse_path / REPORT
    # A link cannot carry the token, so those who have shown it get a cookie that opens the report and nothing else.
    report_pass = secrets.token_urlsafe()

    async def next_for(caller: Caller) -> dict[str, Any]:
        return {"card": await _in_thread(review.next_card, caller.who)}

    @calls.post("/next")
    async def next_answer(request: Request) -> dict[str, Any]:
        return await next_for(await _read(request, Caller))

    @calls.post("/label")
    async def label(request: Request) -> dict[str, Any]:
        verdict = await _read(request, Verdict)
        await _in_thread(review.label, verdict.who, verdict.id, verdict.correct, verdict.wrong_claims, verdict.note)
        return await next_for(verdict)

    @calls.post("/undo")
    async def undo(request: Request) -> dict[str, Any]:
        body = await _read(request, Undo)
        await _in_thread(review.undo, body.who, body.id)
        return await next_for(body)

    @calls.post("/refit", status_code=202)
    async def refit(request: Request) -> dict[str, Any]:
        await _read(request, Caller)
        refitter.start()
        return {"refit": refitter.last}

    @calls.get("/progress")
    async def progress(response: Response) -> dict[str, Any]:
        if service.token:
            response.set_cookie(REPORT_COOKIE, report_pass, path=None, httponly=True, samesite="strict")
        return {
            "experiment": review.title,
            "refit": refitter.last,
            "has_report": report.exists(),
            "progress": await _in_thread(review.progress),
        }

    @page.get("/v1/review/report")
    async def read_report(request: Request) -> Response:
        if not hmac.compare_digest(request.cookies.get(REPORT_COOKIE, "").encode(), report_pass.encode()):
            await service.authorise(request)
        if not report.exists():
            raise RequestError(404, "There is no report yet. Refit first.")
        return FileResponse(report, headers=PRIVATE | {"Content-Security-Policy": REPORT_POLICY})

    page.include_router(calls)
    return page


def _static(name: str, media_type: str) -> Callable[[], Response]:
    content = (files(__package__) / "static" / name).read_bytes()
    return lambda: Response(content, media_type=media_type, headers=PRIVATE | {"Content-Security-Policy": PAGE_POLICY})


async def _keep_private(response: Response) -> None:
    response.headers.update(PRIVATE)


async def _read(request: Request, model: type[Body]) -> Body:
    try:
        return model.model_validate(await read_json(request))
    except ValidationError as error:
        first = error.errors()[0]
        field = str(first["loc"][0]) if first["loc"] else None
        raise RequestError(422, f"{field or 'The body'}: {first['msg']}.", field=field) from error


async def _in_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    try:
        return await asyncio.to_thread(work, *arguments)
    except CalibrantError as error:
        raise RequestError(409 if isinstance(error, OutOfTurnError) else 422, str(error)) from error
    except OSError as error:
        raise RequestError(503, f"The project's files cannot be used: {error.strerror or error}.") from error


async def _watch(review: Review | PairReview) -> None:
    problem = None
    while True:
        await asyncio.sleep(REFRESH_SECONDS)
        try:
            await asyncio.to_thread(review.refresh)
            problem = None
        except Exception as error:  # as when a run replaces a file that is being read. The old queue goes on
            if problem != (problem := first_line(error)):
                logger.warning("The queue cannot be read: %s", problem)
