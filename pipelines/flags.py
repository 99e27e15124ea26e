"""Settings that are given on the command line."""

import re
from collections.abc import Sequence
from typing import Any

from calibrant.errors import CalibrantError
from calibrant.project import parse_yaml


def read_settings(entry: dict[str, Any], settings: Sequence[str], example: str) -> dict[str, Any]:
    """The entry, with each `--set KEY=VALUE` put into it."""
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


def read_pair(text: str, flag: str, example: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise CalibrantError(f"{flag} {text} is not a pair. Write it as in {flag} {example}.")
    return key.strip(), value.strip()
