"""Finding a project, which is a folder with a calibrant.yaml, and reading and checking that file."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError

from calibrant._internal.urls import is_url
from calibrant.config import DEFAULT_WAREHOUSE, Model, Settings
from calibrant.errors import CalibrantError, SettingsError, first_line, suggest

CONFIG = "calibrant.yaml"
MAX_CONFIG_BYTES = 2**20
YAML_LINE_WIDTH = 4096  # wide enough that saving the file never wraps a user's lines
# The names of models and datasets become file names and Dagster partition keys.
VALID_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}")


@dataclass(frozen=True)
class Project:
    """A project's folder, and its validated settings."""

    root: Path
    settings: Settings

    @property
    def warehouse_path(self) -> Path:
        return _from_root(self.root, self.settings.warehouse)

    @property
    def publish_url(self) -> str | None:
        target = self.settings.publish
        if not target or is_url(target):
            return target
        folder = _from_root(self.root, target)
        if folder == self.warehouse_path:
            raise CalibrantError(f"{CONFIG}, publish: that is the warehouse itself. Name another folder.")
        return str(folder)

    def with_settings(self, sections: Mapping[str, Mapping[str, Any]]) -> "Project":
        """Return the project with some settings overridden, as in `{"doubt": {"epochs": 1}}`. Nothing is saved."""
        if not sections:
            return self
        document = read_config(self.root / CONFIG)
        changed = {name: {**(document.get(name) or {}), **keys} for name, keys in sections.items()}
        return Project(self.root, validate({**document, **changed}))


def find_warehouse(root: Path) -> Path:
    """Return a project's warehouse. No other setting is checked, so that a mistake in one cannot stop a service."""
    if not (root / CONFIG).is_file():
        return root / DEFAULT_WAREHOUSE
    try:
        document = read_config(root / CONFIG)
    except CalibrantError:
        line = re.search(r"(?m)^warehouse:.*", (root / CONFIG).read_text(errors="replace"))
        document = parse_yaml(line[0] if line else "")
    setting = document.get("warehouse") if isinstance(document, dict) else None
    return _from_root(root, str(setting or DEFAULT_WAREHOUSE))


def _from_root(root: Path, folder: str) -> Path:
    return Path(os.path.normpath(root / Path(folder).expanduser()))


def project_root() -> Path:
    """Return the folder that CALIBRANT_PROJECT names, or else the working folder."""
    return Path(os.environ.get("CALIBRANT_PROJECT") or ".").expanduser().resolve()


def load_project(root: Path | None = None) -> Project:
    """Read and validate the project in `root`, which is `project_root()` by default."""
    root = (root or project_root()).resolve()
    return Project(root, validate(read_config(require_config(root))))


def require_config(root: Path) -> Path:
    if not (root / CONFIG).is_file():
        raise CalibrantError(
            f"There is no {CONFIG} in {root}. Go to a project's folder, set CALIBRANT_PROJECT, "
            "or make one with `calibrant init`."
        )
    return root / CONFIG


def read_config(path: Path) -> Any:
    """Read and parse a calibrant.yaml, without validating it."""
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise CalibrantError(f"{CONFIG} is larger than the limit of {MAX_CONFIG_BYTES:,} bytes.")
    try:
        return parse_yaml(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise CalibrantError(f"{CONFIG} is not UTF-8. Save it again as UTF-8.") from error


def parse_yaml(text: str, source: str = CONFIG) -> Any:
    """Parse YAML into mappings and lists that keep their comments. `source` names the text in an error message."""
    try:
        document = YAML().load(text)
    except (YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{source}, line {mark.line + 1}" if mark else source
        problem = getattr(error, "problem", None) or first_line(error)
        raise CalibrantError(f"{location}: {problem}.") from error
    return CommentedMap() if document is None else document


def format_yaml(document: Any) -> str:
    """Return a document as YAML text, with the comments that `parse_yaml` kept."""
    text = io.StringIO()
    writer = YAML()
    writer.width = YAML_LINE_WIDTH
    writer.dump(document, text)
    return text.getvalue()


def validate(document: Any) -> Settings:
    """Return the settings that a parsed calibrant.yaml holds. Raise for its first mistake, naming the key."""
    try:
        settings = Settings.model_validate(document)
    except ValidationError as error:
        raise _first_problem(error) from error
    _check_names(settings)
    _check_model_references(settings)
    return settings


def _first_problem(error: ValidationError) -> SettingsError:
    """Return pydantic's first complaint as one line, such as `calibrant.yaml, models.small: unknown key ...`."""
    # A union has a complaint for each of its members, of which ours says the most.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "value_error")
    # For a union, pydantic puts the member's type in the path, as in `function-after[...]`. The user never wrote that.
    key = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))
    if problem["type"] == "model_type":
        return SettingsError(CONFIG, key, "expected keys with values, such as `path: data.csv`")
    return SettingsError(CONFIG, key, problem["msg"].removeprefix("Value error, "))


def _check_names(settings: Settings) -> None:
    """Raise if the name of a model, a dataset or a cascade is taken, or is not safe to use as a file name."""
    folders = [os.path.normpath(each.log_served) for each in settings.datasets.values() if each.log_served]
    if len(set(folders)) < len(folders):
        raise CalibrantError(f"{CONFIG}: two datasets have the same log_served. Give each a folder of its own.")
    for name in settings.cascades:
        if any(f"{name}__".startswith(f"{dataset}__") for dataset in settings.datasets):
            raise CalibrantError(
                f"{CONFIG}, cascades: {name} is the name of a dataset or its experiment. Choose another."
            )
    for section in ("models", "datasets", "cascades"):
        for name in getattr(settings, section):
            if not VALID_NAME.fullmatch(name):
                raise CalibrantError(
                    f"{name!r} cannot name one of the {section}. Use up to 80 letters, digits, dots, "
                    "hyphens and underscores, starting with a letter or digit."
                )


def _check_model_references(settings: Settings) -> None:
    """Raise if a setting names a model that is not in `models`."""
    references: list[tuple[str, Model | str | None]] = [("hedging.raters", rater) for rater in settings.hedging.raters]
    references.append(("hedging.editor", settings.hedging.editor))
    for name, dataset in settings.datasets.items():
        references += [(f"datasets.{name}.models", model) for model in dataset.models or []]
        references.append((f"datasets.{name}.gateway", dataset.gateway.model))
        references.append((f"datasets.{name}.judge.model", dataset.judge.model))
        references.append((f"datasets.{name}.claims.splitter", dataset.claims.splitter))
        references.append((f"datasets.{name}.claims.judge", dataset.claims.judge))
    for key, model in references:
        if isinstance(model, str) and model not in settings.models:
            raise SettingsError(CONFIG, key, f"there is no model {model!r}. {suggest(model, settings.models)}")
    for name, dataset in settings.datasets.items():
        if dataset.gateway.model and settings.models[dataset.gateway.model].engine != "openai":
            problem = f"{dataset.gateway.model} needs engine: openai. Serve a local model first, as with `vllm serve`."
            raise SettingsError(CONFIG, f"datasets.{name}.gateway", problem)
