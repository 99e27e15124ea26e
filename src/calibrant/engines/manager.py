"""Start engines when they are first needed, and shut them down."""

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
    """Owns the running engines. Only one local language model is loaded at a time, since it may fill every GPU."""

    def __init__(self, ray: Ray) -> None:
        self._ray = ray
        self._hosted_engines: list[tuple[Model, Engine]] = []
        self._local_engine: Engine | None = None
        self._local_model: tuple[Model, Path | None] | None = None  # the model and adapter in `_local_engine`
        self._pool: RayPool | None = None

    def engine(self, model: Model, adapter: Path | None = None) -> Engine:
        """Return the model's engine, and start it if need be. `adapter` is a LoRA folder, for a local engine."""
        if model.engine == "openai":
            return self._hosted_engine(model)
        if self._local_engine is None or self._local_model != (model, adapter):
            self.release()
            self._local_engine = self._load(model, adapter)
            self._local_model = (model, adapter)
        return self._local_engine

    def pool(self) -> RayPool | None:
        """Return the Ray workers on which to run embedding and NLI, or None to run them in this process.

        The language model's workers are reused if it has any. Otherwise workers are started if a cluster is set.
        """
        if not self._pool and self._ray.address:
            self._pool = RayPool(self._ray, self._ray.workers, gpus_per_worker=1)
        return self._pool

    def release(self) -> None:
        """Free the memory that local models hold."""
        engine, pool = self._local_engine, self._pool
        self._local_engine = None
        self._local_model = None
        self._pool = None
        if engine:
            engine.close()
        if pool:
            pool.close()

    def close(self) -> None:
        """Shut down every engine, local and hosted."""
        self.release()
        while self._hosted_engines:
            _, engine = self._hosted_engines.pop()
            engine.close()

    def _hosted_engine(self, model: Model) -> Engine:
        from calibrant.engines.openai_engine import OpenAIEngine  # each engine takes seconds to import

        for known_model, engine in self._hosted_engines:
            if known_model == model:
                return engine
        engine = OpenAIEngine(model)
        self._hosted_engines.append((model, engine))
        return engine

    def _load(self, model: Model, adapter: Path | None) -> Engine:
        """Load a local model: in this process if one transformers worker is enough, and otherwise in Ray workers."""
        if model.engine == "transformers" and model.workers == 1 and not self._ray.address:
            from calibrant.engines.transformers_engine import TransformersEngine

            return TransformersEngine(model, adapter)
        self._pool = RayPool(self._ray, model.workers, model.tensor_parallel_size)
        return PooledEngine(self._pool, model, adapter)


class PooledEngine:
    """An engine that spreads requests over Ray workers, each of which holds a copy of a local model."""

    def __init__(self, pool: RayPool, model: Model, adapter: Path | None) -> None:
        self._pool = pool
        self._model = model
        # The adapter's files are sent to the workers, since they may not share this machine's disk.
        files = {path.name: path.read_bytes() for path in adapter.glob("adapter_*")} if adapter else {}
        self._build = partial(_load_in_worker, model, files)

    def generate(self, requests: Sequence[Request]) -> Generator[Batch]:
        capacity = min(batch_size(self._model), ceil(len(requests) / self._model.workers))
        return self._pool.run(self._model.model, self._build, in_batching_order(requests, self._model), capacity)

    def close(self) -> None:
        """Do nothing: the model is freed when the manager closes the pool."""


def _load_in_worker(model: Model, adapter_files: dict[str, bytes]) -> Service[Request, Any]:
    """Build the model's engine inside a Ray worker."""
    adapter = None
    if adapter_files:
        adapter = Path(_adapter_directory().name)
        for name, content in adapter_files.items():
            (adapter / name).write_bytes(content)
    if model.engine == "vllm":
        from calibrant.engines.vllm_engine import VllmEngine

        return VllmEngine(model, adapter)
    from calibrant.engines.transformers_engine import TransformersEngine

    return TransformersEngine(model, adapter)


@cache  # it must last as long as the worker, since vLLM reads an adapter when it is first used
def _adapter_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="calibrant-adapter-")
