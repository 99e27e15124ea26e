"""How `calibrant hedge` words answers."""

from typing import Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from calibrant.config.models import Model
from calibrant.config.section import Section

Strategy = Literal["ralc", "template", "retrieval", "direct", "hedged_qa"]


class Hedging(Section):
    """The project's `hedging`: how `calibrant hedge` words answers."""

    signal: str = "calibrated"
    """The confidence to word: `calibrated`, `linguistic`, `semantic`, `token`, or a method that gives probabilities."""
    compare: list[str] = []
    """Further signals, to measure beside it."""
    platt: bool = True
    """Calibrate a signal's mean by Platt scaling. `calibrated` never needs it."""
    raters: list[Model | str] = []
    """Models that read how sure a text sounds: names from `models`, or written out. Without any, the lexicon reads."""
    ratings: int = Field(3, ge=1, le=20)
    """Ratings of each text by each rater."""
    editor: Model | str | None = None
    """The model that rewrites. Without one, a template does."""
    strategies: list[Strategy] | None = Field(None, min_length=1)
    """Of `ralc`, `template`, `retrieval`, `direct` and `hedged_qa`. By default `ralc`, or else `template`."""
    tolerance: float = Field(0.1, gt=0, le=1)
    """How far a rewrite's mean, as read back, may be from its target."""
    attempts: int = Field(2, ge=1, le=10)
    """The editor's tries before the template takes over."""
    lexicon: Literal["shipped", "raters"] = "shipped"
    """Whose readings it holds. With `shipped`, raters rate only the surveyed phrases and your unrated hedges."""
    sentences: int = Field(20, ge=1, le=20)
    """Statements that each hedge is rated in."""
    hedges: str | None = None
    """A file or glob of your own: `hedge`, and if you like a reader's `rating` and a `frame`."""
    people_only: bool = False
    """Use only the hedges that people have rated."""

    @property
    def chosen_strategies(self) -> list[Strategy]:
        return list(dict.fromkeys(self.strategies or ["ralc" if self.editor else "template"]))

    @model_validator(mode="after")
    def _has_models(self) -> Self:
        if not self.editor and set(self.chosen_strategies) - {"template"}:
            raise ValueError("every strategy but template needs an editor. Name a model for it.")
        if not self.raters and (self.lexicon == "raters" or "linguistic" in (self.signal, *self.compare)):
            raise ValueError("the linguistic signal and a lexicon by raters need raters. Name at least one model.")
        return self
