"""Every method, by name: ours, and those that installed packages add."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from calibrant.errors import CalibrantError, first_line, suggest
from calibrant.scoring import consistency, doubt, p_true, reflection, semantic, stated, tokens, top_k, trained
from calibrant.scoring.custom import CustomMethod, as_method
from calibrant.scoring.method import Method

FAMILIES = (tokens, p_true, stated, top_k, reflection, consistency, semantic, trained, doubt)
BUILT_IN = {method.name: method for family in FAMILIES for method in family.METHODS}
RESERVED = {"calibrated", "published", *(call.purpose for method in BUILT_IN.values() for call in method.calls)}


def method_names() -> list[str]:
    return [*BUILT_IN, *_plugins()]


def find_methods(names: Iterable[str]) -> list[Method]:
    """The named methods, each after any that it rests on. A plug-in is imported only if it is named."""
    found: dict[str, Method] = {}
    for name in names:
        if name not in BUILT_IN and name not in _plugins():
            raise CalibrantError(f"There is no method {name!r}. {suggest(name, method_names())}")
        method = BUILT_IN.get(name) or _load(_plugins()[name])
        found |= {each.name: each for each in (*find_methods(filter(None, [method.rests_on])), method)}
    return list(found.values())


def known_methods(names: Iterable[str]) -> list[Method]:
    """Those of the names that are methods. The rest name recorded scores."""
    return find_methods(name for name in names if name in BUILT_IN or name in _plugins())


@cache
def _plugins() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="calibrant.methods") if entry.name not in BUILT_IN}


@cache
def _load(entry: EntryPoint) -> Method:
    try:
        custom = entry.load()
    except Exception as error:  # whatever the user's module raises
        raise CalibrantError(f"The method {entry.name} cannot be imported: {first_line(error)}") from error
    if not isinstance(custom, CustomMethod):
        raise CalibrantError(f"The entry point {entry.name} must name a calibrant.CustomMethod.")
    if entry.name in RESERVED or not re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)*", entry.name):
        raise CalibrantError(f"{entry.name!r} cannot name a method. Use other words, in lower case with underscores.")
    return as_method(entry.name, custom)
