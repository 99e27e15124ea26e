"""Turn a step into a Dagster asset, which builds the table unless it is fresh, and then runs its checks."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import dagster as dg

from calibrant.assets.plots import plots_for
from calibrant.assets.published import publish_run
from calibrant.datasets.sheet import without_cells
from calibrant.errors import CalibrantError
from calibrant.resources.liveness import is_cancelled
from calibrant.resources.names import BACKFILL_TAG, Names
from calibrant.resources.pools import pools_of
from calibrant.resources.project import OpenExperiment
from calibrant.resources.trainer import launch_training
from calibrant.steps.building import Builder
from calibrant.steps.graph import required_inputs
from calibrant.steps.step import CALIBRATE, HEDGE, TRAIN, Step
from calibrant.tables import METRICS

GROUPS = {CALIBRATE: "calibration", TRAIN: "training", HEDGE: "hedging"}


def step_asset(step: Step, names: Names) -> dg.AssetsDefinition:
    table = step.table
    key = names.asset(table.name)
    partitions = None if table.shared else names.experiments
    columns = [dg.TableColumn(column.name, str(column.dtype), column.description) for column in table.columns]
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):  # of checks that have partitions
        check_specs = [
            dg.AssetCheckSpec(check.__name__, asset=key, description=check.__doc__, partitions_def=partitions)
            for check in step.checks
        ]

    out = dg.AssetOut(
        key=key,
        description=table.description,
        group_name=names.of(GROUPS[step.job]),
        kinds={"parquet", "duckdb"},
        metadata={"dagster/column_schema": dg.TableSchema(columns)},
        io_manager_key=names.io_manager,
        is_required=step.job == CALIBRATE,
    )

    @dg.multi_asset(
        name=key.to_python_identifier(),
        outs={"result": out},
        deps=[names.asset(source.name) for source in required_inputs(step)],
        partitions_def=partitions,
        check_specs=check_specs,
        required_resource_keys={names.project_resource},
        can_subset=step.job != CALIBRATE,  # only then may it leave its table unbuilt, and its checks without a result
    )
    def asset(context: dg.AssetExecutionContext):  # type: ignore[no-untyped-def]  # Dagster would make it the table's type
        if not _is_asked_for(step, names, context):
            context.log.info(
                f"Not built. To build it, launch the job {names.of(step.job)}, or select it without metrics."
            )
            return
        try:
            opened = getattr(context.resources, names.project_resource).open(context)
            if key in context.selected_asset_keys:
                yield from _materialize(step, names, context, opened)
        except CalibrantError as error:
            raise dg.Failure(without_cells(str(error)), allow_retries=False) from error
        yield from _run_checks(step, opened, {check.name for check in context.selected_asset_check_keys})

    return asset


def _materialize(step: Step, names: Names, context: dg.AssetExecutionContext, opened: OpenExperiment) -> Iterator[Any]:
    run_training_job = partial(launch_training, context, opened.experiment.project.settings)
    builder = Builder(opened.experiment, opened.warehouse, opened.model_pool, context.run.run_id, run_training_job)

    def build(step: Step) -> None:
        with opened.slots.holding(pools_of(step, opened.experiment), context.log.info):
            # Dagster cannot always reach the process of a run that it shows as cancelled.
            if is_cancelled(context.instance, context.run.run_id):
                raise dg.DagsterExecutionInterruptedError
            builder.build(step, from_scratch=step.name in opened.rebuild)

    is_due = not builder.is_fresh(step) or step.name in opened.rebuild
    if is_due:
        build(step)
    write = builder.last_write(step)
    yield dg.MaterializeResult(
        metadata=_describe(step, builder, is_due), data_version=dg.DataVersion(write.recipe.version) if write else None
    )
    for reader in builder.left_behind_by(step):
        build(reader)
        metadata = _describe(reader, builder, rebuilt=True)
        context.log_event(dg.AssetMaterialization(names.asset(reader.name), None, metadata, opened.experiment.name))
    if is_due and step.job != CALIBRATE:  # it is not upstream of `published`, which may have run already
        publish_run(opened)


def _is_asked_for(step: Step, names: Names, context: dg.AssetExecutionContext) -> bool:
    """Training and hedging are costly. They run in their own jobs or when picked out, and not with "Materialize all".

    No table of theirs needs `metrics`, so a selection that has it was not made for their sake.
    """
    if step.job == CALIBRATE or context.job_name == names.of(step.job):
        return True
    selected = context.job_def.asset_layer.executable_asset_keys
    # A backfill may split its selection among several runs.
    backfill = (
        context.instance.get_backfill(context.run.tags[BACKFILL_TAG]) if BACKFILL_TAG in context.run.tags else None
    )
    return names.asset(METRICS.name) not in ((backfill and backfill.asset_selection) or selected)


def _describe(step: Step, builder: Builder, rebuilt: bool) -> dict[str, Any]:
    write = builder.last_write(step)
    row_count_key = "dagster/row_count" if step.table.shared else "dagster/partition_row_count"
    metadata: dict[str, Any] = {row_count_key: write.rows if write else 0, "rebuilt": rebuilt}
    if write and write.note:
        metadata["note"] = write.note
    return metadata | plots_for(step.table, builder.warehouse, builder.experiment.name)


def _run_checks(step: Step, opened: OpenExperiment, selected: set[str]) -> Iterator[dg.AssetCheckResult]:
    experiment = opened.experiment.name
    for check in (check for check in step.checks if check.__name__ in selected):
        problem = step.run_check(check, opened.warehouse, experiment)
        yield dg.AssetCheckResult(
            check_name=check.__name__,
            passed=not problem,
            description=problem and without_cells(problem),
            severity=dg.AssetCheckSeverity.WARN,
            metadata={"experiment": experiment},
        )
