"""The settings of `calibrant hedge`. A hedge is a phrase, such as "probably", that says how sure an answer is."""

from typing import Literal, Self

from pydantic import Field, model_validator

from calibrant.config.models import Model
from calibrant.config.section import Section

Strategy = Literal["ralc", "template", "retrieval", "direct", "hedged_qa"]


class Hedging(Section):
    """The project's `hedging`: how `calibrant hedge` rewrites answers to sound as sure as they are."""

    signal: str = "calibrated"
    """The confidence to express: `calibrated`, `linguistic`, `semantic`, `token`, or a method with probabilities."""
    compare: list[str] = []
    """Other signals to measure beside `signal`."""
    platt: bool = True
    """Whether to calibrate a signal's mean by Platt scaling. `calibrated` never needs it."""
    raters: list[Model | str] = []
    """Models that rate how sure a text sounds: names from `models`, or written out. If none, the lexicon is used."""
    ratings: int = Field(3, ge=1, le=20)
    """How many times each rater rates each text."""
    editor: Model | str | None = None
    """The model that rewrites answers. Without one, a template is used."""
    strategies: list[Strategy] | None = Field(None, min_length=1)
    """Any of `ralc`, `template`, `retrieval`, `direct`, `hedged_qa`. By default `ralc`; with no editor `template`."""
    tolerance: float = Field(0.1, gt=0, le=1)
    """How far the mean confidence that a rewrite conveys may be from its target."""
    attempts: int = Field(2, ge=1, le=10)
    """How many tries the editor gets before the template is used instead."""
    lexicon: Literal["shipped", "raters"] = "shipped"
    """Whose ratings the lexicon uses. With `shipped`, raters rate only surveyed phrases and your unrated hedges."""
    sentences: int = Field(20, ge=1, le=20)
    """The number of example statements in which each hedge is rated."""
    hedges: str | None = None
    """A file or glob of your own hedges, with the column `hedge`, and optionally `rating` and `frame`."""
    people_only: bool = False
    """Use only the hedges that people have rated."""

    @property
    def chosen_strategies(self) -> list[Strategy]:
        """The strategies to run, without repeats."""
        if self.strategies:
            return list(dict.fromkeys(self.strategies))
        return ["ralc"] if self.editor else ["template"]

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        needs_editor = any(strategy != "template" for strategy in self.chosen_strategies)
        needs_raters = self.lexicon == "raters" or "linguistic" in (self.signal, *self.compare)
        if needs_editor and not self.editor:
            raise ValueError("every strategy but template needs an editor. Name a model for it.")
        if needs_raters and not self.raters:
            raise ValueError("the linguistic signal and a lexicon by raters need raters. Name at least one model.")
        return self
