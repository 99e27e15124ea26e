"""The graph of steps: the order in which they are built, and which depend on which."""

from collections.abc import Iterable

from calibrant.registry import feature_modules

# Importing a module declares its steps.
from calibrant.steps import answers, calibration, champion, examples, metrics  # noqa: F401
from calibrant.steps.step import CALIBRATE, STEPS, Step
from calibrant.tables import Table
from calibrant.tables.listing import TABLES


def all_steps() -> list[Step]:
    """Return every step, each one after the steps that build its required inputs."""
    feature_modules("steps")
    ordered: dict[str, Step] = {}

    def add(step: Step) -> None:
        if step.name in ordered:
            return
        for table in required_inputs(step):
            add(STEPS[table.name])
        ordered[step.name] = step

    for name in TABLES:
        if name in STEPS:
            add(STEPS[name])
    return list(ordered.values())


def steps_of(job: str) -> list[Step]:
    """Return the steps that a job builds, in order: those of `calibrate`, and the job's own."""
    return [step for step in all_steps() if step.job in (CALIBRATE, job)]


def required_inputs(step: Step) -> list[Table]:
    """Return the inputs that must be built first. The others belong to a job that runs on request, and may be empty."""
    return [table for table in step.inputs if STEPS[table.name].job in (CALIBRATE, step.job)]


def upstream_of(tables: Iterable[Table]) -> list[Step]:
    """Return the tables' own steps, and those that they need, in order."""
    needed = {table.name for table in tables}
    for step in reversed(all_steps()):
        if step.name in needed:
            needed |= {table.name for table in required_inputs(step)}
    return [step for step in all_steps() if step.name in needed]


def downstream_of(table: Table) -> list[Step]:
    """Return the table's own step, and the steps of `calibrate` that depend on it, in order."""
    reached = {table.name: STEPS[table.name]}
    for step in steps_of(CALIBRATE):
        if any(source.name in reached for source in step.inputs):
            reached[step.name] = step
    return list(reached.values())
