"""What the server does with a request: it checks the caller, scores or logs the rows, and counts them."""

import hmac
import ipaddress
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, Literal

import polars as pl
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from calibrant.calibration.saved import MANIFEST
from calibrant.cascades.cascade import Cascade
from calibrant.config.project import Project, load_project, require_config
from calibrant.errors import CalibrantError, suggest
from calibrant.serving.batching import Batcher, OverloadedError, Rows
from calibrant.serving.calibrator import Calibrator
from calibrant.serving.http.champions import Champion, Champions
from calibrant.serving.http.gateways import Gateways
from calibrant.serving.http.journal import Journal
from calibrant.serving.http.requests import RequestError, read_rows
from calibrant.serving.http.watching import Watch
from calibrant.store.warehouse import FORMAT_FILE

Action = Literal["predict", "explain", "hedge", "feedback"]


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        shared: dict[str, Any] = {"namespace": "calibrant", "registry": self.registry}
        self.requests = Counter("requests", "Requests.", ["name", "action", "status"], **shared)
        self.seconds = Histogram("request_seconds", "The time to answer.", ["name", "action"], **shared)
        self.decisions = Counter("decisions", "Rows scored.", ["name", "decision"], **shared)
        self.unlike = Gauge("unlike_fit", "1 while a score is unlike at the fit.", ["name", "score"], **shared)
        self.version = Gauge("version", "The champion that is being served.", ["name"], **shared)


@dataclass
class Service:
    champions: Champions
    journals: Mapping[str, Journal]
    token: str | None
    show_similar: bool
    project: Project | None = None
    metrics: Metrics = field(default_factory=Metrics)
    # One for each experiment, so that a large request holds up no other's.
    batchers: dict[str, Batcher] = field(default_factory=lambda: defaultdict(Batcher))
    _watches: dict[str, tuple[Calibrator, Watch]] = field(default_factory=dict)
    _watching: Lock = field(default_factory=Lock)

    def __post_init__(self) -> None:
        self.gateways = Gateways(self.project, self.champions, self.journals, self.observe)

    @classmethod
    def open(cls, folder: Path, token: str | None = None, show_similar: bool = False) -> "Service":
        """Serve a project, a warehouse or a saved calibrator. Nothing is loaded before `champions.refresh`."""
        is_saved_calibrator = (folder / MANIFEST).is_file()
        journals, project = {}, None
        if not (is_saved_calibrator or (folder / FORMAT_FILE).is_file()):
            require_config(folder)
            project = load_project(folder)
            journals = {
                name: Journal(project, name) for name, each in project.settings.datasets.items() if each.log_served
            }
        return cls(Champions(folder, is_saved_calibrator), journals, token, show_similar, project)

    async def authorise(self, request: Request) -> None:
        if self.token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), self.token.encode()):
                raise RequestError(401, "Send the server's token, as Authorization: Bearer TOKEN.")
        elif not is_loopback(request.url.hostname or ""):  # a web page can point its own name at this machine
            raise RequestError(403, "Without a token, this server answers only to localhost.")

    async def answer(self, request: Request, name: str, action: Action) -> Response:
        start, status, champion = time.perf_counter(), 500, self.champions.loaded.get(name)
        try:
            is_first_feedback = action == "feedback" and name in self.gateways.own_datasets
            if not (champion or is_first_feedback):
                if problem := self.champions.problems.get(name):
                    raise RequestError(503, f"{name} cannot be loaded: {problem}")
                raise RequestError(404, f"{name!r} has no calibrator here. {suggest(name, self.champions.loaded)}")
            results = await self._results(champion, name, action, await read_rows(request))
            status = 200
            warnings = {"warnings": found} if (found := self.warnings(name)) else {}
            return JSONResponse({"version": champion.version if champion else None, "rows": results, **warnings})
        except RequestError as error:
            status = error.status
            raise
        finally:
            label = name if champion else ""  # or any caller could make the metrics grow without end
            self.metrics.requests.labels(label, action, status).inc()
            self.metrics.seconds.labels(label, action).observe(time.perf_counter() - start)

    def observe(self, name: str, champion: Calibrator, results: pl.DataFrame) -> None:
        """Set the served rows' scores beside those of the fit."""
        with self._watching:
            if self._watches.get(name, (None,))[0] is not champion:
                self._watches[name] = champion, Watch(champion._fitted)
            self._watches[name][1].add(results)

    def findings(self, name: str) -> dict[str, str]:
        """Return, by score, how the last rows are unlike those that the champion was fitted on."""
        champion, watch = self._watches.get(name, (None, None))
        return watch.findings if watch and champion is self.champions.loaded.get(name) else {}

    def warnings(self, name: str) -> list[str]:
        return list(self.findings(name).values())

    async def _results(self, champion: Champion | None, name: str, action: Action, rows: Rows) -> Rows:
        if action != "predict" and isinstance(champion, Cascade):
            raise RequestError(404, f"{name} is a cascade, which has only predict.")
        if action == "feedback" and name not in self.journals:
            raise RequestError(
                404, f"{name} takes no feedback. Set log_served for its dataset, and restart the server."
            )
        work = partial(self._take_feedback if action == "feedback" else self._score, champion, name, action)
        try:
            return await self.batchers[name].submit((champion, action), work, rows) if rows else []
        except CalibrantError as error:
            raise RequestError.of(error, rows) from error
        except OverloadedError:
            raise RequestError(503, "Too many rows are waiting. Try again in a moment.") from None
        except OSError as error:
            raise RequestError(503, f"The rows cannot be logged: {error.strerror or error}.") from error

    def _take_feedback(self, champion: Any, name: str, _action: str, rows: Rows) -> Rows:
        inputs = champion._fitted.inputs if champion else self.gateways.by_name[name].first_inputs
        return self.journals[name].add_labels(rows, inputs)

    def _score(self, champion: Any, name: str, action: str, rows: Rows) -> Rows:
        if isinstance(champion, Calibrator):
            options = {"reasons": action == "explain", "hedged": action == "hedge"}
            frame = champion._scored(rows, None, **options)
            self.observe(name, champion, frame)
            frame = champion._shown(frame, **options)
        else:
            frame = champion.predict(rows)
        results: Rows = (frame if self.show_similar else frame.drop("similar", strict=False)).to_dicts()
        if isinstance(champion, Calibrator) and name in self.journals:
            ids = self.journals[name].log(rows, champion._fitted.inputs, champion._system)
            results = [{"id": row_id, **result} for row_id, result in zip(ids, results, strict=True)]
        for result in results:
            self.metrics.decisions.labels(name, result["decision"]).inc()
        return results


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
