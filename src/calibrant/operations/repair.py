"""Find damaged tables before a run: delete those that can be rebuilt, and refuse to go on without the others."""

import logging

from calibrant import tables
from calibrant.errors import CalibrantError
from calibrant.steps.experiments import Experiment
from calibrant.steps.graph import all_steps
from calibrant.steps.step import Step
from calibrant.store.warehouse import DamagedFileError, Warehouse

logger = logging.getLogger(__name__)


def repair_tables(experiment: Experiment, warehouse: Warehouse) -> None:
    """Only a file that is not what `lineage` says was written is opened, so this costs nothing on a normal night."""
    written = warehouse.current(experiment.name)
    for step in all_steps():
        if step.name in written or not warehouse.parts(step.table, experiment.name):
            continue
        with warehouse.lock(experiment.name):
            for part in warehouse.parts(step.table, experiment.name):
                _repair_part(step, experiment, warehouse, part)


def _repair_part(step: Step, experiment: Experiment, warehouse: Warehouse, part: int) -> None:
    path = warehouse.path(step.table, experiment.name, part)
    try:
        warehouse.read_part(step.table, experiment.name, part)
    except DamagedFileError as error:
        holds_deleted_logs = step.table is tables.EXAMPLES and experiment.dataset.keep_labelled
        if step.keeps_history or holds_deleted_logs:
            raise CalibrantError(
                f"{path} is damaged, and holds history that cannot be rebuilt. Restore it from a backup, or "
                f"delete it to start {step.name} afresh."
            ) from error
        path.unlink()
        logger.warning("%s was damaged, and will be rebuilt.", path)
