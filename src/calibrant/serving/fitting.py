"""`calibrant.fit`: the pipeline's own steps on a frame, in a temporary project and without Dagster."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from calibrant import tables
from calibrant._internal.urls import is_url
from calibrant.calibration.champion import find_champion
from calibrant.calibration.erasing import with_text
from calibrant.calibration.rows import MIN_LABELS
from calibrant.config import Dataset, Settings
from calibrant.config.calibration import Decisions
from calibrant.config.project import Project, validate
from calibrant.datasets.frames import NAME, as_sheet
from calibrant.datasets.reading import read_dataset, read_layout
from calibrant.engines.model_pool import ModelPool
from calibrant.errors import CalibrantError, SettingsError, suggest
from calibrant.serving.calibrator import Calibrator
from calibrant.steps.building import Builder
from calibrant.steps.experiments import list_experiments
from calibrant.steps.graph import upstream_of
from calibrant.steps.status import remarks
from calibrant.store.warehouse import Warehouse
from calibrant.tables.listing import TABLES

DATASET, FILE = "frame", "frame.parquet"
LABELS_ENDING = ".labels.parquet"
NEEDS_A_PROJECT = {"path", "datasets", "cascades", "warehouse", "publish", "log_served", "keep_labelled", "exclude"}


def fit(frame: Any, *, cache: str | os.PathLike[str] | None = None, **settings: Any) -> Calibrator:
    """Fit a calibrator on answers, with no project. It is the one that a project would fit on these rows.

    With under ten training labels it gives each row a `percentile`, and no `probability`.

    Args:
        frame: A Polars or pandas frame, an Arrow table, a list of dicts, or a file's path, with a dataset's columns.
        cache: The folder in which language models' replies are kept. By default it is in the user's cache folder.
        settings: Keys of a dataset, such as `columns` or `task`, and of a project, such as `seed` or `encoder`.
            `labels` may be in any of the forms of `frame`.
    """
    reply_cache = (Path(cache).expanduser() if cache else user_cache_path("calibrant")) / "cache.sqlite"
    with tempfile.TemporaryDirectory() as folder:
        try:
            return _fit_in(Path(folder), frame, settings, reply_cache)
        except SettingsError as error:
            key = error.key.removeprefix(f"datasets.{DATASET}").lstrip(".")
            raise CalibrantError(f"{key}: {error.problem}" if key else error.problem) from error
        except CalibrantError as error:  # rows in memory have no file name that the caller knows
            raise CalibrantError(str(error).replace(FILE, NAME).replace(LABELS_ENDING, "")) from error


def _fit_in(root: Path, frame: Any, settings: dict[str, Any], reply_cache: Path) -> Calibrator:
    project = Project(root, validate(_as_config(settings, frame, root)))
    if not (project.settings.models or read_layout(root, project.settings.datasets[DATASET]).has_answers):
        raise CalibrantError(
            f"{NAME} has no column answer, with the model's answers, and no model is set to give them."
        )
    (experiment, *others) = list_experiments(project).of_dataset(DATASET)
    if others:
        raise CalibrantError("A calibrator is for one model's answers. Give one model.")
    read_dataset(root, experiment.dataset, project.settings.test_share)  # a night would set bad rows aside, unseen here
    warehouse = Warehouse(project.warehouse_path)
    with closing(ModelPool(project, reply_cache=reply_cache)) as model_pool:
        builder = Builder(experiment, warehouse, model_pool, run_id="fit")
        for step in upstream_of([tables.METRICS, tables.THRESHOLDS]):
            builder.build(step)
    champion = find_champion(warehouse, warehouse.read(tables.CALIBRATORS, experiment.name))
    # Many labels, of which nothing can be made, are a mistake that a ranking would hide.
    n_labels = warehouse.read(tables.ANSWERS, experiment.name)["correct"].count()
    if not champion or (n_labels >= MIN_LABELS and not champion.is_calibrated):
        raise CalibrantError(_why_no_champion(warehouse, experiment.name))
    warnings = remarks(experiment.name, warehouse, TABLES.values()).warnings
    metrics = warehouse.read(tables.METRICS, experiment.name)
    return Calibrator(with_text(champion, warehouse, experiment.name), metrics=metrics, warnings=warnings)


def _why_no_champion(warehouse: Warehouse, name: str) -> str:
    for reason in warehouse.read(tables.CALIBRATORS, name).filter(status="held")["reason"]:
        return f"{reason}. Correct them or, if a lower score is surer, set scores={{NAME: {{'lower_is_surer': True}}}}."
    return (warehouse.current(name)[tables.CALIBRATORS.name].note or "").partition(" Next:")[0]


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _path_of(frame: Any, root: Path, file: str) -> str:
    """Return where the project finds these rows. Rows in memory are written to `file`, in its own folder."""
    if _is_path(frame):
        return os.fspath(frame) if is_url(os.fspath(frame)) else str(Path(frame).expanduser().resolve())
    sheet = as_sheet(frame)
    if sheet.rows.is_empty():
        raise CalibrantError(f"{file} has no rows.")
    sheet.rows.select(sheet.headers).write_parquet(root / file)
    return file


def _label_paths(labels: Any, root: Path) -> list[str]:
    """`labels` is one file or frame, or a list of them. A list of dicts is one frame."""
    is_several = isinstance(labels, list | tuple) and not any(isinstance(each, Mapping) for each in labels)
    given = labels if is_several else [labels]
    return [_path_of(each, root, f"labels {number}{LABELS_ENDING}") for number, each in enumerate(given, 1)]


def _as_config(settings: dict[str, Any], frame: Any, root: Path) -> dict[str, Any]:
    known = (Dataset.model_fields.keys() | Settings.model_fields.keys()) - NEEDS_A_PROJECT
    for key in settings.keys() - known:
        remedy = f"Pass decisions={{{key!r}: ...}}." if key in Decisions.model_fields else suggest(key, known)
        raise CalibrantError(f"fit takes no setting {key!r}. {remedy}")
    # A project defines `models`, where a dataset only names them.
    of_project = {key: value for key, value in settings.items() if key == "models" or key not in Dataset.model_fields}
    dataset = {key: value for key, value in settings.items() if key not in of_project}
    if dataset.get("labels") is not None:
        dataset["labels"] = _label_paths(dataset["labels"], root)
    if isinstance(judge := dataset.get("judge"), Mapping) and _is_path(judge.get("database")):
        dataset["judge"] = {**judge, "database": str(Path(judge["database"]).expanduser().resolve())}
    return {**of_project, "datasets": {DATASET: {"path": _path_of(frame, root, FILE), **dataset}}}
