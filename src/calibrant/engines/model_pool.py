"""The models that a run uses. Each loads when first needed, and all share the project's cache and budget."""

from pathlib import Path

from calibrant.config import Model
from calibrant.config.project import Project
from calibrant.engines.client import Client
from calibrant.engines.encoder import Encoder
from calibrant.engines.ledger import Ledger
from calibrant.engines.manager import EngineManager
from calibrant.engines.nli import NliModel
from calibrant.engines.spending import BudgetTracker
from calibrant.store.cache import SqliteCache


class ModelPool:
    def __init__(self, project: Project, budget_name: str | None = None, reply_cache: Path | None = None) -> None:
        """Pools that are given the same `budget_name` share one budget, even across processes.

        Language models' replies go to the project's cache, unless a `reply_cache` is to outlast the project.
        """
        self.settings = project.settings
        self.cache = SqliteCache(project.warehouse_path / "cache.sqlite")
        self._replies = SqliteCache(reply_cache) if reply_cache else self.cache
        self.engine_manager = EngineManager(project.settings.ray)
        ledger = Ledger(project.warehouse_path / "budgets", budget_name) if budget_name else None
        self.budget_tracker = BudgetTracker(project.settings.budget, ledger)

    def client(self, model: Model, adapter: Path | None = None) -> Client:
        return Client(
            model, adapter, self._replies, self.engine_manager, self.budget_tracker, self.settings.max_failed_share
        )

    def encoder(self, name: str) -> Encoder:
        return Encoder(name, self.cache, self.engine_manager)

    def nli_model(self) -> NliModel:
        settings = self.settings
        return NliModel(
            settings.nli, self.cache, self.engine_manager, settings.nli_precision, settings.nli_for_other_languages
        )

    def close(self) -> None:
        self.engine_manager.close()
        self.cache.close()
        self._replies.close()
