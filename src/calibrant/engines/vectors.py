"""The base of the encoder and the NLI model: a model that turns items into vectors, each computed once and cached."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Generic

import numpy as np
from numpy.typing import NDArray

from calibrant._internal.hashing import digest
from calibrant._internal.progress import progress_bar
from calibrant.engines.manager import EngineManager
from calibrant.engines.protocol import Cache
from calibrant.engines.ray_worker import Item


@dataclass(frozen=True)
class VectorModel(Generic[Item]):
    """A model that is loaded at the first item that the cache lacks: in Ray workers if there are any, or else here."""

    name: str
    cache: Cache | None = None
    engine_manager: EngineManager | None = None

    KIND: ClassVar[str]  # names its space in the cache
    TITLE: ClassVar[str]  # of its progress bar
    UNIT: ClassVar[str]
    PER_COMMIT: ClassVar[int]  # items to compute between writes to the cache

    def compute(self, items: Sequence[Item]) -> NDArray[Any]:
        raise NotImplementedError

    def vectors(self, items: Sequence[Item], order: Callable[[Item], Any]) -> NDArray[np.float32]:
        """Return the items' vectors, joined end to end. Those not in the cache are computed, sorted by `order`."""
        known = self.cached(items)
        missing = sorted((item for item in dict.fromkeys(items) if item not in known), key=order)
        if missing:
            # Only a service has no cache, and it has nobody to watch.
            with progress_bar(self.TITLE, len(missing), self.UNIT, is_shown=bool(self.cache)) as bar:
                for batch in self._compute_in_batches(missing):
                    if self.cache:
                        self.cache.put(self._space, {digest(item): vector for item, vector in batch})
                    known.update(batch)
                    bar.update(len(batch))
        return np.frombuffer(b"".join(known[item] for item in items), "<f4")

    def cached(self, items: Sequence[Item]) -> dict[Item, bytes]:
        """Return the vectors that the cache has for these items, as little-endian 32-bit floats."""
        if not self.cache:
            return {}
        by_key = {digest(item): item for item in dict.fromkeys(items)}
        return {by_key[key]: vector for key, vector in self.cache.get(self._space, by_key).items()}

    def exchange(self, items: Sequence[Item]) -> list[tuple[Item, bytes]]:
        """Compute a batch, and pair each item with its vector. This is how a Ray worker calls the model."""
        vectors = self.compute(items).astype("<f4")
        return [(item, vector.tobytes()) for item, vector in zip(items, vectors, strict=True)]

    def close(self) -> None:
        """Do nothing: the model is kept for the life of the process."""

    @property
    def _space(self) -> str:
        return f"{self.KIND}/{digest(self.name)}"

    def _compute_in_batches(self, items: list[Item]) -> Iterable[list[tuple[Item, bytes]]]:
        batches = [items[start : start + self.PER_COMMIT] for start in range(0, len(items), self.PER_COMMIT)]
        pool = self.engine_manager.pool() if self.engine_manager else None
        if pool:
            return pool.run(
                self.name, partial(copy, replace(self, cache=None, engine_manager=None)), batches, self.PER_COMMIT
            )
        return map(self.exchange, batches)
