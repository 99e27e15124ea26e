"""Turn a step into a Dagster asset, which builds the table unless it is fresh, and then runs its checks."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import dagster as dg
import polars as pl

from calibrant.assets.plots import plots_for
from calibrant.errors import CalibrantError
from calibrant.resources.parquet import BuiltTable
from calibrant.resources.trainer import launch_training
from calibrant.steps.freshness import changes, recipe_for
from calibrant.steps.graph import required_inputs
from calibrant.steps.step import CALIBRATE, HEDGE, TRAIN, Step, StepContext

EXPERIMENTS = dg.DynamicPartitionsDefinition(name="experiments")
REBUILD_TAG = "calibrant/rebuild"  # a run tag that names tables to build even if they are fresh
GROUPS = {CALIBRATE: "calibration", TRAIN: "training", HEDGE: "hedging"}


def step_asset(step: Step) -> dg.AssetsDefinition:
    table = step.table
    required = required_inputs(step)
    columns = [dg.TableColumn(column.name, str(column.dtype), column.description) for column in table.columns]

    @dg.asset(
        name=table.name,
        description=table.description,
        ins={source.name: dg.AssetIn() for source in required},
        deps=[source.name for source in step.inputs if source not in required],
        partitions_def=None if table.shared else EXPERIMENTS,
        group_name=GROUPS[step.job],
        kinds={"parquet", "duckdb"},
        metadata={"dagster/column_schema": dg.TableSchema(columns)},
        check_specs=[
            dg.AssetCheckSpec(check.__name__, asset=table.name, description=check.__doc__) for check in step.checks
        ],
        required_resource_keys={"experiment", "warehouse", "model_pool"},
    )
    def asset(context: dg.AssetExecutionContext, **inputs: Any) -> Iterator[Any]:
        try:
            yield _materialize(step, context, inputs)
        except CalibrantError as error:
            raise dg.Failure(str(error), allow_retries=False) from error
        experiment = context.resources.experiment.name
        for check in step.checks:
            problem = step.run_check(check, context.resources.warehouse, experiment)
            yield dg.AssetCheckResult(
                check_name=check.__name__,
                passed=not problem,
                description=problem,
                severity=dg.AssetCheckSeverity.WARN,
                metadata={"experiment": experiment},
            )

    return asset


def _materialize(
    step: Step, context: dg.AssetExecutionContext, inputs: dict[str, pl.LazyFrame]
) -> dg.MaterializeResult[BuiltTable | None]:
    experiment, warehouse = context.resources.experiment, context.resources.warehouse
    writes = warehouse.current(experiment.name)
    recipe = recipe_for(step, experiment, writes)
    last_write = writes.get(step.name)
    is_forced = step.name in context.run.tags.get(REBUILD_TAG, "").split()

    if last_write and last_write.recipe.version == recipe.version and not is_forced:
        built, rows, note = None, last_write.rows, last_write.note
    else:
        step_context = StepContext(
            experiment,
            warehouse,
            context.resources.model_pool,
            run_training_job=partial(launch_training, context, experiment.project.settings),
            changed=changes(last_write.recipe, recipe) if last_write else (),
        )
        frames = [
            inputs[source.name].collect() if source.name in inputs else step_context.stored(source)
            for source in step.inputs
        ]
        frame = step.build(step_context, *frames)
        built, rows, note = BuiltTable(frame, recipe, step_context.note), frame.height, step_context.note

    row_count_key = "dagster/row_count" if step.table.shared else "dagster/partition_row_count"
    metadata: dict[str, Any] = {row_count_key: rows, "rebuilt": built is not None}
    if note:
        metadata["note"] = note
    metadata |= plots_for(step.table, context, built.frame if built else None)
    return dg.MaterializeResult(value=built, metadata=metadata, data_version=dg.DataVersion(recipe.version))
