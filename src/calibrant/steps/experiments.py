"""Experiments: each dataset as answered by each model, or as its file recorded it."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any

import polars as pl

from calibrant.answers.custom import find_judge
from calibrant.answers.kinds.long_answer import HAS_NO_SOURCES
from calibrant.config import Dataset, Decisions, Judge, Model, Recency
from calibrant.config.cascades import Cascade
from calibrant.config.project import CONFIG, Project
from calibrant.datasets.formats import with_judge_of_format
from calibrant.datasets.reading import read_layout
from calibrant.datasets.sheet import plain
from calibrant.datasets.sources import NoFilesError
from calibrant.errors import CalibrantError, SettingsError, suggest
from calibrant.scoring import reasoning
from calibrant.scoring.answering import makes_extra_calls
from calibrant.scoring.batch import ANSWERER, JUDGE, named_models
from calibrant.scoring.checks import CHECKS
from calibrant.scoring.registry import BUILT_IN, find_methods, known_methods
from calibrant.scoring.selection import Selection, Summarise, select_methods
from calibrant.store.warehouse import Warehouse
from calibrant.tables.listing import SCORE_TABLES

CROSS_FITTED = "cross_fitted"  # a setting in the recipe of an adapter's scores: the name of its training job


@dataclass(frozen=True)
class Experiment:
    """One dataset, with the model that answers it or with the answers that its files recorded."""

    name: str
    project: Project
    dataset_name: str
    model_name: str | None
    # Lets a step leave a by-product for a later step of the same run, which can also compute it for itself.
    run_cache: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def dataset(self) -> Dataset:
        return self.project.settings.datasets[self.dataset_name]

    @property
    def model(self) -> Model | None:
        return self.project.settings.models[self.model_name] if self.model_name else None

    @property
    def live_model(self) -> Model | None:
        """The model that gives its new answers. No run calls a gateway's, since its log has every signal."""
        name = self.dataset.gateway.model
        return self.project.settings.models[name] if name else self.model

    @property
    def has_optional_calls(self) -> bool:
        """Whether the gateway's extra calls count as a second opinion, which is asked for only where worth it."""
        return bool(self.dataset.gateway.model) and self.decisions.opinion_cost is not None

    @property
    def judge(self) -> Judge:
        """The dataset's judge, with its format's kind by default, and its model and database written out."""
        judge = with_judge_of_format(self.dataset).judge
        database = judge.database and str(self.project.root / Path(judge.database).expanduser())
        return judge.model_copy(update={"model": self.roles.get(JUDGE), "database": database})

    @property
    def roles(self) -> dict[str, Model]:
        """The language models of its path, by role."""
        named = {ANSWERER: self.model, **named_models(self.dataset)}
        return {role: self.project.settings.resolve_model(model) for role, model in named.items() if model}

    @property
    def cross_fitted_job(self) -> str | None:
        """The name of the training job that gave the stored scores of an adapter, if the calibrator may read them.

        It may if no answer was scored by an adapter that had seen its label. This asks those scores' own lineage, and
        not the table of training runs, which can be ahead of it.
        """
        writes = Warehouse(self.project.warehouse_path).current(self.name) if self.model else {}
        jobs = (writes[table.name].recipe.settings.get(CROSS_FITTED) for table in SCORE_TABLES if table.name in writes)
        return next(jobs, None)

    @property
    def method_names(self) -> list[str]:
        """The methods to use. With recorded answers, every untrained method that the columns allow is on by default."""
        if self.dataset.methods is not None:
            return self.dataset.methods
        free = [] if self.live_model else [name for name, method in BUILT_IN.items() if method.read]
        return list(dict.fromkeys([*self.project.settings.methods, *free]))

    @property
    def decisions(self) -> Decisions:
        return self.dataset.decisions or self.project.settings.decisions

    @property
    def recency(self) -> Recency:
        return self.dataset.recency or self.project.settings.recency

    @property
    def holdout_share(self) -> float:
        return self.decisions.holdout_share if self.decisions.target_error else 0

    @property
    def opinion_sources(self) -> dict[str, str | Model]:
        """By the name of each second opinion, the experiment or the model that gives it."""
        sources: dict[str, str | Model] = {}
        for entry in self.dataset.second_opinions:
            if entry in (self.name, self.model_name):  # a dataset's models may all be each other's opinions
                continue
            models, same_dataset = self.project.settings.models, f"{self.dataset_name}__{entry}"
            if self._siblings.may_have(entry):
                sources[plain(entry)] = entry
            elif entry in models:
                sources[plain(entry)] = same_dataset if self.sibling(same_dataset) else models[entry]
            else:
                hint = suggest(entry, [*self._siblings.experiments, *models])
                raise SettingsError(CONFIG, "second_opinions", f"there is no experiment or model {entry!r}. {hint}")
        return sources

    def opinion_model(self, name: str) -> Model | None:
        """Return the model behind a second opinion, unless its answers are only recorded."""
        source = self.opinion_sources.get(name)
        other = self.sibling(source) if isinstance(source, str) else None
        return source if isinstance(source, Model) else other.model if other else None

    @property
    def cascades(self) -> dict[str, Cascade]:
        """The cascades that start with this experiment."""
        return {name: each for name, each in self.project.settings.cascades.items() if each.stages[0] == self.name}

    def sibling(self, name: str) -> "Experiment | None":
        """Return another experiment of the project, or None if there is none of that name that can run."""
        return self._siblings.experiments.get(name)

    @cached_property
    def _siblings(self) -> "ExperimentList":
        return list_experiments(self.project)

    def grades_without_gold(self, examples: pl.LazyFrame) -> bool:
        """Whether the `llm` judge scores every answer by itself: it does if it has a rubric, or if there is no gold."""
        if self.judge.kind != "llm":
            return False
        return bool(self.judge.rubric or not examples.select(pl.col("gold").count()).collect().item())

    @property
    def methods_with_free_ones(self) -> list[str]:
        """The methods to use, with those that make no call that they would not."""
        names, model = self.method_names, self.live_model
        if model and self.dataset.methods is None:
            sampled = ["sample_support", "sample_support_nli"] if "self_consistency" in names else []
            names = [*names, "grounding", "grounding_nli", "claim_tokens", *sampled, *CHECKS]
            if model.thinking_tokens and model.engine != "openai":  # a server may hide the reasoning
                names += reasoning.NAMES
        return names

    def select_methods(self, examples: pl.LazyFrame, summarise: Summarise) -> Selection:
        names = self.methods_with_free_ones
        if (
            self.dataset.gateway.model
            and self.dataset.methods is None
            and examples.select(HAS_NO_SOURCES).collect().item()
        ):
            names = [name for name in names if not name.startswith("grounding")]
        if not self.has_optional_calls:
            return select_methods(summarise, names, self.model)
        dear = {method.name for method in known_methods(names) if makes_extra_calls(method)}
        selection = select_methods(summarise, [name for name in names if name not in dear], self.model)
        return replace(selection, recorded=[name for name in selection.recorded if name not in dear])


@dataclass(frozen=True)
class ExperimentList:
    """A project's experiments. A dataset that has a problem does not stop the others."""

    experiments: dict[str, Experiment]
    problems: dict[str, str]  # why each of the other datasets cannot run
    waiting: dict[str, Experiment] = field(default_factory=dict)  # gateways that nothing has passed through yet

    def find(self, name: str) -> Experiment:
        if name in self.experiments:
            return self.experiments[name]
        if name in self.waiting:
            raise CalibrantError(describe_waiting(name))
        if problem := self.problems.get(name) or self.problems.get(name.partition("__")[0]):
            raise CalibrantError(problem)
        raise CalibrantError(f"There is no experiment {name!r}. {suggest(name, self.experiments)}")

    def choose(self, names: Sequence[str]) -> "ExperimentList":
        """The named experiments, or all. A dataset's name stands for all of its experiments, and a cascade's too."""
        if not (self.experiments or self.problems or self.waiting):
            raise CalibrantError("The project has no datasets. Add one with `calibrant add FILE --name NAME`.")
        if not names:
            return self
        cascades = {
            name: each for experiment in self.experiments.values() for name, each in experiment.cascades.items()
        }
        names = [stage for name in names for stage in (cascades[name].stages if name in cascades else [name])]
        waiting = {name: self.waiting[name] for name in names if name in self.waiting}
        chosen = [each for name in names if name not in waiting for each in self.of_dataset(name) or [self.find(name)]]
        return ExperimentList({experiment.name: experiment for experiment in chosen}, {}, waiting)

    def may_have(self, name: str) -> bool:
        """Whether an experiment is still configured. It is if its dataset only has a problem, such as a lost file."""
        return name in self.experiments | self.waiting or any(
            f"{name}__".startswith(f"{dataset}__") for dataset in self.problems
        )

    def of_dataset(self, name: str) -> list[Experiment]:
        if name in self.problems:
            raise CalibrantError(self.problems[name])
        return [experiment for experiment in self.experiments.values() if experiment.dataset_name == name]


def list_experiments(project: Project) -> ExperimentList:
    find_methods(project.settings.methods)
    listing = ExperimentList({}, {})
    for name in project.settings.datasets:
        try:
            for experiment in _experiments(project, name):
                # Names become file names, and some file systems ignore case.
                if experiment.name.lower() in map(str.lower, listing.experiments):
                    raise CalibrantError(f"Two experiments would be called {experiment.name}. Rename {name}.")
                listing.experiments[experiment.name] = experiment
        except CalibrantError as error:
            dataset = project.settings.datasets[name]
            if (
                isinstance(error, NoFilesError)
                and dataset.gateway.model
                and dataset.path.startswith(glob.escape(dataset.log_served or ""))
            ):
                listing.waiting[name] = Experiment(name, project, name, None)
            else:
                listing.problems[name] = str(error)
    for name, cascade in project.settings.cascades.items():
        for stage in filterfalse(listing.may_have, cascade.stages):
            listing.problems[name] = (
                f"The cascade {name} has no experiment {stage!r}. {suggest(stage, listing.experiments)}"
            )
    return listing


def describe_waiting(name: str) -> str:
    return f"{name} has no answers yet. Run `calibrant serve`, and send chats to /v1/experiments/{name}."


def _experiments(project: Project, name: str) -> list[Experiment]:
    dataset = project.settings.datasets[name]
    column = (dataset.decisions or project.settings.decisions).target_by
    if column and plain(column) not in ("category", "task", "answer", *map(plain, dataset.keep)):
        problem = f"{name} keeps no column {column!r}. Give category or answer, or add it to the dataset's keep."
        raise SettingsError(CONFIG, "decisions.target_by", problem)
    layout = read_layout(project.root, dataset)
    find_methods([method for method in dataset.methods or [] if method not in layout.scores])
    if dataset.judge.is_custom:
        find_judge(dataset.judge.kind)
    if layout.has_answers:
        if len(dataset.models or []) > 1:
            raise CalibrantError(f"{name} has recorded answers, so its models may name only the one that gave them.")
        return [Experiment(name, project, name, dataset.models[0] if dataset.models else None)]
    if dataset.log_served:
        raise CalibrantError(f"{name} has no recorded answers, so served rows cannot join it. Remove log_served.")
    models = list(project.settings.models) if dataset.models is None else dataset.models
    if not models:
        raise CalibrantError(
            f"{name} has questions, but no model to answer them. Add one under models in {CONFIG}, "
            "such as `small: {model: HuggingFaceTB/SmolLM2-360M-Instruct}`."
        )
    return [Experiment(f"{name}__{model}", project, name, model) for model in dict.fromkeys(models)]
