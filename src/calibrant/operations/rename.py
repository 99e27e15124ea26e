"""Give a dataset another name, keeping the history of its experiments."""

import shutil
from typing import Any

import polars as pl

from calibrant import tables
from calibrant._internal.files import atomic_write
from calibrant.config.project import CONFIG, Project, validate
from calibrant.datasets.forgotten import forgotten_path
from calibrant.datasets.review_labels import ReviewLabels
from calibrant.doubt.tables import PPO_RUNS
from calibrant.errors import CalibrantError, suggest
from calibrant.hedging.tables import BETAS
from calibrant.operations.alerts import copy_reported_alarms
from calibrant.operations.prune import lock_idle, remove_results
from calibrant.operations.publish import publish
from calibrant.operations.scaffolding import editing_config
from calibrant.store.warehouse import Warehouse


def rename_dataset(project: Project, old: str, new: str) -> dict[str, str]:
    """Rename it in calibrant.yaml, unless a person already has, and move its results. Return the experiments' names.

    The results are copied first and the old ones removed last, so nothing is lost if this is cut short.
    """
    warehouse = Warehouse(project.warehouse_path)
    datasets, stored = project.settings.datasets, warehouse.experiments()
    suffixes = ["", *(f"__{model}" for model in project.settings.models)]
    names = {old + suffix: new + suffix for suffix in suffixes}
    moves = {source: target for source, target in names.items() if source in stored}
    if old not in datasets and not (moves and new in datasets):
        raise CalibrantError(f"There is no dataset {old!r}. {suggest(old, datasets)}")
    if old in datasets and new.lower() in map(str.lower, datasets):
        raise CalibrantError(f"There is already a dataset called {new} in {CONFIG}. Choose another name.")
    if taken := [target for target in moves.values() if target in stored]:
        raise CalibrantError(
            f"{taken[0]} has results of its own. Delete them first, with `calibrant prune {taken[0]}`."
        )
    label_files = {ReviewLabels(project.root, a).path: ReviewLabels(project.root, b).path for a, b in names.items()}
    label_files = {source: target for source, target in label_files.items() if source.exists()}
    if clashes := [b for a, b in label_files.items() if b.exists() and b.read_bytes() != a.read_bytes()]:
        raise CalibrantError(f"{clashes[0]} has labels of its own. Move it away first, or choose another name.")

    with lock_idle(warehouse, moves):
        with editing_config(project.root) as document:
            _rename_in_config(document, old, new, names)
            validate(document)
            if forgotten_path(project.root, old).exists():
                shutil.copyfile(forgotten_path(project.root, old), forgotten_path(project.root, new))
            for source_file, target_file in label_files.items():
                shutil.copyfile(source_file, target_file)
            for source, target in moves.items():
                _copy_results(warehouse, source, target)
        publish(project, moves.values())
        for source in moves:
            remove_results(project, source)
        forgotten_path(project.root, old).unlink(missing_ok=True)
        for source_file, target_file in label_files.items():
            source_file.replace(target_file)
    return moves


def _rename_in_config(document: Any, old: str, new: str, experiments: dict[str, str]) -> None:
    datasets = document["datasets"]
    if (dataset := validate(document).datasets.get(old)) and dataset.gateway.model:
        datasets[old]["log_served"] = dataset.log_served  # its logs stay where a running server writes them
    if old in datasets:
        datasets.insert(list(datasets).index(old), new, datasets.pop(old))
    for entry in datasets.values():
        for key in ("adapter", "platt_from"):
            if entry.get(key) in experiments:
                entry[key] = experiments[entry[key]]
        if entry.get("second_opinions"):
            entry["second_opinions"] = [experiments.get(name, name) for name in entry["second_opinions"]]
    for cascade in (document.get("cascades") or {}).values():
        cascade["stages"] = [experiments.get(name, name) for name in cascade["stages"]]
    doubt = document.get("doubt") or {}
    if doubt.get("scheduled"):
        doubt["scheduled"] = [experiments.get(name, name) for name in doubt["scheduled"]]


def _copy_results(warehouse: Warehouse, source: str, target: str) -> None:
    for source_folder, target_folder in zip(warehouse.folders(source), warehouse.folders(target), strict=True):
        if source_folder.exists():
            with atomic_write(target_folder) as draft:
                shutil.copytree(source_folder, draft)
    copy_reported_alarms(warehouse, source, target)
    renamed_cells = {
        tables.CALIBRATORS.name: pl.col("path").str.replace(f"/{source}/", f"/{target}/", literal=True),
        PPO_RUNS.name: pl.col("adapter_path").str.replace(f"/{source}/", f"/{target}/", literal=True),
        BETAS.name: pl.col("scaled_by").replace(source, target),
    }
    warehouse.copy_tables(source, target, renamed_cells)
