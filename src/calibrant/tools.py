"""The models that a run uses. Each loads when first needed, and all share the project's cache."""

from pathlib import Path

from calibrant.engines.client import Client
from calibrant.engines.encoder import Encoder
from calibrant.engines.nli import Entailer
from calibrant.judging.judges import Bench
from calibrant.project import Project
from calibrant.settings import Judge, Model
from calibrant.store.cache import SqliteCache


class Tools:
    def __init__(self, project: Project) -> None:
        self.cache = SqliteCache(project.warehouse_path / "cache.sqlite")
        self._max_failed_share = project.settings.max_failed_share
        self._nli = project.settings.nli
        self._open: tuple[tuple[Model, Path | None], Client] | None = None

    def client(self, model: Model, adapter: Path | None = None) -> Client:
        """One language model is loaded at a time, since it may fill every GPU."""
        if self._open is None or self._open[0] != (model, adapter):
            self.release()
            self._open = (model, adapter), Client(model, self.cache, self._max_failed_share, adapter)
        return self._open[1]

    def encoder(self, name: str) -> Encoder:
        return Encoder(name, self.cache)

    def entailer(self, name: str) -> Entailer:
        return Entailer(name, self.cache)

    def bench(self, judge: Judge) -> Bench:
        ask = self.client(judge.model).ask if isinstance(judge.model, Model) else None
        return Bench(judge, self.entailer(self._nli), ask)

    def close(self) -> None:
        self.release()
        self.cache.close()

    def release(self) -> None:
        if self._open:
            self._open[1].close()
            self._open = None
