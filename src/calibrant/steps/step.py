"""The `Step` declaration: how one table is built, what it depends on, and which models it calls.

Dagster's assets and jobs, freshness, dry runs, pruning and `status` are all derived from these declarations.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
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
TOGETHER, NO_ROWS = object(), object()  # see `by_example` in `step`


class AdaptedModel(NamedTuple):
    """A local language model with the folder of a LoRA adapter."""

    model: Model
    folder: Path


# A language model, one with an adapter, or the name of an encoder or NLI model.
CalledModel = Model | AdaptedModel | str
Build = Callable[..., pl.DataFrame]
Links = Callable[[Experiment], Mapping[str, Sequence[Table]]]
# Takes the step's table as a LazyFrame, then any other tables by name, and returns the problem that it finds, if any.
# The function's name and docstring are the check's name and description.
Check = Callable[..., str | None]


@dataclass
class StepContext:
    """What a build function gets besides its input tables."""

    experiment: Experiment
    warehouse: Warehouse
    model_pool: ModelPool
    run_training_job: Callable[[Path], None] | None = None
    changed: Sequence[str] = ()  # the inputs and settings that differ from those of the table's last write
    note: str | None = None  # set this to tell the user something; it is kept in `lineage`
    shared: Any = None  # set this in `by_example`, to pass on what the step needs for all its examples
    is_rehearsal: bool = False  # if so, nothing may be written
    # Inputs to use in place of the stored ones: a rehearsal's own tables, or only the rows that are to be built.
    unstored: Mapping[str, pl.DataFrame] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return self.experiment.project.settings

    def stored(self, table: Table) -> pl.DataFrame:
        """Read a table as it is stored now. A step that keeps a history reads its own table with this."""
        return self.warehouse.read(table, self.experiment.name)

    def scan(self, table: Table) -> pl.LazyFrame:
        return self.unstored[table.name].lazy() if table.name in self.unstored else self._scan_stored(table)

    def scan_all(self, table: Table) -> pl.LazyFrame:
        """Scan the rows of every example, even if the step is being built for only some."""
        return self.scan(table) if self.is_rehearsal else self._scan_stored(table)

    def _scan_stored(self, table: Table) -> pl.LazyFrame:
        return self.warehouse.scan(table, self.experiment.name)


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
    by_example: Callable[[StepContext], Any] | None
    links: Links | None

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def inputs(self) -> list[Table]:
        return _tables_named_by(self.build)

    def run(self, context: StepContext) -> pl.DataFrame:
        """Call the build function. It gets an input as a LazyFrame if that is its annotation."""
        inputs: list[pl.DataFrame | pl.LazyFrame] = []
        annotations = inspect.get_annotations(self.build)
        for table in self.inputs:
            if annotations.get(table.name) is pl.LazyFrame:
                inputs.append(context.scan(table))
            else:
                inputs.append(context.unstored[table.name] if table.name in context.unstored else context.stored(table))
        return self.build(context, *inputs)

    def called_models(self, experiment: Experiment) -> Sequence[CalledModel]:
        return self.calls(experiment) if self.calls else []

    def linked_tables(self, experiment: Experiment) -> Mapping[str, Sequence[Table]]:
        return self.links(experiment) if self.links else {}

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
    by_example: Callable[[StepContext], Any] | None = None,
    links: Links | None = None,
) -> Callable[[Build], Build]:
    """Declare the decorated function as the step that builds `table`.

    The function takes a `StepContext`, and then one frame for each input, named after that input's table.

    Args:
        settings: Returns, as JSON values, everything besides the inputs that the table's content depends on.
            The table is rebuilt when that changes.
        code_version: Raise it when a change to the code changes the table's content.
        checks: Run after each build, as Dagster's asset checks, and by `status`.
        calls: Returns the models that the step may call, which it must get from `context.model_pool`.
        job: The job that builds the table.
        keeps_history: Whether the table holds a record that cannot be rebuilt from the inputs alone.
        by_example: Set it if each example's rows follow from its own rows in the inputs that are `in_parts`. The
            function then gets only the examples that are new or changed. This returns, as JSON values, whatever
            else every row depends on, or TOGETHER if this time they cannot be built apart, or NO_ROWS if the
            table is known to be empty.
        links: Returns the tables of other experiments that the step reads, by experiment. They are inputs like any
            other, and a run brings them up to date first.
    """

    def declare(build: Build) -> Build:
        STEPS[table.name] = Step(
            table, build, settings, code_version, checks, calls, job, keeps_history, by_example, links
        )
        return build

    return declare


def nothing_shared(_context: StepContext) -> None:
    """The `by_example` of a step whose rows depend on nothing but their own inputs and the settings."""


def _tables_named_by(function: Callable[..., object]) -> list[Table]:
    """Return the tables that the function's parameters are named after, from the second parameter on."""
    _first, *names = inspect.signature(function).parameters
    return [TABLES[name] for name in names]
