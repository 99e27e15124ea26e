"""`calibrant.fit`: the pipeline's own steps on a frame, in a temporary project and without Dagster."""

import os
import re
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from calibrant import tables
from calibrant._internal.urls import is_url
from calibrant.config import Dataset, Settings
from calibrant.config.calibration import Decisions
from calibrant.config.project import CONFIG, Project, validate
from calibrant.datasets.reading import read_dataset, read_layout
from calibrant.engines.model_pool import ModelPool
from calibrant.errors import CalibrantError, suggest
from calibrant.serving.calibrator import Calibrator, open_champion
from calibrant.serving.frames import NAME, as_sheet
from calibrant.steps.building import Builder
from calibrant.steps.experiments import list_experiments
from calibrant.steps.graph import upstream_of
from calibrant.steps.status import remarks
from calibrant.store.warehouse import Warehouse

DATASET, FILE = "frame", "frame.parquet"
NEEDS_A_PROJECT = {"path", "datasets", "cascades", "warehouse", "publish", "log_served", "keep_labelled"}


def fit(frame: Any, **settings: Any) -> Calibrator:
    """Fit a calibrator on labelled answers, with no project. It is the one that a project would fit on these rows.

    Args:
        frame: A Polars or pandas frame, an Arrow table, a list of dicts, or a file's path, with a dataset's columns.
        settings: Keys of a dataset, such as `columns` or `task`, and of a project, such as `seed` or `encoder`.
    """
    with tempfile.TemporaryDirectory() as folder:
        try:
            return _fit_in(Path(folder), frame, settings)
        except CalibrantError as error:
            raise CalibrantError(_without_a_project(str(error).replace(f" (from {folder})", ""))) from error


def _without_a_project(message: str) -> str:
    """Reword a message for someone who has given arguments, and has no file of settings or command line."""
    message = re.sub(rf",? or in {CONFIG} with .*?\}}|{CONFIG}, |datasets\.{DATASET}\.", "", message)
    message = re.sub(r"--column (\w+)=(\w*)", r'columns={"\1": "\2"}', message)
    return message.replace("--set ", "the setting ").replace(FILE, NAME)


def _fit_in(root: Path, frame: Any, settings: dict[str, Any]) -> Calibrator:
    project = Project(root, validate(_as_config(settings, _path_of(frame, root))))
    if not (project.settings.models or read_layout(root, project.settings.datasets[DATASET]).has_answers):
        raise CalibrantError(
            f"{NAME} has no column answer, with the model's answers, and no model is set to give them."
        )
    (experiment, *others) = list_experiments(project).of_dataset(DATASET)
    if others:
        raise CalibrantError("A calibrator is for one model's answers. Give one model.")
    read_dataset(root, experiment.dataset, project.settings.test_share)  # a night would set bad rows aside, unseen here
    warehouse = Warehouse(project.warehouse_path)
    with closing(ModelPool(project)) as model_pool:
        builder = Builder(experiment, warehouse, model_pool, run_id="fit")
        for step in upstream_of([tables.METRICS, tables.THRESHOLDS]):
            builder.build(step)
    if warehouse.read(tables.CALIBRATORS, experiment.name).is_empty():
        if not warehouse.read(tables.ANSWERS, experiment.name)["correct"].count():
            raise CalibrantError("No answer has a label. Give the frame a column correct, or gold.")
        raise CalibrantError(warehouse.current(experiment.name)[tables.CALIBRATORS.name].note or "")
    warnings = remarks(experiment.name, warehouse, tables.TABLES.values()).warnings
    return open_champion(warehouse, experiment.name, warnings)


def _path_of(frame: Any, root: Path) -> str:
    if isinstance(frame, str | os.PathLike):
        return os.fspath(frame) if is_url(os.fspath(frame)) else str(Path(frame).expanduser().resolve())
    sheet = as_sheet(frame)
    if sheet.rows.is_empty():
        raise CalibrantError(f"{NAME} has no rows.")
    sheet.rows.select(sheet.headers).write_parquet(root / FILE)
    return FILE


def _as_config(settings: dict[str, Any], path: str) -> dict[str, Any]:
    known = (Dataset.model_fields.keys() | Settings.model_fields.keys()) - NEEDS_A_PROJECT
    for key in settings.keys() - known:
        remedy = f"Pass decisions={{{key!r}: ...}}." if key in Decisions.model_fields else suggest(key, known)
        raise CalibrantError(f"fit takes no setting {key!r}. {remedy}")
    # A project defines `models`, where a dataset only names them.
    of_project = {key: value for key, value in settings.items() if key == "models" or key not in Dataset.model_fields}
    dataset = {key: value for key, value in settings.items() if key not in of_project}
    if labels := dataset.get("labels"):
        dataset["labels"] = [_path_of(each, Path()) for each in (labels if isinstance(labels, list) else [labels])]
    return {**of_project, "datasets": {DATASET: {"path": path, **dataset}}}
