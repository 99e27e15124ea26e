"""Looks up methods by name: the built-in ones, and the plug-ins that installed packages add."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from calibrant.errors import CalibrantError, suggest
from calibrant.registry import feature_modules, load_plugin
from calibrant.scoring import (
    checks,
    consistency,
    p_true,
    reasoning,
    reflection,
    semantic,
    stated,
    tokens,
    top_k,
    trained,
)
from calibrant.scoring.custom import CustomMethod, as_method
from calibrant.scoring.method import Method

METHOD_MODULES = (
    tokens,
    reasoning,
    p_true,
    stated,
    top_k,
    reflection,
    consistency,
    semantic,
    trained,
    checks,
    *feature_modules("methods"),
)
BUILT_IN = {method.name: method for module in METHOD_MODULES for method in module.METHODS}
CROSS_FITTED_METHODS = [name for name, method in BUILT_IN.items() if method.may_be_cross_fitted]
# A plug-in's name becomes a `method` in `metrics` and a `purpose` in `generations`, where these are taken.
RESERVED_NAMES = {
    "calibrated",
    "published",
    *(call.purpose for method in BUILT_IN.values() for call in method.calls),
}
SNAKE_CASE = re.compile(r"[a-z0-9]+(_[a-z0-9]+)*")


def method_names() -> list[str]:
    return [*BUILT_IN, *_plugins()]


def find_methods(names: Iterable[str]) -> list[Method]:
    """Return the named methods, each after any that it depends on. A plug-in is imported only if it is named."""
    methods: dict[str, Method] = {}
    for name in names:
        if not _is_method(name):
            raise CalibrantError(f"There is no method {name!r}. {suggest(name, method_names())}")
        method = BUILT_IN[name] if name in BUILT_IN else _load_plugin(_plugins()[name])
        if method.depends_on:
            methods |= {dependency.name: dependency for dependency in find_methods([method.depends_on])}
        methods[method.name] = method
    return list(methods.values())


def known_methods(names: Iterable[str]) -> list[Method]:
    """Return the same as `find_methods`, but skip names that are not methods. Those name recorded scores."""
    return find_methods(name for name in names if _is_method(name))


def _is_method(name: str) -> bool:
    return name in BUILT_IN or name in _plugins()


@cache
def _plugins() -> dict[str, EntryPoint]:
    """Return the entry points of installed plug-ins by name, without importing them. None can replace a built-in."""
    return {entry.name: entry for entry in entry_points(group="calibrant.methods") if entry.name not in BUILT_IN}


@cache
def _load_plugin(entry: EntryPoint) -> Method:
    """Import a plug-in, check it, and return it as a method."""
    custom = load_plugin(entry, CustomMethod, "method")
    if entry.name in RESERVED_NAMES or not SNAKE_CASE.fullmatch(entry.name):
        raise CalibrantError(
            f"{entry.name!r} cannot name a method: it is reserved, or is not lower-case words joined by underscores. "
            "Rename the entry point."
        )
    return as_method(entry.name, custom)
