"""Entries of `models` for the hosted services, told from a model's name."""

import re
from typing import NamedTuple


class Service(NamedTuple):
    names: str  # a pattern for its models' names
    base_url: str
    api_key_env: str | None


SERVICES = [
    Service(r"(?:ft:|chat)?gpt-\d.*|o\d(?:-.*)?", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    Service(r"claude-.*", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    Service(r"gemini-.*", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    # These have no weights on the hub, whose names look alike.
    Service(
        r"openai/(?:gpt-\d|o\d).*|anthropic/claude-.*|google/gemini-.*|x-ai/grok-.*",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
    ),
    Service(r"[\w.-]+:[\w.-]+", "http://127.0.0.1:11434/v1", None),  # Ollama
]


def hosted_entry(model: str) -> dict[str, str] | None:
    """The entry for a model whose name shows which service has it."""
    for service in SERVICES:
        if re.fullmatch(service.names, model):
            key = {"api_key_env": service.api_key_env} if service.api_key_env else {}
            return {"engine": "openai", "model": model, "base_url": service.base_url, **key}
    return None
