"""The `Step` declaration: how one table is built, what it depends on, and which models it calls.

Dagster's assets and jobs, freshness, dry runs, pruning and `status` are all derived from these declarations.
"""

import inspect
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import polars as pl

from calibrant._internal.hashing import digest_file
from calibrant.config import Model, Settings
from calibrant.engines.model_pool import ModelPool
from calibrant.steps.checks.findings import SUMMARIES
from calibrant.steps.experiments import Experiment
from calibrant.store.warehouse import Query, Warehouse
from calibrant.tables import LINEAGE, Table
from calibrant.tables.listing import TABLES

# The jobs. Every run does `calibrate`. The other two add their own steps to it, and run only on request.
CALIBRATE, TRAIN, HEDGE = "calibrate", "train", "hedge"
TOGETHER, NO_ROWS = object(), object()  # see `by_example` in `step`


class AdaptedModel(NamedTuple):
    """A local language model with the folder of a LoRA adapter."""

    model: Model
    folder: Path


# A language model, one with an adapter, or the name of an encoder or NLI model.
CalledModel = Model | AdaptedModel | str
Loaded = TypeVar("Loaded")
Build = Callable[["StepContext"], pl.DataFrame]
Links = Callable[[Experiment], Mapping[str, Sequence[Table]]]
# Takes the step's table as a LazyFrame, then any other tables by name, and returns the problem that it finds, if any.
# The function's name and docstring are the check's name and description.
Check = Callable[..., str | None]


class DeclaredTables(Warehouse):
    """The warehouse as one step sees it. To read a table that the step has not declared is a fault in the code."""

    def __init__(self, warehouse: Warehouse, step: "Step", experiment: Experiment) -> None:
        super().__init__(warehouse.root)
        self._step = step.name
        by_experiment = [
            (experiment.name, [step.table, *step.inputs, *step.last_night]),
            *step.linked_tables(experiment).items(),
        ]
        self._declared = {(table.name, name) for name, tables in by_experiment for table in tables}

    def check(self, table: Table, experiment: str) -> None:
        if table is not LINEAGE and (table.name, experiment) not in self._declared:
            raise LookupError(f"The step {self._step} reads {table.name} of {experiment}, and does not declare it.")

    def scan(self, table: Table, experiment: str, only: Collection[int] | None = None) -> pl.LazyFrame:
        self.check(table, experiment)
        return super().scan(table, experiment, only)

    def read_part(self, table: Table, experiment: str, part: int) -> pl.DataFrame:
        self.check(table, experiment)
        return super().read_part(table, experiment, part)


@dataclass
class StepContext:
    """All that a build function gets. Make it with `Step.context`."""

    experiment: Experiment
    warehouse: DeclaredTables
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

    def read(self, table: Table) -> pl.DataFrame:
        """Return an input's rows: all of them or, with `by_example`, those of the examples that are to be built."""
        self.warehouse.check(table, self.experiment.name)
        return self.unstored[table.name] if table.name in self.unstored else self.stored(table)

    def scan(self, table: Table) -> pl.LazyFrame:
        """As `read`, for a step that needs only a part of a large table."""
        return (
            self.read(table).lazy() if table.name in self.unstored else self.warehouse.scan(table, self.experiment.name)
        )

    def scan_all(self, table: Table) -> pl.LazyFrame:
        """Scan the rows of every example, even if the step is being built for only some."""
        return self.scan(table) if self.is_rehearsal else self.warehouse.scan(table, self.experiment.name)

    def summarise(self, name: str, table: Table, query: Query) -> pl.DataFrame:
        """Return the query's results on each part of a table. Only the parts that have changed are read."""
        if self.is_rehearsal:
            return query(self.scan(table)).collect()
        return self.warehouse.query_parts(name, table, self.experiment.name, query)

    def stored(self, table: Table) -> pl.DataFrame:
        """Read a table as it is stored now. A step that keeps a history reads its own table with this."""
        return self.warehouse.read(table, self.experiment.name) if table.in_parts else self.stored_part(table, 0)

    def stored_part(self, table: Table, part: int) -> pl.DataFrame:
        """Read one part. The last that was read of each table is kept, since most steps of a night want the same."""
        name = self.experiment.name
        self.warehouse.check(table, name)
        path = self.warehouse.path(table, name, part)
        read = partial(self.warehouse.read_part, table, name, part)
        return self._remembered(table.name, path.exists() and digest_file(path), read).clone()

    def kept(self, sources: Sequence[Table], load: Callable[["StepContext"], Loaded]) -> Loaded:
        """Return what `load` makes of these tables. Several steps of a run need it, so it is kept until they change."""
        for table in sources:
            self.warehouse.check(table, self.experiment.name)
        if self.is_rehearsal:
            return load(self)
        state = [self.warehouse.fingerprint(table, self.experiment.name) for table in sources]
        return self._remembered(load, state, partial(load, self))

    def _remembered(self, key: Hashable, state: object, load: Callable[[], Loaded]) -> Loaded:
        kept = self.experiment.run_cache
        if key not in kept or kept[key][0] != state:
            kept[key] = state, load()
        loaded: Loaded = kept[key][1]
        return loaded


@dataclass(frozen=True)
class Step:
    """One table's build function, with all that the rest of the pipeline needs to know about it. See `step`."""

    table: Table
    build: Build
    inputs: Sequence[Table]
    last_night: Sequence[Table]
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

    def context(self, experiment: Experiment, warehouse: Warehouse, model_pool: ModelPool, **more: Any) -> StepContext:
        return StepContext(experiment, DeclaredTables(warehouse, self, experiment), model_pool, **more)

    def called_models(self, experiment: Experiment) -> Sequence[CalledModel]:
        return self.calls(experiment) if self.calls else []

    def linked_tables(self, experiment: Experiment) -> Mapping[str, Sequence[Table]]:
        return self.links(experiment) if self.links else {}

    def language_models(self, experiment: Experiment) -> list[Model | AdaptedModel]:
        return [model for model in self.called_models(experiment) if not isinstance(model, str)]

    def run_check(self, check: Check, warehouse: Warehouse, experiment: str) -> str | None:
        """Return the problem that the check finds in the stored table, or None if it passes."""
        _own, *others = inspect.signature(check).parameters
        tables = (self.table.name, *others)
        state = tuple(warehouse.fingerprint(TABLES[name], experiment) for name in tables)
        return _run_check(check, warehouse.root, experiment, tables, state)


@lru_cache(maxsize=1024)  # a run asks, and then so does its summary
def _run_check(check: Check, root: Path, experiment: str, tables: tuple[str, ...], _state: object) -> str | None:
    warehouse, (own, *others) = Warehouse(root), (TABLES[name] for name in tables)
    if check in SUMMARIES:
        query, check_summaries = SUMMARIES[check]
        return check_summaries(warehouse.query_parts(f"{own.name}-{check.__name__}", own, experiment, query).lazy())
    return check(*(warehouse.scan(table, experiment) for table in (own, *others)))


STEPS: dict[str, Step] = {}  # read it through `steps.graph`, which imports every module that declares a step


def step(
    table: Table,
    inputs: Sequence[Table] = (),
    *,
    last_night: Sequence[Table] = (),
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

    Through its `StepContext`, the function can read its own table and those that are named here, and no other.

    Args:
        inputs: The tables that it is built from. It is stale when one of them changes.
        last_night: Tables that come after it, which it reads as the last run left them.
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
            table,
            build,
            inputs,
            last_night,
            settings,
            code_version,
            checks,
            calls,
            job,
            keeps_history,
            by_example,
            links,
        )
        return build

    return declare


def nothing_shared(_context: StepContext) -> None:
    """The `by_example` of a step whose rows depend on nothing but their own inputs and the settings."""
