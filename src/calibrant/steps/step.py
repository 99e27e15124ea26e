"""The `Step` declaration: how one table is built, what it depends on, and which models it calls.

Dagster's assets and jobs, freshness, dry runs, pruning and `status` are all derived from these declarations.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from calibrant.config import Model, Settings
from calibrant.engines.model_pool import ModelPool
from calibrant.steps.experiments import Experiment
from calibrant.store.warehouse import Warehouse
from calibrant.tables import TABLES, Table

# The jobs. Every run does `calibrate`. The other two add their own steps to it, and run only on request.
CALIBRATE, TRAIN, HEDGE = "calibrate", "train", "hedge"


class AdaptedModel(NamedTuple):
    """A local language model with the folder of a LoRA adapter."""

    model: Model
    folder: Path


# A language model, one with an adapter, or the name of an encoder or NLI model.
CalledModel = Model | AdaptedModel | str
Build = Callable[..., pl.DataFrame]
# Takes the step's table as a LazyFrame, then any other tables by name, and returns the problem that it finds, if any.
# The function's name and docstring are the check's name and description.
Check = Callable[..., str | None]


@dataclass
class StepContext:
    """What a build function gets besides its input tables."""

    experiment: Experiment
    warehouse: Warehouse
    model_pool: ModelPool
    run_training_job: Callable[[Path], None] | None = None  # None in a rehearsal, which never trains
    changed: Sequence[str] = ()  # the inputs and settings that differ from those of the table's last write
    note: str | None = None  # set this to tell the user something; it is kept in `lineage`

    @property
    def settings(self) -> Settings:
        return self.experiment.project.settings

    def stored(self, table: Table) -> pl.DataFrame:
        """Read a table as it is stored now. A step that keeps a history reads its own table with this."""
        return self.warehouse.read(table, self.experiment.name)


@dataclass(frozen=True)
class Step:
    """One table's build function, with all that the rest of the pipeline needs to know about it. See `step`."""

    table: Table
    build: Build
    settings: Callable[[Experiment], dict[str, Any]] | None
    code_version: int
    checks: Sequence[Check]
    calls: Callable[[Experiment], Sequence[CalledModel]] | None
    job: str
    keeps_history: bool

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def inputs(self) -> list[Table]:
        return _tables_named_by(self.build)

    def called_models(self, experiment: Experiment) -> Sequence[CalledModel]:
        return self.calls(experiment) if self.calls else []

    def language_models(self, experiment: Experiment) -> list[Model | AdaptedModel]:
        return [model for model in self.called_models(experiment) if not isinstance(model, str)]

    def run_check(self, check: Check, warehouse: Warehouse, experiment: str) -> str | None:
        """Return the problem that the check finds in the stored table, or None if it passes."""
        tables = [self.table, *_tables_named_by(check)]
        return check(*(warehouse.scan(table, experiment) for table in tables))


STEPS: dict[str, Step] = {}  # read it through `steps.graph`, which imports every module that declares a step


def step(
    table: Table,
    *,
    settings: Callable[[Experiment], dict[str, Any]] | None = None,
    code_version: int = 1,
    checks: Sequence[Check] = (),
    calls: Callable[[Experiment], Sequence[CalledModel]] | None = None,
    job: str = CALIBRATE,
    keeps_history: bool = False,
) -> Callable[[Build], Build]:
    """Declare the decorated function as the step that builds `table`.

    The function takes a `StepContext`, and then one DataFrame for each input, named after that input's table.

    Args:
        settings: Returns, as JSON values, everything besides the inputs that the table's content depends on.
            The table is rebuilt when that changes.
        code_version: Raise it when a change to the code changes the table's content.
        checks: Run after each build, as Dagster's asset checks, and by `status`.
        calls: Returns the models that the step may call, which it must get from `context.model_pool`.
        job: The job that builds the table.
        keeps_history: Whether the table holds a record that cannot be rebuilt from the inputs alone.
    """

    def declare(build: Build) -> Build:
        STEPS[table.name] = Step(table, build, settings, code_version, checks, calls, job, keeps_history)
        return build

    return declare


def _tables_named_by(function: Callable[..., object]) -> list[Table]:
    """Return the tables that the function's parameters are named after, from the second parameter on."""
    _first, *names = inspect.signature(function).parameters
    return [TABLES[name] for name in names]
