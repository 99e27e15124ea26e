"""Settings that are given on the command line."""

import re
from collections.abc import Sequence
from typing import Any

from calibrant.config import Budget
from calibrant.config.project import Project, parse_yaml
from calibrant.errors import CalibrantError, suggest


def read_settings(entry: dict[str, Any], settings: Sequence[str], example: str) -> dict[str, Any]:
    """Return the entry, with each `--set KEY=VALUE` put into it."""
    for key, value in (read_pair(text, "--set", example) for text in settings):
        *parents, last = key.split(".")
        section = entry
        for parent in parents:
            section = section.setdefault(parent, {})
            if not isinstance(section, dict):
                raise CalibrantError(f"--set {key}: {parent} is already set. Give it once.")
        # A lone mark such as | or ; is text, whatever YAML would make of it.
        section[last] = parse_yaml(value, f"--set {key}") if re.search(r"\w", value) else value
    return entry


def with_budget(project: Project, limits: Sequence[str]) -> Project:
    """Return the project, with each `--budget` overriding that limit of its own budget."""
    budget = {}
    for limit in limits:
        unit, _, amount = (part.strip().lower() for part in limit.rpartition("="))
        if unit and unit not in Budget.model_fields:
            raise CalibrantError(f"--budget {limit}: there is no such limit. {suggest(unit, Budget.model_fields)}")
        if not re.fullmatch(r"\d*\.?\d+(e\d{1,2})?", amount):
            raise CalibrantError(f"--budget {limit} needs a plain number, as in --budget 2.5 or --budget tokens=1e6.")
        budget[unit or "cost"] = float(amount)
    return project.with_settings({"budget": budget} if budget else {})


def read_pair(text: str, flag: str, example: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise CalibrantError(f"{flag} {text} is not a pair. Write it as in {flag} {example}.")
    return key.strip(), value.strip()
