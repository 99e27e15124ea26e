"""The resource that gives a run its project. Its fields are the run's config."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import dagster as dg
from pydantic import Field, PrivateAttr

from calibrant.config.project import Project, load_project
from calibrant.engines.model_pool import ModelPool
from calibrant.errors import CalibrantError, suggest
from calibrant.operations.repair import repair_tables
from calibrant.resources.liveness import mark_alive
from calibrant.resources.names import BACKFILL_TAG, NIGHT_TAG, PARTITION_TAG, REBUILD_TAG, SETTINGS_TAG
from calibrant.resources.pools import Slots, pools_of
from calibrant.steps.building import Builder
from calibrant.steps.experiments import Experiment, list_experiments
from calibrant.steps.graph import all_steps
from calibrant.steps.links import build_linked
from calibrant.steps.step import Step
from calibrant.store.catalog import publish_catalog
from calibrant.store.warehouse import SHARED, DamagedFileError, Warehouse
from calibrant.tables.listing import TABLES


class BudgetConfig(dg.Config):
    cost: float | None = Field(default=None, description="The most money to spend.")
    tokens: int | None = Field(default=None, description="The most tokens to spend.")
    calls: int | None = Field(default=None, description="The most model calls to make.")


@dataclass(frozen=True)
class OpenExperiment:
    """What the steps of one run share, within one process."""

    experiment: Experiment
    warehouse: Warehouse
    model_pool: ModelPool
    slots: Slots
    rebuild: set[str]


class ProjectResource(dg.ConfigurableResource[Any]):
    """A Calibrant project, as its calibrant.yaml describes it when the run starts."""

    # Not a field of the config, or every run that sets another would have to repeat it.
    folder: dg.ResourceDependency[Path]
    rebuild: list[str] = Field(default=[], description="Tables to build even if they are fresh.")
    budget: BudgetConfig = Field(default=BudgetConfig(), description="Limits that replace those of calibrant.yaml.")
    # A command gives all its runs one pool, so that a model is loaded only once.
    model_pool: dg.ResourceDependency[ModelPool | None]

    _cleanup: ExitStack = PrivateAttr(default_factory=ExitStack)
    _open: OpenExperiment | None = PrivateAttr(None)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        with self._cleanup:
            yield self

    def open(self, context: dg.AssetExecutionContext) -> OpenExperiment:
        """Return the run's experiment. The first call locks it, until this process has done its part of the run."""
        if self._open is None:
            self._open = self._cleanup.enter_context(self._opened(context))
        return self._open

    @contextmanager
    def _opened(self, context: dg.AssetExecutionContext) -> Iterator[OpenExperiment]:
        run, instance = context.run, context.instance
        rebuild = {*self.rebuild, *run.tags.get(REBUILD_TAG, "").split()}
        for name in rebuild - TABLES.keys():
            raise CalibrantError(f"There is no table {name!r} to rebuild. {suggest(name, TABLES)}")
        project = self._load(run)
        warehouse = Warehouse(project.warehouse_path)
        if PARTITION_TAG in run.tags:
            experiment = list_experiments(project).find(run.tags[PARTITION_TAG])
            repair_tables(experiment, warehouse)
        else:  # a run of shared tables alone
            experiment = Experiment(SHARED, project, dataset_name="", model_name=None)
        with suppress(DamagedFileError):  # another experiment's, whose own run will report it
            publish_catalog(warehouse)
        with ExitStack() as stack:
            stack.enter_context(mark_alive(warehouse.root, run.run_id))
            if PARTITION_TAG in run.tags:
                self._build_linked(context, experiment, warehouse)
            # A second run of this experiment waits here, and then finds the tables fresh.
            stack.enter_context(warehouse.lock(experiment.name))
            # The slots are given back last, when the models have left the GPU.
            slots = stack.enter_context(closing(Slots(instance, run.run_id, warehouse)))
            model_pool = self.model_pool or stack.enter_context(closing(ModelPool(project, _budget_name(run))))
            yield OpenExperiment(experiment, warehouse, model_pool, slots, rebuild)

    def _build_linked(self, context: dg.AssetExecutionContext, experiment: Experiment, warehouse: Warehouse) -> None:
        """Build what the run reads of other experiments. An asset's dependencies cannot vary by partition."""
        selected = {key.path[-1] for key in context.job_def.asset_layer.executable_asset_keys}
        steps = [step for step in all_steps() if step.name in selected and step.linked_tables(experiment)]
        if not steps:
            return
        run = context.run

        def build(builder: Builder, step: Step) -> None:
            # The slots are given back at once, since this run is yet to wait for other locks.
            with closing(Slots(context.instance, run.run_id, warehouse)) as slots:
                with slots.holding(pools_of(step, builder.experiment), context.log.info):
                    builder.build(step)
                if not self.model_pool:
                    builder.model_pool.engine_manager.release()
            key = dg.AssetKey([*context.asset_key.path[:-1], step.name])
            context.log_event(dg.AssetMaterialization(key, partition=builder.experiment.name))

        with ExitStack() as stack:
            model_pool = self.model_pool or stack.enter_context(
                closing(ModelPool(experiment.project, _budget_name(run)))
            )
            build_linked(Builder(experiment, warehouse, model_pool, run.run_id), steps, build)

    def _load(self, run: dg.DagsterRun) -> Project:
        changes = json.loads(run.tags.get(SETTINGS_TAG, "{}"))
        if limits := self.budget.model_dump(exclude_none=True):
            changes["budget"] = limits
        return load_project(self.folder).with_settings(changes)


def _budget_name(run: dg.DagsterRun) -> str:
    """The runs of one night or one backfill share a budget. A run that a person repeats gets a fresh one."""
    shared = run.tags.get(NIGHT_TAG) or run.tags.get(BACKFILL_TAG)
    return shared if shared and not run.parent_run_id else run.run_id
