"""`calibrant edit`: change some of a dataset's settings, and keep the rest."""

from collections.abc import Mapping
from typing import Any

from calibrant.cli.add import check_dataset
from calibrant.cli.display import print_result
from calibrant.cli.preview import print_preview
from calibrant.config.project import CONFIG, Project, read_config, validate
from calibrant.errors import CalibrantError, suggest
from calibrant.operations.scaffolding import editing_config


def edit(project: Project, name: str, changes: dict[str, Any]) -> None:
    """Read the dataset with the changed settings, and save them. Rows that a night would set aside are only named."""
    if name not in project.settings.datasets:
        raise CalibrantError(f"There is no dataset {name!r}. {suggest(name, project.settings.datasets)}")
    if not changes:
        raise CalibrantError("Say what to change, with --labels, --column or --set.")
    if "labels" in changes and "columns" in changes:
        changes["label_columns"] = changes.pop("columns")
    trial = read_config(project.root / CONFIG)
    _merge(trial["datasets"][name], changes)
    preview = check_dataset(Project(project.root, validate(trial)), name, project.settings.nightly.max_rejected_share)
    with editing_config(project.root) as document:
        _merge(document["datasets"][name], changes)
    print_preview(preview)
    print_result(f"\nChanged {name} in {project.root / CONFIG}.", "bold")
    print_result(f"Next: calibrant run {name}")


def _merge(entry: Any, changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(entry.get(key), dict):
            _merge(entry[key], value)
        else:
            entry[key] = value
