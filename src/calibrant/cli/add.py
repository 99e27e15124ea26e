"""`calibrant add`: check a file, say what was understood, and register it in calibrant.yaml."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from calibrant.cli.display import print_result
from calibrant.cli.flags import read_pair, read_settings
from calibrant.cli.preview import print_preview
from calibrant.config.project import CONFIG, Project, read_config, validate
from calibrant.config.services import hosted_entry
from calibrant.datasets.reading import read_dataset, read_layout
from calibrant.datasets.sources import HUB_PREFIX
from calibrant.errors import CalibrantError, suggest
from calibrant.operations.scaffolding import SCAFFOLD, editing_config, make_project
from calibrant.steps.experiments import list_experiments


def describe_entry(
    root: Path, file: str, columns: Sequence[str], settings: Sequence[str], **flags: Any
) -> dict[str, Any]:
    """Build a dataset's entry in calibrant.yaml from the command's flags."""
    entry: dict[str, Any] = {
        "path": from_project(root, file),
        **{key: value for key, value in flags.items() if value is not None},
    }
    if "labels" in entry:
        entry["labels"] = from_project(root, entry["labels"])
    for field, header in (read_pair(text, "--column", "question=Prompt") for text in columns):
        entry.setdefault("columns", {})[field] = header or None
    return read_settings(entry, settings, "scores.stated.scale=10")


def from_project(root: Path, file: str) -> str:
    """Make a path relative to the project if it lies within it, so that the project can be moved."""
    if file.startswith(HUB_PREFIX):
        return file
    path = Path(os.path.abspath(Path(file).expanduser()))  # noqa: PTH100  # a link such as latest.csv stays one
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def add(root: Path, name: str, entry: dict[str, Any], model: str | None, replace: bool) -> None:
    """Read the dataset, and register it. Nothing is written unless all of it can be read."""
    trial = read_config(root / CONFIG if (root / CONFIG).exists() else SCAFFOLD / CONFIG)
    project = Project(root, validate(_with_dataset(trial, name, entry, model, replace)))
    dataset = project.settings.datasets[name]
    reading = read_dataset(root, dataset, project.settings.test_share)
    listing = list_experiments(project)
    waits_for_model = not project.settings.models and not reading.examples["recorded_answer"].count()
    experiments = [] if waits_for_model else listing.of_dataset(name)
    make_project(root)
    with editing_config(root) as document:  # read again, in case another `add` finished meanwhile
        _with_dataset(document, name, entry, model, replace)
    print_preview(dataset, read_layout(root, dataset), reading)
    print_result(f"\nAdded {name} to {root / CONFIG}.", "bold")
    asked = experiments[0].model if model and experiments else None
    if asked and asked.base_url:
        key = f", with the key in {asked.api_key_env}" if asked.api_key_env else ""
        print_result(f"A run sends its questions to {asked.model} at {asked.base_url}{key}. Its entry is under models.")
    print_result(
        f"Next: calibrant run {' '.join(experiment.name for experiment in experiments)}"
        if experiments
        else listing.problems[name]
    )


def _with_dataset(document: Any, name: str, entry: dict[str, Any], model: str | None, replace: bool) -> Any:
    validate(document)
    if model:
        entry = {**entry, "models": [_model_name(_section(document, "models"), model)]}
    datasets = _section(document, "datasets")
    if datasets.get(name, entry) != entry and not replace:
        raise CalibrantError(f"There is already a dataset called {name}. Choose another name, or pass --replace.")
    datasets[name] = entry
    return document


def _section(document: Any, key: str) -> Any:
    if not document.get(key):
        document[key] = {}
    return document[key]


def _model_name(models: Any, model: str) -> str:
    """Return the model's name under `models`. A hosted model, a Hugging Face name or a folder is added there."""
    if model in models:
        return model
    for name, entry in models.items():
        if entry["model"] == model:
            return str(name)
    entry = hosted_entry(model) or {"model": model}
    if "/" not in model and "base_url" not in entry:
        known = f" {suggest(model, models)}" if models else ""
        raise CalibrantError(
            f"There is no model {model!r}.{known} For a server's, paste this under models in {CONFIG}, "
            "with its address:\n"
            f'  {model}: {{engine: openai, model: {model}, base_url: "https://HOST/v1", api_key_env: MY_KEY}}'
        )
    name = re.sub(r"[^\w.-]+", "-", Path(model).name.lower())
    if name in models:
        raise CalibrantError(f"Another model is already called {name}. Add {model} under models in {CONFIG}.")
    models[name] = entry
    return name
