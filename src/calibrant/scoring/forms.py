"""The JSON forms in which a model is asked to reason and then give a probability, and how they are read."""

from collections.abc import Mapping, Sequence
from typing import Any

from calibrant.config import Sampling
from calibrant.engines.reasoning import after_reasoning
from calibrant.judging.text import first_json

TEMPERATURE = 0.1
REFLECTION = ("feedback", "reflection", "final_feedback")
DEBATE = ("argument_for", "argument_against")
CHANCE = {"type": "number", "minimum": 0, "maximum": 1, "multipleOf": 0.01}
CHANCE_PATTERN = r"(0\.[0-9][0-9]?|1\.0)"
TOKENS_FOR_KEYS = 48


def object_of(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


def notes_and_chance(notes: Sequence[str], sampling: Sampling) -> dict[str, Any]:
    note = {"type": "string", "maxLength": sampling.feedback_chars}
    return object_of({**dict.fromkeys(notes, note), "probability": CHANCE})


def tokens_for(notes: Sequence[str], sampling: Sampling) -> int:
    return TOKENS_FOR_KEYS + len(notes) * sampling.feedback_chars // 2


def document_in(reply: str) -> Any:
    return first_json(after_reasoning(reply) or "")


def fields_of(value: object) -> dict[str, Any]:
    """An object's fields, by their names in lower case. Models often call the probability a confidence."""
    fields = {key.lower(): each for key, each in value.items()} if isinstance(value, dict) else {"probability": value}
    return {"probability": fields.get("confidence"), **fields}


def storable(value: object) -> str:
    """JSON can spell half of a surrogate pair, which no table can hold."""
    return str(value).encode(errors="replace").decode()
