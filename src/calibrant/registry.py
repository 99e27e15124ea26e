"""Names the kinds of answer and the features. The core finds them here, and imports none of them by itself."""

from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint
from importlib.util import find_spec
from types import ModuleType
from typing import Any, TypeVar

from calibrant.errors import CalibrantError, first_line

# Each is a module of `answers/kinds`. If a dataset names no kind, it has the first that its rows imply.
KIND_NAMES = (
    "tool_call",
    "agent",
    "sql",
    "record",
    "long_answer",
    "true_false",
    "classification",
    "multiple_choice",
    "ordinal",
    "answer_set",
    "short_answer",
)
# Each is a package. docs/contributing.md lists the modules by which it joins the core.
FEATURES = ("claims", "opinions", "pairwise", "cascades", "comparing", "doubt", "hedging")

Plugin = TypeVar("Plugin")


@cache
def feature_modules(name: str) -> list[ModuleType]:
    """Import the module of this name from each feature that has one."""
    paths = [f"calibrant.{feature}.{name}" for feature in FEATURES]
    return [import_module(path) for path in paths if find_spec(path)]


def provided(module: str, name: str) -> list[Any]:
    """Return what the features define under a name in one of their modules, in the order of the features."""
    return [getattr(found, name) for found in feature_modules(module) if hasattr(found, name)]


def load_plugin(entry: EntryPoint, expected: type[Plugin], noun: str) -> Plugin:
    """Import what an installed package has registered, and check its type. `noun` is for the message."""
    try:
        plugin = entry.load()
    except Exception as error:  # the user's module may raise anything
        raise CalibrantError(f"The {noun} {entry.name} cannot be imported: {first_line(error)}") from error
    if not isinstance(plugin, expected):
        raise CalibrantError(f"The entry point {entry.name} must name a calibrant.{expected.__name__}.")
    return plugin
