"""Which cache entries today's tables rest on, found by going through their steps again with no model."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from calibrant import tables
from calibrant.config import Model
from calibrant.config.project import Project
from calibrant.engines.client import Client
from calibrant.engines.model_pool import ModelPool
from calibrant.engines.protocol import Reply, Request
from calibrant.errors import CalibrantError
from calibrant.scoring.doubt import read_doubt
from calibrant.steps.answers import Asking
from calibrant.steps.experiments import Experiment
from calibrant.steps.hedging import Wording
from calibrant.steps.training import find_adapter
from calibrant.store.cache import SqliteCache
from calibrant.store.warehouse import Warehouse


class _WatchedCache(SqliteCache):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.used: set[tuple[str, str]] = set()

    def get(self, space: str, keys: Iterable[str]) -> dict[str, bytes]:
        wanted = list(keys)
        self.used.update((space, key) for key in wanted)
        return super().get(space, wanted)


class _CacheOnly(Client):
    def ask(self, requests: Iterable[Request], description: str) -> Iterator[Reply]:
        return (reply or Reply(status="failed", reason="not cached") for reply in self.peek(requests)[0])


class _Rehearsal(ModelPool):
    def client(self, model: Model, adapter: Path | None = None) -> Client:
        return _CacheOnly(model, adapter, self.cache, self.engine_manager, self.budget_tracker, max_failed_share=1)


def unused_entries(project: Project, experiments: Iterable[Experiment]) -> list[tuple[str, str]]:
    """The experiments must be fresh: a run that was cut short has paid for replies that no table shows yet."""
    with closing(_Rehearsal(project)) as model_pool:
        model_pool.cache = cache = _WatchedCache(model_pool.cache.path)
        for experiment in experiments:
            _rehearse(experiment, Warehouse(project.warehouse_path), model_pool)
        return [entry for entry in cache.entries() if entry not in cache.used]


def _rehearse(experiment: Experiment, warehouse: Warehouse, model_pool: ModelPool) -> None:
    examples, generations, answers, label_scores = (
        warehouse.read(table, experiment.name) for table in tables.SCORES.inputs
    )
    asking, answered = Asking(experiment, model_pool), answers.join(examples, on="example_id")
    asking.generations(examples)
    asking.answers(examples, generations)
    asking.scores(examples, generations, answers, label_scores)
    asking.embeddings(examples)
    if (lexicon := warehouse.read(tables.HEDGE_LEXICON, experiment.name)).height:
        wording, betas = Wording(experiment.project, model_pool), warehouse.read(tables.BETAS, experiment.name)
        wording.rate_hedges()
        with suppress(CalibrantError):  # the settings may no longer suit this experiment
            if betas.height:
                wording.rewrite(answered, betas, lexicon)
                wording.measure(
                    experiment, {each.name: warehouse.read(each, experiment.name) for each in tables.BETAS.inputs}
                )
    if adapter := find_adapter(experiment)[0]:
        read_doubt(answered.drop_nulls("answer"), experiment.dataset.task, model_pool.client(*adapter).ask)
