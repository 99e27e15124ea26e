"""Ray actors that take work as they free up. One that dies is replaced, and its work is done again."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from calibrant.config import Ray
from calibrant.engines.ray_session import live_nodes, ray_session
from calibrant.engines.ray_worker import Item, Result, Service, Worker, share
from calibrant.errors import CalibrantError

logger = logging.getLogger(__name__)

DEATHS_BEFORE_GIVING_UP = 3  # over one batch, or while loading in one place
FAILED_STARTS = 10  # Ray may go on choosing a node that has died, until it notices


@dataclass
class Seat:
    """A worker as the driver sees it. It has at most one call under way."""

    actor: Any
    call: Any
    placed: bool = False
    loading: str | None = None
    services: set[str] = field(default_factory=set)
    held: dict[Any, None] = field(default_factory=dict)  # the items that it owes, in their order


class RayPool:
    def __init__(self, settings: Ray, workers: int, gpus_each: int) -> None:
        self._settings = settings
        with ExitStack() as cleanup:
            self._ray = cleanup.enter_context(ray_session(settings.address))
            self._share = share(settings, workers, gpus_each, live_nodes(self._ray))
            self._actor = self._ray.remote(Worker).options(**self._share)
            self._seats = [self._new_seat() for _ in range(workers)]
            self._cleanup = cleanup.pop_all()

    def run(
        self, name: str, build: Callable[[], Service[Item, Result]], groups: Iterable[Sequence[Item]], capacity: int
    ) -> Generator[list[tuple[Item, Result]]]:
        """Yield each item once, with its result. A worker holds about `capacity` items, and a group stays whole.

        The items must be distinct. `build` makes the service `name`, once in each worker that is needed.
        """
        waiting, deaths = deque(groups), Counter[Hashable]()
        owed = sum(map(len, waiting))
        try:
            self._hand_out(name, build, waiting, owed, capacity)
            while owed:
                results = self._collect(self._next_ready(name), name, waiting, deaths)
                owed -= len(results)
                self._hand_out(name, build, waiting, owed, capacity)  # first, so that no worker waits for the caller
                if results:
                    yield results
        finally:
            for place, seat in enumerate(self._seats):
                if seat.held:  # the run was broken off, and its results must not turn up in the next
                    self._replace(place)

    def close(self) -> None:
        with self._cleanup:
            # vLLM has processes of its own to stop. A worker that is dead or busy is killed all the same.
            with suppress(self._ray.exceptions.RayError):
                self._ray.get([seat.actor.close.remote() for seat in self._seats if not seat.call], timeout=30)
            for seat in self._seats:
                self._ray.kill(seat.actor)

    def _hand_out(self, name: str, build: Any, waiting: deque[Any], owed: int, capacity: int) -> None:
        for seat in self._seats:
            if seat.call:
                continue
            if name in seat.services:
                items: list[Any] = []
                while waiting and len(seat.held) + len(items) < capacity:
                    items += waiting.popleft()
                seat.held |= dict.fromkeys(items)
                seat.call = seat.actor.exchange.remote(name, items) if seat.held else None
            elif owed > capacity * sum(name in each.services or each.loading == name for each in self._seats):
                seat.call, seat.loading = seat.actor.load.remote(name, build), name

    def _next_ready(self, name: str) -> int:
        """The place of a worker whose call has ended."""
        calls = {seat.call: place for place, seat in enumerate(self._seats) if seat.call}
        patience = None if any(seat.placed for seat in self._seats) else self._settings.wait
        if not (ready := self._ray.wait(list(calls), timeout=patience)[0]):
            raise CalibrantError(
                f"For {patience:g} seconds the cluster had no room for a worker for {name}, which needs "
                f"{self._share['num_gpus']} GPUs and {self._share['num_cpus']} CPUs on one node.\n"
                "Finished work is kept. Free some, or change tensor_parallel_size, ray.cpus_per_worker or ray.wait."
            )
        return calls[ready[0]]

    def _collect(self, place: int, name: str, waiting: deque[Any], deaths: Counter[Hashable]) -> list[Any]:
        seat = self._seats[place]
        try:
            results: list[Any] = self._ray.get(seat.call) or []
        except self._ray.exceptions.RayError as error:
            self._replace(place)
            if isinstance(cause := getattr(error, "cause", None), CalibrantError):
                raise cause from None
            why = _last_words(cause if isinstance(cause, Exception) else error)
            deaths[culprit := next(iter(seat.held), place)] += 1
            if deaths[culprit] >= (DEATHS_BEFORE_GIVING_UP if seat.placed else FAILED_STARTS):
                raise CalibrantError(
                    f"{deaths[culprit]} workers for {name} died in turn, the last with: {why}\n"
                    "Finished work is kept. If memory ran out, lower workers or batch_size."
                ) from error
            logger.warning(f"A worker for {name} was lost, and is being replaced: {why}")
            if seat.held:
                waiting.appendleft(list(seat.held))
            return []
        if seat.loading:
            seat.services.add(seat.loading)
        seat.call, seat.loading, seat.placed = None, None, True
        for item, _ in results:
            del seat.held[item]
        return results

    def _new_seat(self) -> Seat:
        actor = self._actor.remote()
        return Seat(actor, actor.greet.remote(version("calibrant")))

    def _replace(self, place: int) -> None:
        self._ray.kill(self._seats[place].actor)
        self._seats[place] = self._new_seat()


def _last_words(error: Exception) -> str:
    """Ray's messages end with the cause."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1].strip()[:300]
