"""The settings for sampling, for fitting the calibrator, for deciding with it, and for refitting it each night."""

from difflib import get_close_matches
from typing import Literal
from zoneinfo import available_timezones

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from calibrant.config.section import ENV_VAR_NAME, Section


class Sampling(Section):
    """The project's `sampling`: what the costlier methods ask a model for."""

    samples: int = Field(10, ge=2, le=100)
    """How many extra answers are sampled for each question."""
    temperature: PositiveFloat = 1.0
    """The temperature at which those answers are sampled."""
    feedback_chars: int = Field(200, ge=20, le=2000)
    """The most characters that a model may write for each piece of reasoning, argument, feedback or reflection."""


class Calibration(Section):
    """The project's `calibration`: how the calibrator is fitted."""

    recipe: Literal["blend", "published"] = "blend"
    """`blend` is ours; `published` is neighbour calibration as in its paper, which is measured in either case."""
    neighbors: int = Field(20, ge=1, le=200)
    """How many similar questions `neighbor_features` and the published recipe use. `blend` uses 5, 20 and 100."""
    folds: int = Field(5, ge=3, le=20)
    """The number of cross-validation folds. The rows of a group always share a fold."""
    store_text: bool | None = None
    """Whether calibrators hold the text that `explain` shows. If this is unset, it is read from the warehouse."""


class Decisions(Section):
    """`decisions`, of the project or of one dataset: when to answer automatically, and when to escalate."""

    target_error: float | None = Field(None, gt=0, lt=1)
    """The largest share of automatic answers that may be wrong, such as 0.05. If set, it decides instead of costs."""
    target_by: str | None = Field(None, min_length=1)
    """`category`, `answer` or a column named in `keep`. The target error then holds within each of its values."""
    review_share: float | None = Field(None, ge=0, lt=1)
    """Escalate about this share of the answers, the least trustworthy first, whatever the costs. It needs no labels."""
    confidence: float = Field(0.95, ge=0.5, lt=1)
    """The confidence level at which `target_error` is guaranteed."""
    certify_on: Literal["all", "holdout"] = "all"
    """Certify on training rows too, out of fold, or on holdout rows alone, which is exact and needs more labels."""
    holdout_share: float = Field(0.3, gt=0, lt=1)
    """With a `target_error`, the share of training groups that are held out of the fit to certify the threshold."""
    wrong_cost: float = Field(2, gt=0, allow_inf_nan=False)
    """What a wrong answer costs, in any unit."""
    partly_right_cost: float | None = Field(None, ge=0, allow_inf_nan=False)
    """What a partly right answer costs, where labels have grades. By default it costs as much as a wrong one."""
    escalation_cost: float = Field(1, ge=0, allow_inf_nan=False)
    """What it costs to hand a question to a person, in the same unit."""
    opinion_cost: float | None = Field(None, ge=0, allow_inf_nan=False, exclude_if=lambda cost: cost is None)
    """What second opinions, or a gateway's extra calls, cost for one question. They are then made only if worth it."""
    escalate_if_missing: list[str] = []
    """Scores, such as `[stated]`, without which an answer is always escalated."""

    @model_validator(mode="after")
    def _check_one_rule(self) -> "Decisions":
        if self.target_error and self.review_share is not None:
            raise ValueError("set target_error or review_share, and not both: each decides what is escalated.")
        if self.target_by and not self.target_error:
            raise ValueError("target_by says where target_error holds. Set that too.")
        return self


class Recency(Section):
    """`recency`, of the project or of one dataset. A row's age is counted back from the newest `timestamp`."""

    window_days: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Rows older than this many days are left out of the fit."""
    half_life_days: float | None = Field(None, gt=0, allow_inf_nan=False)
    """A row that is this many days old has half the weight of the newest row."""


class Nightly(Section):
    """The project's `nightly`: when a new calibrator is fitted, when it replaces the one in use, and drift alarms."""

    cron: str = "0 2 * * *"
    """When Dagster's daemon starts the nightly run, as a cron expression."""
    timezone: str = "UTC"
    """The time zone of `cron`, such as `Europe/Berlin`."""
    min_new_labels: PositiveInt = 30
    """From 100 training labels on, a new calibrator waits until this many are new, changed or removed."""
    tolerance: float = Field(0.02, ge=0)
    """How far a challenger's log loss may exceed that of the calibrator in use, provided chance can explain it."""
    false_alarm_rate: float = Field(0.01, ge=0, lt=1)
    """The highest allowed chance of a drift alarm on a night without drift. 0 turns the alarms off."""
    max_rejected_share: float = Field(0.2, ge=0, le=1)
    """A file in which more than this share of the rows cannot be used is set aside whole."""
    webhook_env: str | None = Field(None, pattern=ENV_VAR_NAME)
    """The environment variable that holds a URL to which alarms and failures are posted."""

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        zones = available_timezones()
        if name not in zones:
            nearest = get_close_matches(name.title(), zones, n=1) or ["Europe/Berlin"]
            raise ValueError(f"there is no time zone {name!r}. Name one such as {nearest[0]!r}.")
        return name
