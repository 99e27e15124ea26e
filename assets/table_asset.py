"""What every asset does around its own few lines: skip if fresh, record lineage, run the checks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg
import polars as pl

from calibrant.config import Settings
from calibrant.engines.model_pool import ModelPool
from calibrant.errors import CalibrantError
from calibrant.resources.parquet import Built
from calibrant.steps.answers import Asking
from calibrant.steps.checks import CHECKS
from calibrant.steps.experiments import Experiment
from calibrant.steps.freshness import changes, recipe_for
from calibrant.store.warehouse import Warehouse
from calibrant.tables import Table

EXPERIMENTS = dg.DynamicPartitionsDefinition(name="experiments")
REBUILD_TAG = "calibrant/rebuild"  # names tables to build even if they are fresh


@dataclass
class Step:
    """What an asset's function works with, besides its input tables."""

    experiment: Experiment
    warehouse: Warehouse
    model_pool: ModelPool
    context: dg.AssetExecutionContext
    note: str | None = None  # set it to tell the user something; it is kept in `lineage`
    changed: Sequence[str] = ()  # the inputs and settings that differ from those of the table's last write

    @property
    def settings(self) -> Settings:
        return self.experiment.project.settings

    @property
    def asking(self) -> Asking:
        return Asking(self.experiment, self.model_pool)

    def stored(self, table: Table) -> pl.DataFrame:
        """A table as it stands, for one that keeps a history."""
        return self.warehouse.read(table, self.experiment.name)


# Markdown by name, from the table's new rows, or from none if it was fresh.
Illustrate = Callable[[Step, pl.DataFrame | None], dict[str, str]]


def table_asset(
    table: Table, group: str = "calibration", illustrate: Illustrate | None = None
) -> Callable[[Callable[..., pl.DataFrame]], dg.AssetsDefinition]:
    """Turn a function of a `Step` and the table's inputs, by name, into the table's asset."""
    checks = [check for check in CHECKS if check.table is table]
    columns = [dg.TableColumn(column.name, str(column.dtype), column.description) for column in table.columns]

    def decorate(build: Callable[..., pl.DataFrame]) -> dg.AssetsDefinition:
        @dg.asset(
            name=table.name,
            description=table.description,
            ins={source.name: dg.AssetIn() for source in table.inputs},
            partitions_def=None if table.shared else EXPERIMENTS,
            deps=[source.name for source in table.follows],
            group_name=group,
            kinds={"parquet", "duckdb"},
            metadata={"dagster/column_schema": dg.TableSchema(columns)},
            check_specs=[dg.AssetCheckSpec(c.name, asset=table.name, description=c.description) for c in checks],
            required_resource_keys={"experiment", "warehouse", "model_pool"},
        )
        def asset(context: dg.AssetExecutionContext, **inputs: Any) -> Iterator[Any]:
            step = Step(
                context.resources.experiment, context.resources.warehouse, context.resources.model_pool, context
            )
            try:
                yield _output(table, build, illustrate, step, inputs)
            except CalibrantError as error:
                raise dg.Failure(str(error), allow_retries=False) from error
            for check in checks:
                problem = check.problem(step.warehouse.scan(table, step.experiment.name))
                yield dg.AssetCheckResult(
                    check_name=check.name,
                    passed=not problem,
                    description=problem,
                    severity=dg.AssetCheckSeverity.WARN,
                    metadata={"experiment": step.experiment.name},
                )

        return asset

    return decorate


def _output(
    table: Table, build: Callable[..., pl.DataFrame], illustrate: Illustrate | None, step: Step, inputs: dict[str, Any]
) -> dg.MaterializeResult[Built | None]:
    writes = step.warehouse.current(step.experiment.name)
    recipe, last = recipe_for(table, step.experiment, writes), writes.get(table.name)
    forced = table.name in step.context.run.tags.get(REBUILD_TAG, "").split()
    if last and last.recipe.version == recipe.version and not forced:
        built, rows, note = None, last.rows, last.note
    else:
        step.changed = changes(last.recipe, recipe) if last else ()
        frame = build(step, **{name: rows.collect() for name, rows in inputs.items()})
        built, rows, note = Built(frame, recipe, step.note), frame.height, step.note
    metadata: dict[str, Any] = {
        "dagster/row_count" if table.shared else "dagster/partition_row_count": rows,
        "rebuilt": built is not None,
        **({"note": note} if note else {}),
    }
    if illustrate:
        pictures = illustrate(step, built.frame if built else None)
        metadata |= {name: dg.MetadataValue.md(text) for name, text in pictures.items()}
    return dg.MaterializeResult(value=built, metadata=metadata, data_version=dg.DataVersion(recipe.version))
