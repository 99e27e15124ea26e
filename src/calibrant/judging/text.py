"""Finds JSON within a text."""

import json
from typing import Any


def first_json(text: str) -> Any:
    """Return the list that the text starts with, or else its first JSON object. None if there is no valid one."""
    start = text.find("[" if text.lstrip().startswith("[") else "{")
    if start < 0:
        return None
    try:
        document, _end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except (RecursionError, ValueError):
        return None
    return document
