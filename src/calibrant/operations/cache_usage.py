"""Find the cache entries that no step would ask for, by rehearsing every step that calls a model."""

from contextlib import closing

import polars as pl

from calibrant.config.project import Project
from calibrant.errors import CalibrantError
from calibrant.steps.experiments import Experiment, ExperimentList
from calibrant.steps.freshness import stale_tables
from calibrant.steps.graph import all_steps, required_inputs
from calibrant.steps.rehearsal import RehearsalPool
from calibrant.store.warehouse import Warehouse


def unused_entries(project: Project, configured: ExperimentList) -> list[tuple[str, str]]:
    """Return the space and key of each unused entry. Raise `CalibrantError` if that cannot be told for sure."""
    warehouse = Warehouse(project.warehouse_path)
    # A stale table still rests on replies to the old settings, which a rehearsal would not look up.
    paid_tables = {step.name for step in all_steps() if step.calls}
    behind = list(configured.problems)
    for name, experiment in configured.experiments.items():
        if paid_tables & stale_tables(experiment, warehouse).keys():
            behind.append(name)
    if behind:
        raise CalibrantError(
            f"The cache is left alone until {', '.join(behind)} is up to date. Run `calibrant run` first."
        )

    with closing(RehearsalPool(project)) as model_pool:
        for experiment in configured.experiments.values():
            rehearse_stored(experiment, warehouse, model_pool)
        return [entry for entry in model_pool.cache.entries() if entry not in model_pool.cache.looked_up]


def rehearse_stored(
    experiment: Experiment, warehouse: Warehouse, model_pool: RehearsalPool, only: pl.Expr | None = None
) -> None:
    """Rehearse each paid step whose inputs are stored, built or not: a budget may have cut it short.

    `only` selects the examples to rehearse, by a condition on `example_id`.
    """
    writes = warehouse.current(experiment.name)
    for step in all_steps():
        has_inputs = all(table.name in writes for table in required_inputs(step))
        if not (has_inputs and step.called_models(experiment)):
            continue
        inputs = {
            table.name: warehouse.scan(table, experiment.name).filter(only).collect()
            for table in step.inputs
            if only is not None and "example_id" in table.schema
        }
        try:
            step.build(step.context(experiment, warehouse, model_pool, is_rehearsal=True, unstored=inputs))
        except CalibrantError as error:
            # A step that runs on request may not suit this experiment, and then it has never been built.
            if step.name in writes and only is None:
                table = f"{step.name} of {experiment.name}"
                raise CalibrantError(f"The cache is left alone until {table} can be built again. {error}") from error
