"""Guard the GPU and each endpoint with one of Dagster's concurrency pools.

An asset can declare only one fixed pool, but which model a step calls depends on its partition. So a step claims its
slots as it starts. They show in Dagster's interface like any others, and their limits are set there.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import dagster as dg

from calibrant.config import Model
from calibrant.resources.liveness import fail_dead_runs
from calibrant.steps.experiments import Experiment
from calibrant.steps.step import TRAIN, Step
from calibrant.store.warehouse import Warehouse

GPU_POOL = "calibrant_gpu"
POLL_SECONDS = 1


def pools_of(step: Step, experiment: Experiment) -> list[str]:
    """Return the pools that the step needs. The GPU is always first, so that no two runs can wait for each other."""
    models = step.called_models(experiment)
    endpoints = [model for model in models if isinstance(model, Model) and model.engine == "openai"]
    calls_local_model = len(step.language_models(experiment)) > len(endpoints)
    # The encoder and the NLI model are small. They need to wait only if a language model may be filling the GPU.
    has_local_model = any(model.engine != "openai" for model in experiment.project.settings.models.values())
    needs_gpu = step.job == TRAIN or calls_local_model or (has_local_model and len(models) > len(endpoints))
    return [GPU_POOL] * needs_gpu + sorted({_endpoint_pool(model) for model in endpoints})


def _endpoint_pool(model: Model) -> str:
    """Services limit the rate for each model, so each has a pool of its own."""
    return re.sub(r"\W+", "_", f"calibrant_{urlsplit(model.base_url or '').netloc}_{model.model}", flags=re.ASCII)


class Slots:
    """The slots that one run holds."""

    def __init__(self, instance: dg.DagsterInstance, run_id: str, warehouse: Warehouse) -> None:
        self._instance = instance
        self._storage = instance.event_log_storage
        self._run_id = run_id
        self._warehouse = warehouse
        self._claimed: set[str] = set()

    @contextmanager
    def holding(self, pools: list[str], log: Callable[[str], None]) -> Iterator[None]:
        """Wait for a slot in each pool. That of the GPU is kept until `close`, since the model stays loaded."""
        try:
            for pool in pools:
                if pool not in self._claimed and self._storage.supports_global_concurrency_limits:
                    self._claim(pool, log)
            yield
        finally:
            self._free(self._claimed - {GPU_POOL})

    def close(self) -> None:
        self._free(set(self._claimed))

    def _claim(self, pool: str, log: Callable[[str], None]) -> None:
        with self._warehouse.lock("_pools"):
            if pool not in self._storage.get_concurrency_keys():
                self._storage.set_concurrency_slots(pool, 1)
        self._claimed.add(pool)  # a claim that is still waiting must be withdrawn too
        if self._try(pool):
            return
        log(f"Waiting for another run to leave the pool {pool}.")
        while not self._try(pool):
            fail_dead_runs(self._warehouse.root, self._instance)
            time.sleep(POLL_SECONDS)

    def _try(self, pool: str) -> bool:
        return bool(self._storage.claim_concurrency_slot(pool, self._run_id, step_key=pool).is_claimed)

    def _free(self, pools: set[str]) -> None:
        for pool in pools:
            self._storage.free_concurrency_slot_for_step(self._run_id, step_key=pool)
        self._claimed -= pools
