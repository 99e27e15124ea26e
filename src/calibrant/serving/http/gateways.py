"""The gateways of a server: one for each experiment whose model is hosted."""

from collections.abc import Callable, Mapping
from functools import partial

import polars as pl

from calibrant.calibration.inputs import Inputs
from calibrant.config import Budget
from calibrant.config.project import Project
from calibrant.engines.live import LiveEngines
from calibrant.engines.spending import DailyBudget
from calibrant.errors import CalibrantError, suggest
from calibrant.serving.batching import Batcher
from calibrant.serving.calibrator import Calibrator
from calibrant.serving.gateway.chat import Row
from calibrant.serving.gateway.gateway import Gateway, Log
from calibrant.serving.http.champions import Champions
from calibrant.serving.http.journal import Journal
from calibrant.serving.http.requests import RequestError
from calibrant.steps.experiments import Experiment

Observe = Callable[[str, Calibrator, pl.DataFrame], None]


class Gateways:
    """Every address comes from the project's settings, and never from a request or a saved calibrator."""

    def __init__(
        self, project: Project | None, champions: Champions, journals: Mapping[str, Journal], observe: Observe
    ) -> None:
        self.in_flight = 0
        self.by_name: dict[str, Gateway] = {}
        self._champions = champions
        self._engines = LiveEngines(
            DailyBudget(project.settings.budget, project.warehouse_path / "budgets")
            if project
            else DailyBudget(Budget())
        )
        if not project:
            return
        for experiment in _hosted_experiments(project):
            name, model = experiment.name, experiment.live_model
            assert model
            log = _logging_to(journals[name]) if name in journals else None
            self.by_name[name] = Gateway(
                model,
                project.settings.models,
                self._engines,
                partial(self._champion, name),
                experiment,
                log,
                partial(observe, name),
            )
        for name, gateway in self.by_name.items():
            if gateway.settings.on_escalate == "cascade":
                gateway.next_stage = self._next_stage(project, name)

    @property
    def own_datasets(self) -> list[str]:
        """The names of those whose dataset is what passes through them. They start with no calibrator."""
        return [name for name, gateway in self.by_name.items() if gateway.settings.model]

    def find(self, name: str) -> Gateway:
        known = [each for each in self.by_name if each in self.own_datasets or each in self._champions.loaded]
        if name not in known and not (name in self.by_name and name in self._champions.problems):
            problem = f"{name!r} is no gateway, and no fitted experiment whose model has engine: openai."
            raise RequestError(404, f"{problem} {suggest(name, known)}")
        try:
            _ = self.by_name[name].upstream
        except CalibrantError as error:  # such as a key that is not set
            raise RequestError(503, str(error)) from error
        return self.by_name[name]

    async def close(self) -> None:
        await self._engines.close()

    def _champion(self, name: str) -> Calibrator | None:
        champion = self._champions.loaded.get(name)
        return champion if isinstance(champion, Calibrator) else None

    def _next_stage(self, project: Project, name: str) -> Gateway | None:
        """A cascade's last model has none, and only reports. That lets one dataset's models share the setting."""
        cascade = next((each for each in project.settings.cascades.values() if name in each.stages), None)
        if not cascade:
            raise CalibrantError(f"{name} has on_escalate: cascade, and is a stage of none. Add one under cascades.")
        for stage in cascade.stages[cascade.stages.index(name) + 1 :]:
            if stage not in self.by_name:
                raise CalibrantError(f"{name} would pass answers on to {stage}, which has no model of engine: openai.")
            return self.by_name[stage]
        return None


def _hosted_experiments(project: Project) -> list[Experiment]:
    """No data file is read, since a server may be far from them. So a dataset's name stands for its one model too."""
    experiments = []
    for name, dataset in project.settings.datasets.items():
        models = (
            [] if dataset.gateway.model else list(project.settings.models) if dataset.models is None else dataset.models
        )
        experiments += [Experiment(f"{name}__{model}", project, name, model) for model in models]
        if dataset.gateway.model or len(dataset.models or []) == 1:
            experiments.append(Experiment(name, project, name, next(iter(dataset.models or []), None)))
    return [each for each in experiments if each.live_model and each.live_model.engine == "openai"]


def _logging_to(journal: Journal) -> Log:
    """Rows that come together share one write to the disk."""
    batcher = Batcher()

    async def log(row: Row, inputs: Inputs) -> str:
        ids = await batcher.submit(id(inputs), partial(journal.log, inputs=inputs, system=None), [row])
        return str(ids[0])

    return log
