"""The models that a run uses. Each loads when first needed, and all share the project's cache and budget."""

from pathlib import Path

from calibrant.engines.client import Client
from calibrant.engines.encoder import Encoder
from calibrant.engines.fleet import Fleet
from calibrant.engines.nli import Entailer
from calibrant.engines.spending import Purse
from calibrant.judging.judges import Bench
from calibrant.project import Project
from calibrant.settings import Judge, Model
from calibrant.store.cache import SqliteCache


class Tools:
    def __init__(self, project: Project) -> None:
        self._settings = project.settings
        self.cache = SqliteCache(project.warehouse_path / "cache.sqlite")
        self.fleet = Fleet(project.settings.ray)
        self.purse = Purse(project.settings.budget)

    def client(self, model: Model, adapter: Path | None = None) -> Client:
        return Client(model, adapter, self.cache, self.fleet, self.purse, self._settings.max_failed_share)

    def encoder(self, name: str) -> Encoder:
        return Encoder(name, self.cache, self.fleet)

    def entailer(self, name: str) -> Entailer:
        return Entailer(name, self.cache, self.fleet)

    def bench(self, judge: Judge) -> Bench:
        ask = self.client(judge.model).ask if isinstance(judge.model, Model) else None
        return Bench(judge, self.entailer(self._settings.nli), ask)

    def close(self) -> None:
        self.fleet.close()
        self.cache.close()
