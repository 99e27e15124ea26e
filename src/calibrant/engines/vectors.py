"""Vectors that a model gives for texts, each paid for once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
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
    """It loads at the first item that the cache lacks: in the fleet's workers if it has any, or else here."""

    name: str
    cache: Cache | None = None
    engine_manager: EngineManager | None = None

    KIND: ClassVar[str]
    TITLE: ClassVar[str]
    UNIT: ClassVar[str]
    PER_COMMIT: ClassVar[int]

    def compute(self, items: Sequence[Item]) -> NDArray[Any]:
        raise NotImplementedError

    def vectors(self, items: Sequence[Item], order: Callable[[Item], Any]) -> NDArray[np.float32]:
        """The items' vectors, end to end. Those that are missing are computed in this order."""
        space, keys = f"{self.KIND}/{digest(self.name)}", {item: digest(item) for item in dict.fromkeys(items)}
        stored = self.cache.get(space, keys.values()) if self.cache else {}
        if missing := sorted((item for item, key in keys.items() if key not in stored), key=order):
            with progress_bar(self.TITLE, len(missing), self.UNIT) as bar:
                for batch in self._computed(missing):
                    fresh = {keys[item]: vector for item, vector in batch}
                    if self.cache:
                        self.cache.put(space, fresh)
                    stored |= fresh
                    bar.update(len(batch))
        return np.frombuffer(b"".join(stored[keys[item]] for item in items), "<f4")

    def exchange(self, items: Sequence[Item]) -> list[tuple[Item, bytes]]:
        return [(item, vector.tobytes()) for item, vector in zip(items, self.compute(items).astype("<f4"), strict=True)]

    def close(self) -> None:
        """Its model is kept for the life of the process."""

    def _computed(self, items: list[Item]) -> Iterable[list[tuple[Item, bytes]]]:
        batches = [items[start : start + self.PER_COMMIT] for start in range(0, len(items), self.PER_COMMIT)]
        if pool := self.engine_manager and self.engine_manager.pool():
            return pool.run(self.name, partial(type(self), self.name), batches, self.PER_COMMIT)
        return map(self.exchange, batches)
