"""A project: a folder with calibrant.yaml."""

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

from calibrant.config import Settings
from calibrant.errors import CalibrantError, first_line, suggest

CONFIG = "calibrant.yaml"
MAX_CONFIG_BYTES = 2**20
# Names become file names and partition keys.
SLUG = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}")


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings

    @property
    def warehouse_path(self) -> Path:
        return self.root / "warehouse"

    def with_settings(self, sections: Mapping[str, Mapping[str, Any]]) -> "Project":
        """The same project, with some keys of some sections changed."""
        if not sections:
            return self
        document = read_config(self.root / CONFIG)
        changed = {name: {**(document.get(name) or {}), **keys} for name, keys in sections.items()}
        return Project(self.root, validate({**document, **changed}))


def project_root() -> Path:
    return Path(os.environ.get("CALIBRANT_PROJECT") or ".").expanduser().resolve()


def load_project(root: Path | None = None) -> Project:
    root = (root or project_root()).resolve()
    if not (root / CONFIG).is_file():
        raise CalibrantError(
            f"There is no {CONFIG} in {root}. Go to a project's folder, set CALIBRANT_PROJECT, "
            "or make one with `calibrant init`."
        )
    return Project(root, validate(read_config(root / CONFIG)))


def read_config(path: Path) -> Any:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise CalibrantError(f"{CONFIG} is larger than the limit of {MAX_CONFIG_BYTES:,} bytes.")
    try:
        return parse_yaml(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise CalibrantError(f"{CONFIG} is not UTF-8. Save it again as UTF-8.") from error


def parse_yaml(text: str, source: str = CONFIG) -> Any:
    """YAML as mappings and lists that remember their comments."""
    try:
        document = YAML().load(text)
    except (YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        raise CalibrantError(f"{where}: {getattr(error, 'problem', None) or first_line(error)}.") from error
    return CommentedMap() if document is None else document


def format_yaml(document: Any) -> str:
    text = io.StringIO()
    writer = YAML()
    writer.width = 4096
    writer.dump(document, text)
    return text.getvalue()


def validate(document: Any) -> Settings:
    try:
        settings = Settings.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))  # less a union's own names
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "model_type":
            message = "expected keys with values, such as `path: data.csv`"
        raise CalibrantError(f"{CONFIG}{f', {key}' if key else ''}: {message}") from error
    _check_names(settings)
    return settings


def _check_names(settings: Settings) -> None:
    sections: Mapping[str, Mapping[str, object]] = {"models": settings.models, "datasets": settings.datasets}
    for section, entries in sections.items():
        for name in entries:
            if not SLUG.fullmatch(name):
                raise CalibrantError(
                    f"{name!r} cannot name one of the {section}. Use up to 80 letters, digits, dots, "
                    "hyphens and underscores, starting with a letter or digit."
                )
    named = [
        *(("hedging.raters", rater) for rater in settings.hedging.raters),
        ("hedging.editor", settings.hedging.editor),
    ]
    for name, dataset in settings.datasets.items():
        named += [(f"datasets.{name}.models", model) for model in dataset.models or []]
        named.append((f"datasets.{name}.judge.model", dataset.judge.model))
    for key, model in named:
        if isinstance(model, str) and model not in settings.models:
            raise CalibrantError(f"{CONFIG}, {key}: there is no model {model!r}. {suggest(model, settings.models)}")
