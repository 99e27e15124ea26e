"""The way in to a model: cached replies first, and the engine only for the rest."""

import json
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from calibrant.engines.protocol import FAILURES, Cache, Engine, Reply, Request
from calibrant.errors import CalibrantError
from calibrant.hashing import digest, digest_file
from calibrant.progress import progress_bar
from calibrant.settings import Model

# Fewer calls than this say too little about the share that will fail.
CALLS_BEFORE_GIVING_UP = 50


def start_engine(model: Model, adapter: Path | None = None) -> Engine:
    """`adapter` is the folder of a LoRA adapter, for a local engine."""
    # Each import takes seconds, so only the engine in use is imported.
    if model.engine == "openai":
        from calibrant.engines.openai_engine import OpenAIEngine

        return OpenAIEngine(model)
    if model.engine == "transformers" and model.workers == 1:
        return _load_local(model, adapter)
    if model.engine == "vllm" and not find_spec("vllm"):
        raise CalibrantError("vLLM is not installed. Install Calibrant with its vllm extra, or change engine.")
    from calibrant.engines.ray_pool import RayPool

    return RayPool(partial(_load_local, adapter=adapter), model)


def _load_local(model: Model, adapter: Path | None) -> Engine:
    if model.engine == "vllm":
        from calibrant.engines.vllm_engine import VllmEngine

        return VllmEngine(model, adapter)
    from calibrant.engines.transformers_engine import TransformersEngine

    return TransformersEngine(model, adapter)


class Client:
    """Asks one model, and never pays for a reply twice. The engine starts at the first miss."""

    def __init__(self, model: Model, cache: Cache, max_failed_share: float, adapter: Path | None = None) -> None:
        self._model = model
        self._adapter = adapter
        self._cache = cache
        self._space = f"replies/{digest(model.identity())}"
        if adapter:
            self._space += f"/{digest([digest_file(path) for path in sorted(adapter.glob('adapter_*'))])}"
        self._max_failed_share = max_failed_share
        self._engine: Engine | None = None

    def ask(self, requests: Iterable[Request], description: str) -> list[Reply]:
        """A reply for each request, in their order."""
        sent = [self._adapt(request) for request in requests]
        replies = self._cached(sent)
        missing: dict[bool, list[Request]] = {}
        for request in dict.fromkeys(sent):
            if request not in replies:
                missing.setdefault(request.hidden and self._model.engine == "vllm", []).append(request)
        if False in missing:
            self._engine = self._engine or start_engine(self._model, self._adapter)
            self._fetch(self._engine, missing[False], replies, description)
        if True in missing:
            # vLLM shows no hidden states while it generates, so it makes way for transformers.
            self.close()
            with closing(start_engine(self._model.in_transformers())) as engine:
                self._fetch(engine, missing[True], replies, description)
        return [replies[request] for request in sent]

    def peek(self, requests: Iterable[Request]) -> tuple[list[Reply | None], list[Request]]:
        """Each request's cached reply, and the distinct requests that `ask` would send to the model."""
        sent = [self._adapt(request) for request in requests]
        cached = self._cached(sent)
        return [*map(cached.get, sent)], [request for request in dict.fromkeys(sent) if request not in cached]

    def close(self) -> None:
        if self._engine:
            self._engine.close()
            self._engine = None

    def _adapt(self, request: Request) -> Request:
        if self._model.thinking_tokens:
            request = replace(request, max_tokens=request.max_tokens + self._model.thinking_tokens)
        if not self._model.logprobs:
            request = replace(request, logprobs=False)
        if not (self._model.logprobs and self._model.top_logprobs):
            request = replace(request, alternatives=False)
        return request if self._model.structured_output else replace(request, schema=None, pattern=None)

    def _cached(self, requests: Iterable[Request]) -> dict[Request, Reply]:
        by_key = {request.key: request for request in requests}
        stored = self._cache.get(self._space, by_key)
        return {by_key[key]: Reply(**json.loads(value)) for key, value in stored.items()}

    def _fetch(self, engine: Engine, missing: list[Request], replies: dict[Request, Reply], description: str) -> None:
        total = len(replies) + len(missing)
        failures: list[Reply] = []
        with progress_bar(description, len(missing), "calls") as bar, closing(engine.generate(missing)) as batches:
            for batch in batches:
                # Failures stay out of the cache, so that a later run can try them again.
                paid = {request.key: reply for request, reply in batch if reply.status not in FAILURES}
                self._cache.put(self._space, {key: json.dumps(vars(r)).encode() for key, r in paid.items()})
                replies.update(batch)
                failures += [reply for _, reply in batch if reply.status in FAILURES]
                bar.update(len(batch))
                # Local engines report all overlong prompts first, so those count against the whole job.
                if len(replies) >= CALLS_BEFORE_GIVING_UP and failures and failures[-1].status == "failed":
                    self._check(failures, len(replies))
                self._check(failures, total)

    def _check(self, failures: list[Reply], calls: int) -> None:
        if len(failures) > self._max_failed_share * calls:
            raise CalibrantError(
                f"{len(failures)} of {calls} calls to {self._model.model} failed, the last with: "
                f"{failures[-1].reason}\nFinished replies are kept. Mend the cause, or raise "
                f"max_failed_share from {self._max_failed_share}, and run again."
            )
