"""Run steps without calling a model or writing anything, to learn what they would ask for.

A dry run counts the requests that the cache lacks. Pruning notes the cache entries that are looked up.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrant.config import Model
from calibrant.config.project import Project
from calibrant.engines.client import Client
from calibrant.engines.encoder import Encoder
from calibrant.engines.model_pool import ModelPool
from calibrant.engines.nli import RELATIONS, NliModel
from calibrant.engines.protocol import Reply, Request
from calibrant.engines.vectors import VectorModel
from calibrant.store.cache import SqliteCache

NOT_CACHED = Reply(status="failed", reason="not cached")


class RecordingCache(SqliteCache):
    """A read-only cache that remembers which entries were looked up."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.looked_up: set[tuple[str, str]] = set()

    def get(self, space: str, keys: Iterable[str]) -> dict[str, bytes]:
        wanted = list(keys)
        self.looked_up.update((space, key) for key in wanted)
        return super().get(space, wanted)

    def put(self, space: str, entries: Mapping[str, bytes], overwrite: bool = False) -> None:
        raise AssertionError("A rehearsal must not write to the cache.")


class RehearsalPool(ModelPool):
    """A model pool that gives cached results, and placeholders for the rest."""

    cache: RecordingCache

    def __init__(self, project: Project, placeholder: Callable[[Request], Reply] = lambda _: NOT_CACHED) -> None:
        super().__init__(project)
        self.cache = RecordingCache(self.cache.path)
        self.placeholder = placeholder
        self.unpaid: list[tuple[Model, list[Request]]] = []  # what a real run would have sent to each model

    def client(self, model: Model, adapter: Path | None = None) -> Client:
        return _CachedClient(self, model, adapter)

    def encoder(self, name: str) -> Encoder:
        return _CachedEncoder(name, self.cache)

    def nli_model(self) -> NliModel:
        settings = self.settings
        return _CachedNliModel(settings.nli, self.cache, None, settings.nli_precision, settings.nli_for_other_languages)


class _CachedClient(Client):
    def __init__(self, pool: RehearsalPool, model: Model, adapter: Path | None) -> None:
        super().__init__(model, adapter, pool.cache, pool.engine_manager, pool.budget_tracker, max_failed_share=1)
        self._pool = pool

    def ask(self, requests: Iterable[Request], description: str) -> Iterator[Reply]:
        requests = list(requests)
        cached, unpaid = self.peek(requests)
        self._pool.unpaid.append((self._model, unpaid))
        return (reply or self._pool.placeholder(request) for request, reply in zip(requests, cached, strict=True))


class _CachedVectors(VectorModel[Any]):
    def vectors(self, items: Sequence[Any], order: Callable[[Any], Any]) -> NDArray[np.float32]:
        cached = self.cached(items)
        # NLI has three outputs. For an encoder any width will do, as long as all vectors share it.
        width = len(next(iter(cached.values()))) // 4 if cached else len(RELATIONS)
        placeholder = np.full(width, 1 / width, "<f4").tobytes()
        return np.frombuffer(b"".join(cached.get(item, placeholder) for item in items), "<f4")


class _CachedEncoder(_CachedVectors, Encoder):
    pass


class _CachedNliModel(_CachedVectors, NliModel):
    pass


class PlaceholderReplies:
    """Makes up replies that cause as many follow-up calls as real ones could, so that a dry run can count those.

    Every question gets an answer, and each method that makes a prediction of its own predicts something else.
    """

    def __init__(self) -> None:
        self.answer = "?"
        self._schemas: dict[str, int] = {}

    def __call__(self, request: Request) -> Reply:
        if request.schema:
            choice = self._schemas.setdefault(request.schema, len(self._schemas) + 1)
            return Reply(json.dumps(_instance_of(json.loads(request.schema), choice, probability=1)))
        if request.is_usable:  # only requests for an answer have this
            return Reply(self.answer, logprobs=[])
        return NOT_CACHED


def _instance_of(schema: dict[str, Any], choice: int, probability: float) -> Any:
    """Return a value that fits a JSON Schema, and favours option number `choice` wherever there are options."""
    if "enum" in schema:
        return schema["enum"][choice % len(schema["enum"])]
    if schema.get("type") == "array":
        return [_instance_of(schema["items"], choice, probability)]
    if schema.get("type") == "object":
        properties = schema.get("properties", {})
        names = list(properties)
        is_by_label = names and all(value == properties[names[0]] for value in properties.values())
        return {
            name: _instance_of(value, choice, 0 if is_by_label and name != names[choice % len(names)] else probability)
            for name, value in properties.items()
        }
    return f"guess {choice}" if schema.get("type") == "string" else probability
