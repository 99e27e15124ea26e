"""Names the kinds of answer and the features. The core finds them here, and imports none of them by itself."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# Each is a module of `answers/kinds`. If a dataset names no kind, it has the first that its rows imply.
KIND_NAMES = (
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
FEATURES = ("claims", "opinions", "cascades", "comparing", "doubt", "hedging")


@cache
def feature_modules(name: str) -> list[ModuleType]:
    """Import the module of this name from each feature that has one."""
    paths = [f"calibrant.{feature}.{name}" for feature in FEATURES]
    return [import_module(path) for path in paths if find_spec(path)]


def provided(module: str, name: str) -> list[Any]:
    """Return what the features define under a name in one of their modules, in the order of the features."""
    return [getattr(found, name) for found in feature_modules(module) if hasattr(found, name)]
