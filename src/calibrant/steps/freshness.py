"""Decide which tables are stale. Dagster cannot tell that for partitions, so we compare recipes ourselves.

A table's recipe is the content hash of each input, its step's settings and its code version. The table is fresh
while the recipe is the one that it was last written with.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from calibrant.errors import CalibrantError
from calibrant.steps.experiments import Experiment
from calibrant.steps.graph import required_inputs, steps_of, upstream_of
from calibrant.steps.step import CALIBRATE, Step
from calibrant.store.warehouse import Recipe, Warehouse, Write


def recipe_for(step: Step, experiment: Experiment, writes: Mapping[str, Write]) -> Recipe:
    """Return the recipe that the step would be built with now. `writes` has the last write of each table."""
    missing = [table.name for table in required_inputs(step) if table.name not in writes]
    if missing:
        raise CalibrantError(f"{step.name} needs {', '.join(missing)}. Materialise the upstream assets too.")
    fingerprints = {table.name: writes[table.name].fingerprint for table in step.inputs if table.name in writes}
    for name, tables in step.linked_tables(experiment).items():
        warehouse = Warehouse(experiment.project.warehouse_path)
        fingerprints |= {f"{name}/{table.name}": warehouse.fingerprint(table, name) or "" for table in tables}
    settings = step.settings(experiment) if step.settings else {}
    return Recipe(fingerprints, {**settings, "code_version": step.code_version})


def stale_tables(experiment: Experiment, warehouse: Warehouse, steps: Sequence[Step] = ()) -> dict[str, str]:
    """Return why each stale table of these steps, or of the job `calibrate`, is stale, in the order of building."""
    writes = warehouse.current(experiment.name)
    stale: dict[str, str] = {}
    for step in steps or steps_of(CALIBRATE):
        stale_inputs = [table.name for table in step.inputs if table.name in stale]
        if stale_inputs:
            stale[step.name] = f"{stale_inputs[0]} is stale"
        elif step.name not in writes:
            stale[step.name] = "not built"
        elif changed := changes(writes[step.name].recipe, recipe_for(step, experiment, writes)):
            stale[step.name] = f"{', '.join(changed)} changed"
        elif behind := _stale_link(step, experiment, warehouse):
            stale[step.name] = f"{behind} is behind"
    return stale


def _stale_link(step: Step, experiment: Experiment, warehouse: Warehouse) -> str | None:
    """Return another experiment that must be built before this step. One that cannot run is read as it is stored."""
    for name, tables in step.linked_tables(experiment).items():
        with suppress(CalibrantError):
            if (other := experiment.sibling(name)) and stale_tables(other, warehouse, upstream_of(tables)):
                return name
    return None


def changes(before: Recipe, now: Recipe) -> list[str]:
    """Return the names of the inputs and settings that differ between two recipes."""
    old = {**before.input_fingerprints, **before.settings}
    new = {**now.input_fingerprints, **now.settings}
    return [name for name in old | new if old.get(name) != new.get(name)]
