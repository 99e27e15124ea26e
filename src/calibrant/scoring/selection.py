"""Where each score of a set of examples comes from: their file, its other columns, the model or training."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from calibrant.config import Model
from calibrant.scoring.method import Method
from calibrant.scoring.registry import known_methods
from calibrant.scoring.trained import HIDDEN_STATE


@dataclass
class Selection:
    recorded: list[str]
    from_columns: list[Method] = field(default_factory=list)
    from_model: list[Method] = field(default_factory=list)  # whose calls are made
    trained: list[str] = field(default_factory=list)
    unavailable: dict[str, str] = field(default_factory=dict)  # what each lacks

    @property
    def note(self) -> str | None:
        by_lack: dict[str, list[str]] = {}
        for name, lack in self.unavailable.items():
            by_lack.setdefault(lack, []).append(name)
        return "\n".join(f"Unavailable without {lack}: {', '.join(names)}." for lack, names in by_lack.items()) or None


def select_methods(examples: pl.DataFrame, names: Sequence[str], model: Model | None) -> Selection:
    """A recorded score is never computed again, and the model is asked only for what no column gives."""
    selection = Selection(examples["recorded_scores"].map.keys().explode().drop_nulls().unique().sort().to_list())
    for method in known_methods(names):
        if method.name in selection.recorded or method.apart:
            continue
        if lack := _lack(method, examples, model, selection):
            selection.unavailable[method.name] = lack
            continue
        if not method.read:
            selection.trained.append(method.name)
        if _has_source(method, examples):
            selection.from_columns.append(method)
        elif method.calls and not method.rests_on:
            selection.from_model.append(method)
    return selection


def _has_source(method: Method, examples: pl.DataFrame) -> bool:
    return bool(method.source and examples.select(method.source.holds.any()).item())


def _lack(method: Method, examples: pl.DataFrame, model: Model | None, selection: Selection) -> str | None:
    if not examples.select(method.suits.any()).item():
        return method.needs
    if method.rests_on:
        return selection.unavailable.get(method.rests_on)
    if HIDDEN_STATE in method.calls and model and model.engine == "openai":
        return "a local model, whose hidden states can be read"
    if model or not method.calls or _has_source(method, examples):
        return None
    return f"{method.source.described} or a model" if method.source else "a model"
