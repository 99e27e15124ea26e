"""Reads the tools that a model was offered, and checks a call against its tool's JSON Schema."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from calibrant.judging.calls import Call, canonical_value
from calibrant.judging.records import child_path, to_json

SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")  # of OpenAI, Anthropic and MCP
# With one of these, a schema may allow arguments that its `properties` do not list.
OPEN_KEYS = {"additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf"}


class Tool(NamedTuple):
    description: str
    schema: dict[str, Any]

    def parameter(self, name: str) -> dict[str, Any]:
        properties = self.schema.get("properties")
        found = properties.get(name) if isinstance(properties, dict) else None
        return found if isinstance(found, dict) else {}

    def requires(self, name: str) -> bool:
        return isinstance(self.schema.get("required"), list) and name in self.schema["required"]

    def is_default(self, name: str, value: Any) -> bool:
        parameter = self.parameter(name)
        return "default" in parameter and canonical_value(parameter["default"]) == canonical_value(value)

    def lists(self, name: str, value: Any) -> bool:
        """Whether the schema offers this value for an argument, or for its items."""
        parameter = self.parameter(name)
        listed = [each.get("enum") for each in (parameter, parameter.get("items")) if isinstance(each, dict)]
        offered = {canonical_value(item) for each in listed if isinstance(each, list) for item in each}
        return canonical_value(value) in offered or self.is_default(name, value)

    def misfits(self, call: Call, path: str) -> list[str] | None:
        """Return the paths, from the call's own, of the values that break the schema. None if that is no schema."""
        from jsonschema import Draft202012Validator, validators  # slow to import
        from referencing import Registry

        # Strict modes send a null for an optional argument that is left out.
        given = {name: value for name, value in call.arguments.items() if value is not None or self.requires(name)}
        try:
            # With a registry of its own, a `$ref` to a URL is not fetched.
            validator = validators.validator_for(self.schema, Draft202012Validator)(self.schema, registry=Registry())
            places = [error.absolute_path for error in validator.iter_errors(json.loads(to_json(given)))]
            if "properties" in self.schema and OPEN_KEYS.isdisjoint(self.schema):
                places += [[name] for name in given if name not in self.schema["properties"]]
        except Exception:  # a schema that is none may raise anything
            return None
        return [_path_of(place, path) for place in places]


@lru_cache(maxsize=256)
def read_tools(text: str | None) -> dict[str, Tool] | None:
    """Return the tools by name. None if the text is no list of tools."""
    try:
        # Parquet gives each object the keys of all the others, as nulls.
        listed = json.loads(text or "", object_pairs_hook=lambda pairs: {k: v for k, v in pairs if v is not None})
        tools = {}
        for entry in listed if isinstance(listed, list) else [listed]:
            own = entry.get("function", entry)
            schema = dict(next((own[key] for key in SCHEMA_KEYS if key in own), {}))
            tools[str(own.get("name") or own["type"])] = Tool(str(own.get("description", "")), schema)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        return None
    return tools


def _path_of(place: Any, path: str) -> str:
    for part in place:
        path = f"{path}[{part}]" if isinstance(part, int) else child_path(path, part)
    return path
