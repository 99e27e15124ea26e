"""`calibrant add`: check a file, say what was understood, and register it in calibrant.yaml."""

import os
import re
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from calibrant._internal.urls import is_url
from calibrant.cli.display import print_result
from calibrant.cli.flags import read_pair, read_settings
from calibrant.cli.preview import Preview, print_preview
from calibrant.config.project import CONFIG, Project, read_config, validate
from calibrant.config.services import hosted_entry
from calibrant.datasets.forgotten import read_forgotten
from calibrant.datasets.formats import find_reader, recognise_format
from calibrant.datasets.memory import Memory
from calibrant.datasets.reading import read_dataset, read_layout
from calibrant.datasets.rejections import Rejections
from calibrant.errors import CalibrantError, suggest
from calibrant.operations.scaffolding import SCAFFOLD, editing_config, make_project
from calibrant.scoring.registry import find_methods
from calibrant.steps.experiments import Experiment, list_experiments
from calibrant.store.warehouse import Warehouse
from calibrant.tables import LATE_LABELS


class NewModel(NamedTuple):
    name: str | None  # the model that answers the dataset
    server: dict[str, str]  # further keys of its entry, or of that of the gateway's model


def describe_entry(root: Path, columns: Sequence[str], settings: Sequence[str], **flags: Any) -> dict[str, Any]:
    """Build a dataset's entry in calibrant.yaml, or some keys of it, from the command's flags."""
    entry = {key: value for key, value in flags.items() if value is not None}
    if "path" in entry:
        entry["path"] = from_project(root, entry["path"])
    if "labels" in entry:
        globs = [from_project(root, pattern) for pattern in entry["labels"]]
        entry["labels"] = globs[0] if len(globs) == 1 else globs
    for field, header in (read_pair(text, "--column", "question=Prompt") for text in columns):
        entry.setdefault("columns", {})[field] = header or None
    return read_settings(entry, settings, "scores.stated.scale=10")


def from_project(root: Path, file: str) -> str:
    """Make a path relative to the project if it lies within it, so that the project can be moved."""
    if is_url(file):
        return file
    path = Path(os.path.abspath(Path(file).expanduser()))  # noqa: PTH100  # a link such as latest.csv stays one
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def add(root: Path, name: str, entry: dict[str, Any], model: NewModel, replace: bool) -> None:
    """Read the dataset, and register it. Nothing is written unless all of it can be read."""
    if not entry.keys() & {"path", "gateway"}:
        raise CalibrantError("Give a file, or --gateway MODEL to log a model's live answers.")
    trial = read_config(root / CONFIG if (root / CONFIG).exists() else SCAFFOLD / CONFIG)
    as_given = validate(_with_dataset(deepcopy(trial), name, entry, model, replace=True)).datasets[name]
    if "path" not in entry:
        _add_gateway(root, name, entry, model, replace)
        return
    if form := recognise_format(root, as_given):
        entry = {"path": entry["path"], "format": form, **entry}
    project = Project(root, validate(_with_dataset(trial, name, entry, model, replace)))
    listing = list_experiments(project)
    preview = check_dataset(project, name, max_rejected_share=None)
    waits_for_model = not project.settings.models and not preview.reading.examples["recorded_answer"].count()
    experiments = [] if waits_for_model else listing.of_dataset(name)
    make_project(root)
    with editing_config(root) as document:  # read again, in case another `add` finished meanwhile
        _with_dataset(document, name, entry, model, replace)

    # Nothing is printed before this, since a reader such as `head` may end the command at any line.
    if form:
        print_result(f"Recognised the format {form}: {find_reader(form).description}")
    print_preview(preview)
    print_result(f"\nAdded {name} to {root / CONFIG}.", "bold")
    asked = experiments[0].model if model.name and experiments else None
    if asked and asked.base_url:
        key = f", with the key in {asked.api_key_env}" if asked.api_key_env else ""
        print_result(f"A run sends its questions to {asked.model} at {asked.base_url}{key}. Its entry is under models.")
    print_result(
        f"Next: calibrant run {' '.join(experiment.name for experiment in experiments)}"
        if experiments
        else listing.problems[name]
    )


def _add_gateway(root: Path, name: str, entry: dict[str, Any], model: NewModel, replace: bool) -> None:
    make_project(root)
    with editing_config(root) as document:
        project = Project(root, validate(_with_dataset(document, name, entry, model, replace)))
        experiment = Experiment(name, project, name, None)
        calls = {call.purpose for method in find_methods(experiment.method_names) for call in method.calls} - {"answer"}
    live = experiment.live_model
    assert live
    key = f", with the key in {live.api_key_env}" if live.api_key_env else ""
    print_result(f"Added {name} to {root / CONFIG}.", "bold")
    print_result(f"The gateway passes its chats to {live.model} at {live.base_url}{key}.")
    print_result(f"It logs their text and the answers in the folder {experiment.dataset.log_served}.")
    if calls:
        asked = [f"{project.settings.sampling.samples} samples" if call == "sample" else call for call in sorted(calls)]
        print_result(f"For each answer it also asks for {' and '.join(asked)}. To spend less, set methods or sampling.")
    print_result(
        f"Next: run calibrant serve, and give your client the base_url http://127.0.0.1:8000/v1/experiments/{name}"
    )


def check_dataset(project: Project, name: str, max_rejected_share: float | None) -> Preview:
    """Read a dataset, and return what was understood. See `Rejections` for the share."""
    root, dataset = project.root, project.settings.datasets[name]
    # Labels that an earlier run matched to their rows stay with them.
    late_labels = Warehouse(project.warehouse_path).read(LATE_LABELS, name)
    memory = Memory(late_labels=late_labels, forgotten=read_forgotten(root, name))
    rejections = Rejections(max_rejected_share, memory.forgotten["example_id"])
    reading = read_dataset(root, dataset, project.settings.test_share, rejections, memory)
    return Preview(dataset, read_layout(root, dataset), reading, rejections.to_frame())


def _with_dataset(document: Any, name: str, entry: dict[str, Any], model: NewModel, replace: bool) -> Any:
    validate(document)
    if model.name:
        entry = {**entry, "models": [_model_name(_section(document, "models"), model.name, model.server)]}
    gateway = entry.get("gateway")
    if live := gateway.get("model") if isinstance(gateway, dict) else gateway:
        live = _model_name(_section(document, "models"), str(live), model.server)
        entry = {**entry, "gateway": {**gateway, "model": live} if isinstance(gateway, dict) else live}
    datasets = _section(document, "datasets")
    if datasets.get(name, entry) != entry and not replace:
        raise CalibrantError(
            f"There is already a dataset called {name}. Choose another name, pass --replace, "
            "or change some of its settings with `calibrant edit`."
        )
    datasets[name] = entry
    return document


def _section(document: Any, key: str) -> Any:
    if not document.get(key):
        document[key] = {}
    return document[key]


def _model_name(models: Any, model: str, server: dict[str, str]) -> str:
    """Return the model's name under `models`. A hosted model, a Hugging Face name or a folder is added there."""
    for name, entry in sorted(models.items(), key=lambda item: item[0] != model):
        if model in (name, entry["model"]) and server.items() <= dict(entry).items():
            return str(name)
    # A service's key must not go to another address, just because the model has that service's name.
    entry = {"model": model, **({} if "base_url" in server else hosted_entry(model) or {}), **server}
    if "/" not in model and "base_url" not in entry:
        known = f" {suggest(model, models)}" if models else ""
        raise CalibrantError(
            f"There is no model {model!r}.{known} For a server's, add --base-url https://HOST/v1, and "
            "--api-key-env with the variable that holds its key."
        )
    name = re.sub(r"[^\w.-]+", "-", Path(model).name.lower())
    if name in models:
        raise CalibrantError(f"Another model is already called {name}. Add {model} under models in {CONFIG}.")
    models[name] = entry
    return name
