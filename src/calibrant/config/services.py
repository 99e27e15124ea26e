"""Recognising a hosted service from a model's name, so that `calibrant add --model` can configure it."""

import re
from typing import NamedTuple


class Service(NamedTuple):
    """A service with an OpenAI-compatible API."""

    model_pattern: str  # a regular expression that matches the whole name of each of its models
    base_url: str
    api_key_env: str | None


SERVICES = [
    # Names such as gpt-4o, chatgpt-4o-latest, o3-mini, and ft:gpt-4o:... for a fine-tuned model.
    Service(r"(?:ft:|chat)?gpt-\d.*|o\d(?:-.*)?", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    Service(r"claude-.*", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    Service(r"gemini-.*", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    # OpenRouter's names look like Hugging Face's, so only the models that have no weights on the hub are matched.
    Service(
        r"openai/(?:gpt-\d|o\d).*|anthropic/claude-.*|google/gemini-.*|x-ai/grok-.*",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
    ),
    # Ollama's names have a tag after a colon, as in llama3.2:3b.
    Service(r"[\w.-]+:[\w.-]+", "http://127.0.0.1:11434/v1", None),
]


def hosted_entry(model: str) -> dict[str, str] | None:
    """Return an entry for `models` if the model's name shows which service hosts it, and otherwise None."""
    for service in SERVICES:
        if re.fullmatch(service.model_pattern, model):
            entry = {"engine": "openai", "model": model, "base_url": service.base_url}
            if service.api_key_env:
                entry["api_key_env"] = service.api_key_env
            return entry
    return None
