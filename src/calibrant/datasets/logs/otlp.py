"""OpenTelemetry's protocol as JSON: its spans and log records, with their attributes as plain values."""

from collections.abc import Iterator
from typing import Any

from calibrant.datasets.logs.entries import Json

# Jaeger and Tempo still write the names that OTLP had before its version 1.
RESOURCE_KEYS = ("resourceSpans", "batches", "resourceLogs")
SCOPE_KEYS = ("scopeSpans", "instrumentationLibrarySpans", "scopeLogs")


def is_export(document: Json) -> bool:
    return any(key in resource for resource in _resources(document) for key in SCOPE_KEYS)


def records(document: Json) -> Iterator[tuple[Json, Json, bool]]:
    """Yield each span and log record, with its resource and whether it is a span."""
    if not (is_export(document) or any(key in document for key in RESOURCE_KEYS)):
        raise KeyError(RESOURCE_KEYS[0])
    for holder in _resources(document):
        resource = holder.get("resource") or {}
        for scope in (scope for key in SCOPE_KEYS for scope in holder.get(key) or []):
            yield from ((span, resource, True) for span in scope.get("spans") or [])
            yield from ((event, resource, False) for event in scope.get("logRecords") or [])


def attributes(holder: Json, key: str = "attributes") -> Json:
    return {each["key"]: plain_value(each.get("value") or {}) for each in holder.get(key) or []}


def plain_value(value: Json) -> Any:
    """Return an `AnyValue` as a plain one."""
    if "arrayValue" in value:
        return [plain_value(item) for item in value["arrayValue"].get("values") or []]
    if "kvlistValue" in value:
        return attributes(value["kvlistValue"], "values")
    return next(iter(value.values()), None)


def numbered(flat: Json, prefix: str) -> list[Json]:
    """Return a list of objects that was flattened to keys such as `PREFIX.0.role`."""
    items: dict[int, Json] = {}
    for key in (key for key in flat if key.startswith(f"{prefix}.")):
        number, _, rest = key.removeprefix(f"{prefix}.").partition(".")
        if number.isdecimal():
            items.setdefault(int(number), {})[rest] = flat[key]
    return [items[number] for number in sorted(items)]


def _resources(document: Json) -> list[Json]:
    listed = (document[key] for key in RESOURCE_KEYS if isinstance(document.get(key), list))
    return [resource for resources in listed for resource in resources if isinstance(resource, dict)] or [document]
