"""The Ray actor that hosts models, and the CPUs and GPUs that it requests."""

import os
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any, Protocol, TypeVar

from calibrant.config import Ray
from calibrant.engines.ray_session import PRIVATE_VLLM
from calibrant.errors import CalibrantError, first_line

Item = TypeVar("Item")
Result = TypeVar("Result")


class Service(Protocol[Item, Result]):
    """A model that is loaded in a worker."""

    def exchange(self, items: Sequence[Item]) -> list[tuple[Item, Result]]:
        """Accept new items, and return some finished ones with their results. These may be from earlier calls.

        A worker thus takes new requests while others are still running, which keeps vLLM's batch full.
        """

    def close(self) -> None: ...


class Worker:
    """A Ray actor that holds services by name, and passes work to them."""

    def __init__(self) -> None:
        os.environ.update(PRIVATE_VLLM)  # a cluster's nodes do not have our environment
        self._services: dict[str, Service[Any, Any]] = {}
        self._numbers: dict[Any, int] = {}  # of the unfinished items

    def check_version(self, driver_version: str) -> None:
        """Raise if this node has another version of Calibrant. As the first call, it also shows that the actor runs."""
        node_version = version("calibrant")
        if node_version != driver_version:
            raise CalibrantError(
                f"A Ray node has Calibrant {node_version}, and this machine has {driver_version}. "
                "Install the same version on all of them."
            )

    def load(self, name: str, build: Callable[[], Service[Any, Any]], credentials: Mapping[str, str]) -> None:
        """Build the service. An error here would recur in any other worker, so it stops the run."""
        os.environ.update(credentials)
        try:
            self._services[name] = build()
        except CalibrantError:
            raise
        except Exception as error:
            raise CalibrantError(f"Cannot load {name}: {type(error).__name__}: {first_line(error)}") from error

    def exchange(self, name: str, numbered: Sequence[tuple[int, Any]]) -> tuple[tuple[int, Any], ...]:
        """Take items with their numbers, and return results by number, so that no item need travel back.

        Both are tuples, which Ray serialises in one piece. It goes through a list element by element.
        """
        self._numbers |= {item: number for number, item in numbered}
        finished = self._services[name].exchange([item for _, item in numbered])
        return tuple((self._numbers.pop(item), result) for item, result in finished)

    def close(self) -> None:
        for service in self._services.values():
            service.close()


def worker_resources(
    settings: Ray, workers: int, gpus_per_worker: int, nodes: Sequence[Mapping[str, float]]
) -> dict[str, float]:
    """Return the `num_gpus` and `num_cpus` that each worker requests, given the resources of each node."""
    total_gpus = int(sum(node.get("GPU", 0) for node in nodes))
    use_gpus = total_gpus > 0 if settings.gpus is None else settings.gpus
    if not use_gpus:
        return {"num_gpus": 0, "num_cpus": settings.cpus_per_worker or _cpus_per_worker(workers, nodes)}
    # A cluster may grow, but on this machine a request for more GPUs than there are would wait for ever.
    needed_gpus = gpus_per_worker * workers
    if settings.address in (None, "local") and needed_gpus > total_gpus:
        raise CalibrantError(
            f"{workers} workers need {needed_gpus} GPUs, and there are {total_gpus}. "
            "Lower workers or tensor_parallel_size."
        )
    return {"num_gpus": gpus_per_worker, "num_cpus": settings.cpus_per_worker or 1}


def _cpus_per_worker(workers: int, nodes: Sequence[Mapping[str, float]]) -> float:
    """Return the most CPUs that each worker can have so that all workers fit, each on a single node.

    Whole numbers are tried first, because Ray gives an actor one thread for each whole CPU.
    """
    node_cpus = [int(node.get("CPU", 0)) for node in nodes]
    whole_numbers = range(max(node_cpus), 0, -1)
    fractions = [0.5**halvings for halvings in range(1, 7)]  # 1/2 to 1/64
    for cpus in [*whole_numbers, *fractions]:
        if sum(available // cpus for available in node_cpus) >= workers:
            return cpus
    return 1
