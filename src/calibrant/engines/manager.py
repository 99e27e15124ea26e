"""The engines that are running. One local language model is loaded at a time, since it may fill every GPU."""

import tempfile
from collections.abc import Generator, Sequence
from functools import cache, partial
from math import ceil
from pathlib import Path
from typing import Any

from calibrant.config import Model, Ray
from calibrant.engines.local import batch_size, in_batching_order
from calibrant.engines.protocol import Batch, Engine, Request
from calibrant.engines.ray_pool import RayPool
from calibrant.engines.ray_worker import Service


class EngineManager:
    def __init__(self, ray: Ray) -> None:
        self._ray = ray
        self._servers: list[tuple[Model, Engine]] = []
        self._local: tuple[tuple[Model, Path | None], Engine] | None = None
        self._pool: RayPool | None = None

    def engine(self, model: Model, adapter: Path | None = None) -> Engine:
        """`adapter` is the folder of a LoRA adapter, for a local engine."""
        if model.engine == "openai":
            return self._server(model)
        if not self._local or self._local[0] != (model, adapter):
            self.release()
            self._local = (model, adapter), self._load(model, adapter)
        return self._local[1]

    def pool(self) -> RayPool | None:
        """Where embedding and NLI run: in the language model's workers, else on the cluster, else in this process."""
        if not self._pool and self._ray.address:
            self._pool = RayPool(self._ray, self._ray.workers, gpus_each=1)
        return self._pool

    def release(self) -> None:
        """Free the memory that local models hold."""
        running = [self._local and self._local[1], self._pool]
        self._local = self._pool = None
        for each in filter(None, running):
            each.close()

    def close(self) -> None:
        self.release()
        while self._servers:
            self._servers.pop()[1].close()

    def _server(self, model: Model) -> Engine:
        from calibrant.engines.openai_engine import OpenAIEngine  # each engine takes seconds to import

        if not (found := next((engine for each, engine in self._servers if each == model), None)):
            self._servers.append((model, found := OpenAIEngine(model)))
        return found

    def _load(self, model: Model, adapter: Path | None) -> Engine:
        if model.engine == "transformers" and model.workers == 1 and not self._ray.address:
            from calibrant.engines.transformers_engine import TransformersEngine

            return TransformersEngine(model, adapter)
        self._pool = RayPool(self._ray, model.workers, model.tensor_parallel_size)
        return PooledEngine(self._pool, model, adapter)


class PooledEngine:
    """A local model, with a copy in each of a pool's workers."""

    def __init__(self, pool: RayPool, model: Model, adapter: Path | None) -> None:
        self._pool, self._model = pool, model
        # The adapter travels with the work, since the workers may have no sight of this disk.
        files = {path.name: path.read_bytes() for path in adapter.glob("adapter_*")} if adapter else {}
        self._build = partial(_load_in_worker, model, files)

    def generate(self, requests: Sequence[Request]) -> Generator[Batch]:
        capacity = min(batch_size(self._model), ceil(len(requests) / self._model.workers))
        return self._pool.run(self._model.model, self._build, in_batching_order(requests, self._model), capacity)

    def close(self) -> None:
        """The model goes with the pool."""


def _load_in_worker(model: Model, adapter_files: dict[str, bytes]) -> Service[Request, Any]:
    adapter = Path(_scratch().name) if adapter_files else None
    for name, content in adapter_files.items():
        (Path(_scratch().name) / name).write_bytes(content)
    if model.engine == "vllm":
        from calibrant.engines.vllm_engine import VllmEngine

        return VllmEngine(model, adapter)
    from calibrant.engines.transformers_engine import TransformersEngine

    return TransformersEngine(model, adapter)


@cache  # it must last as long as the worker, since vLLM reads an adapter when it is first used
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="calibrant-adapter-")
