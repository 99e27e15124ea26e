"""Find damaged tables before a run: delete those that can be rebuilt, and refuse to go on without the others."""

import json
import logging

from calibrant import tables
from calibrant.datasets.reading import all_files
from calibrant.datasets.sources import is_deleted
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
        holds_deleted_logs = step.table is tables.EXAMPLES and _has_deleted_logs(experiment, warehouse)
        if step.keeps_history or holds_deleted_logs:
            raise CalibrantError(
                f"{path} is damaged, and holds history that cannot be rebuilt. Restore it from a backup, or "
                f"delete it to start {step.name} afresh."
            ) from error
        path.unlink()
        logger.warning("%s was damaged, and will be rebuilt.", path)


def _has_deleted_logs(experiment: Experiment, warehouse: Warehouse) -> bool:
    """Whether `examples` may be the only copy of some labelled rows, since a file that it once read is gone."""
    dataset, root = experiment.dataset, experiment.project.root
    writes = warehouse.read(tables.LINEAGE, experiment.name).filter(table_name=tables.EXAMPLES.name)
    once_read = {file["path"] for settings in writes["settings"] for file in json.loads(settings).get("files", [])}
    unlisted = once_read - {source.name for source in all_files(root, dataset, experiment.name)}
    return dataset.keep_labelled and any(is_deleted(root, name) for name in unlisted if not dataset.excludes(name))
