"""What runs in a Ray actor, and what it asks of the cluster."""

import os
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any, Protocol, TypeVar

from calibrant.config import Ray
from calibrant.engines.ray_session import PRIVATE_VLLM
from calibrant.errors import CalibrantError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Service(Protocol[Item, Result]):
    """A model in a worker."""

    def exchange(self, items: Sequence[Item]) -> list[tuple[Item, Result]]:
        """Take on these items, and return some that are finished, of these or of earlier ones."""

    def close(self) -> None: ...


class Worker:
    def __init__(self) -> None:
        os.environ.update(PRIVATE_VLLM)  # a cluster's nodes do not have our environment
        self._services: dict[str, Service[Any, Any]] = {}

    def greet(self, release: str) -> None:
        """Returns once the actor has a place."""
        if (found := version("calibrant")) != release:
            raise CalibrantError(f"A node has Calibrant {found}, and this is {release}. Install the same on all.")

    def load(self, name: str, build: Callable[[], Service[Any, Any]]) -> None:
        self._services[name] = build()

    def exchange(self, name: str, items: Sequence[Any]) -> list[tuple[Any, Any]]:
        return self._services[name].exchange(items)

    def close(self) -> None:
        for service in self._services.values():
            service.close()


def share(settings: Ray, workers: int, gpus_each: int, nodes: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """One worker's part of the nodes' resources."""
    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    if not (gpus if settings.gpus is None else settings.gpus):
        return {"num_gpus": 0, "num_cpus": settings.cpus_per_worker or _even_share(workers, nodes)}
    # A cluster may grow, but on this machine asking for more than there is would wait for ever.
    if settings.address in (None, "local") and gpus_each * workers > gpus:
        raise CalibrantError(
            f"{workers} workers need {gpus_each * workers} GPUs, and there are {gpus}. "
            "Lower workers or tensor_parallel_size."
        )
    return {"num_gpus": gpus_each, "num_cpus": settings.cpus_per_worker or 1}


def _even_share(workers: int, nodes: Sequence[Mapping[str, float]]) -> float:
    """The most with which all workers fit, each on one node. Ray gives an actor as many threads as whole CPUs."""
    cpus = [int(node.get("CPU", 0)) for node in nodes]
    shares = [*range(max(cpus), 0, -1), *(0.5**halvings for halvings in range(1, 7))]
    return next((each for each in shares if sum(count // each for count in cpus) >= workers), 1)
