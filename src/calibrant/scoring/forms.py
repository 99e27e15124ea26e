"""JSON schemas that ask a model to write notes and then give a probability, and helpers that read its replies.

A note is a text field in which the model reasons, such as `feedback` or `argument_for`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from calibrant.config import Sampling
from calibrant.engines.reasoning import after_reasoning
from calibrant.judging.text import first_json

REFLECTION_NOTES = ("feedback", "reflection", "final_feedback")
DEBATE_NOTES = ("argument_for", "argument_against")
PROBABILITY_SCHEMA = {"type": "number", "minimum": 0, "maximum": 1, "multipleOf": 0.01}
PROBABILITY_PATTERN = r"(0\.[0-9][0-9]?|1\.0)"  # for a reply that is a bare probability, with no JSON
JSON_OVERHEAD_TOKENS = 48  # for one object's keys, punctuation and probability
CHARS_PER_TOKEN = 2  # a low estimate, so that a text of the greatest allowed length still fits the reply


def object_schema(properties: Mapping[str, Any]) -> dict[str, Any]:
    """Return the schema of an object that has exactly these properties."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def notes_schema(notes: Sequence[str], sampling: Sampling) -> dict[str, Any]:
    """Return the schema of an object that has the notes, and after them a probability."""
    note_schema = {"type": "string", "maxLength": sampling.feedback_chars}
    return object_schema({**dict.fromkeys(notes, note_schema), "probability": PROBABILITY_SCHEMA})


def max_tokens_for(notes: Sequence[str], sampling: Sampling) -> int:
    """Return how many tokens one object of `notes_schema` may need."""
    return JSON_OVERHEAD_TOKENS + len(notes) * sampling.feedback_chars // CHARS_PER_TOKEN


def parse_json_reply(reply: str) -> Any:
    """Return the JSON object or list that follows the reply's reasoning, or None if there is none."""
    return first_json(after_reasoning(reply) or "")


def read_fields(value: object) -> dict[str, Any]:
    """Return a JSON object's fields under lower-case names. A value that is no object is taken as the probability.

    The result always has the key `probability`. Models often call that field `confidence`, which is accepted too.
    """
    if not isinstance(value, dict):
        return {"probability": value}
    fields = {name.lower(): content for name, content in value.items()}
    return {"probability": fields.get("confidence"), **fields}


def to_valid_text(value: object) -> str:
    """Return the value as valid Unicode. JSON can spell half of a surrogate pair, which no table can hold."""
    return str(value).encode(errors="replace").decode()
