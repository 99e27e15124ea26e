"""How scores are drawn, and how the calibrator is fitted, used and renewed."""

from difflib import get_close_matches
from typing import Literal
from zoneinfo import available_timezones

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from calibrant.config.section import VARIABLE, Section


class Sampling(Section):
    """The project's `sampling`: what the costlier methods ask for."""

    samples: int = Field(10, ge=2, le=100)
    """Further answers drawn for each question."""
    temperature: PositiveFloat = 1.0
    """The temperature that they are drawn at."""
    feedback_chars: int = Field(200, ge=20, le=2000)
    """The longest piece of reasoning, argument, feedback or reflection."""


class Calibration(Section):
    """The project's `calibration`."""

    recipe: Literal["blend", "published"] = "blend"
    """Ours, or neighbour calibration as published. The latter is measured beside ours in any case."""
    neighbors: int = Field(20, ge=1, le=200)
    """Similar questions in `neighbor_features` and the published recipe. Ours uses 5, 20 and 100."""
    folds: int = Field(5, ge=3, le=20)
    """Folds of the grouped cross-validation."""


class Decisions(Section):
    """`decisions`, of the project or of one dataset: when to answer, and when to escalate."""

    target_error: float | None = Field(None, gt=0, lt=1)
    """The largest share of automatic answers that may be wrong, such as 0.05. It takes the place of the costs."""
    confidence: float = Field(0.95, ge=0.5, lt=1)
    """How sure the guarantee of `target_error` must be."""
    holdout_share: float = Field(0.3, gt=0, lt=1)
    """With a target, the share of training groups that are kept from the fit to certify it."""
    wrong_cost: float = Field(2, gt=0, allow_inf_nan=False)
    """What a wrong answer costs, in any unit."""
    partly_right_cost: float | None = Field(None, ge=0, allow_inf_nan=False)
    """What a partly right answer costs, where labels have grades. By default as much as a wrong one."""
    escalation_cost: float = Field(1, ge=0, allow_inf_nan=False)
    """What it costs to hand a question to a person."""


class Recency(Section):
    """`recency`, of the project or of one dataset. A row's age is counted back from the newest `timestamp`."""

    window_days: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Older rows are left out of the fit."""
    half_life_days: float | None = Field(None, gt=0, allow_inf_nan=False)
    """A row of this age counts half as much as the newest."""


class Nightly(Section):
    """The project's `nightly`: the schedule, the promotion gate and the alarms."""

    cron: str = "0 2 * * *"
    """When the daemon runs it."""
    timezone: str = "UTC"
    """The time zone of `cron`, such as `Europe/Berlin`."""
    min_new_labels: PositiveInt = 30
    """A challenger waits for so many new, changed or removed training labels."""
    tolerance: float = Field(0.02, ge=0)
    """How much higher a challenger's log loss may be than the champion's, where chance can explain it."""
    false_alarm_rate: float = Field(0.01, ge=0, lt=1)
    """The most that the chance of a drift alarm may be on a night without drift. 0 turns them off."""
    webhook_env: str | None = Field(None, pattern=VARIABLE)
    """The environment variable that holds an address to post alarms and failures to."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        if name not in (zones := available_timezones()):
            nearest = get_close_matches(name.title(), zones, n=1) or ["Europe/Berlin"]
            raise ValueError(f"there is no time zone {name!r}. Name one such as {nearest[0]!r}.")
        return name
