"""Score the requests that arrive together as one batch, since a row in a batch costs a fraction of one alone."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

Rows = list[dict[str, Any]]
Results = list[Any]  # one for each row
Work = Callable[[Rows], Results]
MAX_BATCH_ROWS = 256
MAX_WAITING_ROWS = 10_000
# After a batch, the clients that it answered need about this long to send their next requests.
REGATHER_SECONDS = 0.002


class OverloadedError(Exception):
    """More rows are waiting than the limit."""


@dataclass
class _Request:
    kind: Hashable
    work: Work
    rows: Rows
    future: asyncio.Future[Results]


class Batcher:
    """Runs one batch at a time in a thread. Nothing waits for a batch to fill: it holds whatever came meanwhile."""

    def __init__(self) -> None:
        self._waiting: list[_Request] = []
        self._thread = ThreadPoolExecutor(1)
        self._task: asyncio.Task[None] | None = None

    async def submit(self, kind: Hashable, work: Work, rows: Rows) -> Results:
        """Return the rows' results. Requests of the same `kind` must have the same `work`, and may share a batch."""
        if sum(len(request.rows) for request in self._waiting) + len(rows) > MAX_WAITING_ROWS:
            raise OverloadedError
        request = _Request(kind, work, rows, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return await request.future

    async def _drain(self) -> None:
        while waiting := [request for request in self._waiting if not request.future.done()]:
            self._waiting = waiting  # no work is done for those who have given up
            batch = self._next_batch()
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, _run, batch)
            for request, outcome in zip(batch, outcomes, strict=True):
                if request.future.done():  # its client has gone
                    continue
                if isinstance(outcome, Exception):
                    request.future.set_exception(outcome)
                else:
                    request.future.set_result(outcome)
            if len(batch) + len(self._waiting) > 1:
                await self._regather()
        self._waiting = []

    async def _regather(self) -> None:
        """Wait while requests keep coming in, or the clients would settle into two half-sized batches."""
        count = -1
        while count < len(self._waiting) < MAX_BATCH_ROWS:
            count = len(self._waiting)
            await asyncio.sleep(REGATHER_SECONDS)

    def _next_batch(self) -> list[_Request]:
        batch, others, count = self._waiting[:1], [], len(self._waiting[0].rows)
        for request in self._waiting[1:]:
            if request.kind == batch[0].kind and count + len(request.rows) <= MAX_BATCH_ROWS:
                batch.append(request)
                count += len(request.rows)
            else:
                others.append(request)
        self._waiting = others
        return batch


def _run(batch: list[_Request]) -> list[Results | Exception]:
    """Return each request's results or error. A batch that fails is halved, so one client's mistake fails no other."""
    try:
        results = iter(batch[0].work([row for request in batch for row in request.rows]))
    except Exception as error:
        half = len(batch) // 2
        return [*_run(batch[:half]), *_run(batch[half:])] if half else [error]
    return [[next(results) for _ in request.rows] for request in batch]
