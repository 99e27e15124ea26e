"""A pool of Ray actors that take work as they become free. If one dies, it is replaced and its work is redone."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import count
from typing import Any

from calibrant.config import Ray
from calibrant.engines.protocol import MAX_REASON_CHARS
from calibrant.engines.ray_session import hub_credentials, live_nodes, ray_session
from calibrant.engines.ray_worker import Item, Result, Service, Worker, worker_resources
from calibrant.errors import CalibrantError

logger = logging.getLogger(__name__)

MAX_CRASHES = 3  # on the same batch, or while loading a model in the same slot of the pool
MAX_FAILED_STARTS = 10  # higher, because Ray may keep choosing a dead node until it notices


@dataclass
class WorkerState:
    """The driver's record of one worker. A worker has at most one call in flight."""

    actor: Any
    call: Any  # the `ObjectRef` of the call in flight, or None if the worker is idle
    has_started: bool = False  # whether Ray has found a node for it and it has answered
    loading: str | None = None  # the service that it is loading
    services: set[str] = field(default_factory=set)  # the services that it has loaded
    unfinished: dict[int, Any] = field(default_factory=dict)  # the items sent and not yet returned, by number


class RayPool:
    """A fixed number of workers, in a Ray session that lasts until `close`."""

    def __init__(self, settings: Ray, workers: int, gpus_per_worker: int) -> None:
        self._settings = settings
        self._numbers = count()
        with ExitStack() as cleanup:
            self._ray = cleanup.enter_context(ray_session(settings.address))
            self._resources = worker_resources(settings, workers, gpus_per_worker, live_nodes(self._ray))
            self._actor_class = self._ray.remote(Worker).options(**self._resources)
            self._workers = [self._start_worker() for _ in range(workers)]
            self._cleanup = cleanup.pop_all()

    def run(
        self, name: str, build: Callable[[], Service[Item, Result]], groups: Iterable[Sequence[Item]], capacity: int
    ) -> Generator[list[tuple[Item, Result]]]:
        """Process the items on the workers, and yield each of them once with its result.

        `build` creates the service called `name`, once in each worker that is needed. A worker holds about `capacity`
        items at a time, and a group is never split between workers. The items must be distinct.
        """
        pending = deque(groups)
        n_remaining = sum(map(len, pending))
        crashes: Counter[Hashable] = Counter()
        try:
            self._dispatch(name, build, pending, n_remaining, capacity)
            while n_remaining:
                index = self._wait_for_worker(name)
                results = self._collect(index, name, pending, crashes)
                n_remaining -= len(results)
                # Dispatch before yielding, so that no worker is idle while the caller handles the results.
                self._dispatch(name, build, pending, n_remaining, capacity)
                if results:
                    yield results
        finally:
            for index, worker in enumerate(self._workers):
                if worker.unfinished:  # the run was interrupted, and its results must not turn up in the next run
                    self._replace_worker(index)

    def close(self) -> None:
        """Stop the workers and end the Ray session."""
        with self._cleanup:
            # Idle workers are asked to close first, because vLLM has processes of its own to stop.
            with suppress(self._ray.exceptions.RayError):
                self._ray.get([worker.actor.close.remote() for worker in self._workers if not worker.call], timeout=30)
            for worker in self._workers:
                self._ray.kill(worker.actor)

    def _dispatch(self, name: str, build: Any, pending: deque[Any], n_remaining: int, capacity: int) -> None:
        """Send items to each idle worker that has the service, and load it in more workers if the work needs them."""
        for worker in self._workers:
            if worker.call:
                continue
            if name in worker.services:
                items: list[Any] = []
                while pending and len(worker.unfinished) + len(items) < capacity:
                    items += pending.popleft()
                numbered = tuple((next(self._numbers), item) for item in items)
                worker.unfinished.update(numbered)
                if worker.unfinished:
                    worker.call = worker.actor.exchange.remote(name, numbered)
            elif n_remaining > capacity * self._count_workers_with(name):
                worker.call = worker.actor.load.remote(name, build, hub_credentials())
                worker.loading = name

    def _count_workers_with(self, name: str) -> int:
        """Return how many workers have the service or are loading it."""
        return sum(name in worker.services or worker.loading == name for worker in self._workers)

    def _wait_for_worker(self, name: str) -> int:
        """Wait until some worker's call ends, and return that worker's index."""
        indices = {worker.call: index for index, worker in enumerate(self._workers) if worker.call}
        # Only the wait for a first worker is limited. Once one runs, the work will get done.
        timeout = None if any(worker.has_started for worker in self._workers) else self._settings.wait
        ready, _ = self._ray.wait(list(indices), timeout=timeout)
        if not ready:
            raise CalibrantError(
                f"For {timeout:g} seconds the cluster had no room for a worker for {name}, which needs "
                f"{self._resources['num_gpus']} GPUs and {self._resources['num_cpus']} CPUs on one node.\n"
                "Finished work is kept. Free some, or change tensor_parallel_size, ray.cpus_per_worker or ray.wait."
            )
        return indices[ready[0]]

    def _collect(self, index: int, name: str, pending: deque[Any], crashes: Counter[Hashable]) -> list[Any]:
        """Return the results of a worker's finished call. If the worker crashed, replace it and requeue its items."""
        worker = self._workers[index]
        try:
            results = self._ray.get(worker.call) or ()
        except self._ray.exceptions.RayError as error:
            self._replace_worker(index)
            cause = getattr(error, "cause", None)
            if isinstance(cause, CalibrantError):
                raise cause from None
            reason = _last_line(cause if isinstance(cause, Exception) else error)
            # A crash counts against the batch, known by its first item, or against the slot if there was no batch.
            suspect = next(iter(worker.unfinished.values())) if worker.unfinished else index
            crashes[suspect] += 1
            if crashes[suspect] >= (MAX_CRASHES if worker.has_started else MAX_FAILED_STARTS):
                raise CalibrantError(
                    f"{crashes[suspect]} workers for {name} died in turn, the last with: {reason}\n"
                    "Finished work is kept. If memory ran out, lower workers or batch_size."
                ) from error
            logger.warning(f"A worker for {name} was lost, and is being replaced: {reason}")
            if worker.unfinished:
                pending.appendleft(list(worker.unfinished.values()))
            return []
        if worker.loading:
            worker.services.add(worker.loading)
        worker.call = None
        worker.loading = None
        worker.has_started = True
        return [(worker.unfinished.pop(number), result) for number, result in results]

    def _start_worker(self) -> WorkerState:
        actor = self._actor_class.remote()
        return WorkerState(actor, call=actor.check_version.remote(version("calibrant")))

    def _replace_worker(self, index: int) -> None:
        self._ray.kill(self._workers[index].actor)
        self._workers[index] = self._start_worker()


def _last_line(error: Exception) -> str:
    """Return the last line of an error's message, which is where Ray puts the cause."""
    message = str(error).strip() or type(error).__name__
    return message.splitlines()[-1].strip()[:MAX_REASON_CHARS]
