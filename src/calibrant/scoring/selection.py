"""Decides where each method's score comes from: a score column, the file's other columns, the model, or training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from calibrant.config import Model
from calibrant.scoring import reasoning
from calibrant.scoring.method import Method
from calibrant.scoring.registry import known_methods
from calibrant.scoring.trained import HIDDEN_STATE

# Returns the values of some expressions on each part of a large table of examples.
Summarise = Callable[[Sequence[pl.Expr]], pl.DataFrame]


@dataclass
class Selection:
    """The methods of an experiment, grouped by where their scores come from."""

    recorded: list[str]  # the file has their scores
    from_columns: list[Method] = field(default_factory=list)  # computed from the file's other columns
    from_model: list[Method] = field(default_factory=list)  # their model calls must be made
    trained: list[str] = field(default_factory=list)  # fitted with the calibrator; they may need model calls too
    unavailable: dict[str, str] = field(default_factory=dict)  # by method, the requirement that is missing

    @property
    def computed(self) -> list[Method]:
        return [*self.from_columns, *self.from_model]

    @property
    def note(self) -> str | None:
        """Return a note for the user with a line for each missing requirement, or None if nothing is missing."""
        if not self.unavailable:
            return None
        methods_by_requirement: dict[str, list[str]] = {}
        for name, requirement in self.unavailable.items():
            methods_by_requirement.setdefault(requirement, []).append(name)
        return "\n".join(
            f"Unavailable without {requirement}: {', '.join(names)}."
            for requirement, names in methods_by_requirement.items()
        )


def select_methods(examples: pl.DataFrame | Summarise, names: Sequence[str], model: Model | None) -> Selection:
    """Return the named methods, grouped by the cheapest way to get their scores for these examples.

    A recorded score is never computed again, and the model is asked only for what no column gives.
    """
    methods = known_methods(names)
    facts = [
        *(method.applies_to.any().alias(f"{method.name} applies") for method in methods),
        *(method.source.is_present.any().alias(f"{method.name} has source") for method in methods if method.source),
        *(
            (~each.is_optional_for.all()).alias(f"{each.name} is needed")
            for each in methods
            if each.is_optional_for is not None
        ),
        pl.col("recorded_scores").map.keys().explode().drop_nulls().unique().implode().alias("recorded"),
    ]
    by_part = examples.select(facts) if isinstance(examples, pl.DataFrame) else examples(facts)
    found = {name: any(values) for name, values in by_part.drop("recorded").to_dict(as_series=False).items()}
    selection = Selection(sorted({name for names in by_part["recorded"].to_list() for name in names}))
    for method in methods:
        if method.name in selection.recorded or method.trained_separately:
            continue
        has_source = found.get(f"{method.name} has source", False)
        applies = found[f"{method.name} applies"]
        if not found.get(f"{method.name} is needed", True):
            continue
        if method.name in reasoning.NAMES and not (has_source or model):
            continue
        if requirement := (_missing_requirement(method, has_source, model, selection) if applies else method.needs):
            selection.unavailable[method.name] = requirement
            continue
        if not method.read:
            selection.trained.append(method.name)
        if has_source:
            selection.from_columns.append(method)
        elif method.calls and not method.depends_on:
            selection.from_model.append(method)
    return selection


def _missing_requirement(method: Method, has_source: bool, model: Model | None, selection: Selection) -> str | None:
    """Return what a method that applies needs and this experiment lacks, in words, or None if it can run."""
    if method.depends_on:
        return selection.unavailable.get(method.depends_on)
    if HIDDEN_STATE in method.calls and model and model.engine == "openai":
        return "a local model, whose hidden states can be read"
    if model or not method.calls or has_source:
        return None
    return f"{method.source.described} or a model" if method.source else "a model"
