"""The settings of a cascade: models that are asked in turn, each only if it is worth its cost."""

from typing import Self

from pydantic import Field, model_validator

from calibrant.config.section import Section

PERSON, CHOSEN = "person", "chosen"  # as the table `cascades` names them
MAX_STAGES = 6  # every route through them is tried


class Person(Section):
    """A cascade's `person`, who may be asked after its last model."""

    cost: float = Field(ge=0, allow_inf_nan=False)
    """What a person's answer costs, in the currency of the stages' costs."""
    accuracy: float = Field(gt=0, le=1)
    """The share of such answers that are right."""


class Cascade(Section):
    """An entry of `cascades`."""

    stages: list[str] = Field(min_length=1, max_length=MAX_STAGES)
    """The experiments whose models may be asked, in order, cheapest first."""
    person: Person | None = None
    """A person as the last stage."""
    max_accuracy_loss: float = Field(0.01, ge=0, lt=1)
    """The policy is the cheapest whose accuracy is within this of the best stage's."""
    max_cost: float | None = Field(None, ge=0, allow_inf_nan=False)
    """A budget for the mean question. If it is set, the policy is the most accurate within it."""

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        if len(set(self.stages)) < len(self.stages):
            raise ValueError("a stage is listed twice. Remove one.")
        if {PERSON, CHOSEN} & {*self.stages}:
            raise ValueError("stages are experiments. To end with a person, set person: {cost: 2, accuracy: 0.98}.")
        if len(self.stages) < 2 and not self.person:
            raise ValueError("a cascade needs two stages, or a stage and a person.")
        if self.max_cost is not None and "max_accuracy_loss" in self.model_fields_set:
            raise ValueError("set max_accuracy_loss or max_cost, and not both.")
        return self
