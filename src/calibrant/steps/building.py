"""Build one step's table, and write it with its lineage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from calibrant.engines.model_pool import ModelPool
from calibrant.steps.experiments import Experiment
from calibrant.steps.freshness import changes, recipe_for, stale_tables
from calibrant.steps.graph import downstream_of
from calibrant.steps.increments import Increment
from calibrant.steps.step import CALIBRATE, Step
from calibrant.store.warehouse import Warehouse, Write


@dataclass(frozen=True)
class Builder:
    """Builds the tables of one experiment in one run. The caller holds the experiment's lock."""

    experiment: Experiment
    warehouse: Warehouse
    model_pool: ModelPool
    run_id: str
    run_training_job: Callable[[Path], None] | None = None

    def last_write(self, step: Step) -> Write | None:
        return self.warehouse.current(self.experiment.name, [step.table]).get(step.name)

    def is_fresh(self, step: Step) -> bool:
        writes = self.warehouse.current(self.experiment.name, [step.table, *step.inputs])
        recipe = recipe_for(step, self.experiment, writes)
        return step.name in writes and writes[step.name].recipe.version == recipe.version

    def build(self, step: Step, from_scratch: bool = False) -> None:
        name = self.experiment.name
        writes = self.warehouse.current(name, [step.table, *step.inputs])
        recipe = recipe_for(step, self.experiment, writes)
        changed = changes(writes[step.name].recipe, recipe) if step.name in writes else ()
        context = step.context(
            self.experiment, self.warehouse, self.model_pool, run_training_job=self.run_training_job, changed=changed
        )
        if step.by_example:
            Increment(step, context, recipe, from_scratch).store()
            self.warehouse.record(step.table, name, recipe, self.run_id, context.note)
        else:
            frame = step.build(context)
            self.warehouse.write(step.table, name, frame, recipe, self.run_id, context.note)

    def left_behind_by(self, optional: Step) -> Iterator[Step]:
        """Yield the steps of `calibrate` that this optional table has made stale. Build each before taking the next.

        They are not downstream of it in Dagster's graph, so the run may have passed them already.
        """
        if optional.job == CALIBRATE:
            return
        for step in downstream_of(optional.table)[1:]:
            stale = stale_tables(self.experiment, self.warehouse)
            is_next = stale.keys().isdisjoint(table.name for table in step.inputs)
            if step.name in stale and is_next and self.last_write(step):
                yield step
