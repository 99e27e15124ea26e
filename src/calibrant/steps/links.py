"""Bring up to date what an experiment's steps read of other experiments."""

import logging
from collections.abc import Callable, Iterable

from calibrant.errors import CalibrantError
from calibrant.steps.building import Builder
from calibrant.steps.experiments import Experiment
from calibrant.steps.freshness import stale_tables
from calibrant.steps.graph import steps_of, upstream_of
from calibrant.steps.step import CALIBRATE, Step

logger = logging.getLogger(__name__)


def build_linked(
    builder: Builder, steps: Iterable[Step], build: Callable[[Builder, Step], None] = Builder.build
) -> None:
    """Build the stale tables that these steps link to, each under its own experiment's lock.

    The caller must hold no lock yet, or two experiments that read each other could wait for ever. If the other
    experiment fails, its stored tables are read, and its own run reports the cause.
    """
    for step in steps:
        for name, tables in step.linked_tables(builder.experiment).items():
            other, needed = builder.experiment.sibling(name), upstream_of(tables)
            try:
                if not other or not stale_tables(other, builder.warehouse, needed):
                    continue
                logger.info("%s: building %s first", name, tables[-1].name)
                theirs = Builder(other, builder.warehouse, builder.model_pool, builder.run_id)
                build_linked(theirs, needed, build)
                with builder.warehouse.lock(name):
                    for each in needed:
                        if not theirs.is_fresh(each):
                            build(theirs, each)
            except CalibrantError as error:
                logger.warning("%s is read as it was last built. %s", name, error)


def linked_experiments(experiment: Experiment) -> dict[str, Experiment]:
    """Return the other experiments that a run of this one may build, by name."""
    found = {experiment.name: experiment}
    waiting = [experiment]
    while waiting:
        own = waiting.pop()
        for name in (name for step in steps_of(CALIBRATE) for name in step.linked_tables(own)):
            if name not in found and (other := own.sibling(name)):
                found[name] = other
                waiting.append(other)
    return {name: other for name, other in found.items() if other is not experiment}
