"""A dataset: its files, its task and its judge."""

from typing import Any, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from calibrant.config.calibration import Decisions, Recency
from calibrant.config.models import Model
from calibrant.config.section import Label, Section

Kind = Literal["short_answer", "multiple_choice", "true_false", "ordinal", "classification", "answer_set"]
JudgeKind = Literal["match", "exact", "f1", "option", "number", "ordinal", "set", "unanswerable", "nli", "llm"]
UNANSWERABLE = "unanswerable"  # the gold of a question that has no answer


class Shot(Section):
    """A solved question in `task.examples`."""

    question: str
    """The question."""
    answer: Label
    """The reply that the model should imitate."""


class Task(Section):
    """A dataset's `task`: what the model is asked to do. A bare word is its `kind`."""

    kind: Kind | None = None
    """By default it follows from `rubric`, `labels` or the file's columns."""
    instruction: str | None = None
    """What to do, in place of the kind's own sentence."""
    labels: list[Label] | None = Field(None, min_length=2)
    """The allowed answers; from lowest to highest for `ordinal`."""
    rubric: dict[Label, str] | None = Field(None, min_length=2)
    """An ordinal scale from lowest to highest: each label, and what it means."""
    prompt: str | None = None
    """A Jinja template for the whole question, in place of ours."""
    examples: list[Shot] = []
    """Solved questions, shown before each real one."""
    max_tokens: PositiveInt | None = None
    """The longest answer. By default 64 tokens, and 256 for `answer_set`."""

    @property
    def declared_labels(self) -> list[str]:
        """The labels that `labels` or `rubric` gives, in order. It is empty if neither is set."""
        return self.labels or list(self.rubric or {})

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, data: Any) -> Any:
        return {"kind": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _has_labels(self) -> Self:
        labels = [label.casefold() for label in self.labels or self.rubric or []]
        if self.labels and self.rubric:
            raise ValueError("a rubric names its own labels. Remove labels.")
        if self.kind and bool(labels) != (self.kind in ("ordinal", "classification")):
            raise ValueError("labels or a rubric go with the kinds ordinal and classification, which need one.")
        if len(set(labels)) < len(labels):
            raise ValueError("a label is listed twice. Remove one.")
        return self


class Judge(Section):
    """A dataset's `judge`: how an answer is compared with `gold`. A bare word is its `kind`."""

    kind: JudgeKind | None = None
    """By default it follows from the task."""
    second: Literal["nli", "llm"] | None = Field(None, exclude_if=lambda second: second is None)
    """A judge for the answers that the first finds unclear."""
    threshold: float = Field(0.5, ge=0, lt=1)
    """For `f1`, the word overlap that a right answer exceeds; for `nli`, the probability of entailment."""
    tolerance: float = Field(0, ge=0, allow_inf_nan=False)
    """How far off a `number` may be; for `ordinal`, how many steps."""
    relative_tolerance: float = Field(0, ge=0, allow_inf_nan=False)
    """How far off a `number` may be, as a share of the right one."""
    model: Model | str | None = None
    """For `llm`: a name from `models`, or a model written out here, which then answers no dataset."""

    @property
    def for_open_questions(self) -> Literal["match", "f1"]:
        """`match` has no threshold, so whoever has changed that is asking for `f1`."""
        has_threshold = self.threshold != Judge.model_fields["threshold"].default
        return "f1" if has_threshold and self.second != "nli" else "match"

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("model") and not (data.get("kind") or data.get("second")):
            return {**data, "kind": "llm"}
        return {"kind": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        if ("llm" in (self.kind, self.second)) != (self.model is not None):
            raise ValueError(
                "the llm judge needs a model, as in {kind: llm, model: NAME} or {second: llm, model: NAME}, "
                "and no other takes one."
            )
        if self.second and self.second == self.kind:
            raise ValueError("the second judge is the same as the first. Remove second.")
        if (self.tolerance and self.kind not in ("number", "ordinal")) or (
            self.relative_tolerance and self.kind != "number"
        ):
            raise ValueError("a tolerance goes with kind: number, or in steps with kind: ordinal.")
        return self


class Score(Section):
    """An entry of a dataset's `scores`: how to read the column `score_<name>`."""

    scale: PositiveFloat | Literal["raw"] | None = None
    """The value that means certain, such as 10 or 100; or `raw` for a score that is no probability."""
    lower_is_surer: bool = False
    """True for an entropy or the like. With a numeric `scale`, the column is the chance of being wrong."""

    @property
    def is_probability(self) -> bool:
        return self.scale != "raw" and not (self.lower_is_surer and self.scale is None)


class Dataset(Section):
    """An entry of `datasets`."""

    path: str
    """A file or glob, from the project or as `hf://datasets/OWNER/NAME/FILE`. With a `format`, a folder too."""
    format: str | None = None  # checked by `datasets.formats.find_reader`, which this layer may not import
    """The name of a format, such as `mmlu` or `openai_batch`, if the files are not plain tables."""
    labels: str | None = None
    """A file or a glob of labels that come later: `id`, and `correct` or `gold`."""
    limit: PositiveInt | None = None
    """Use only so many rows, drawn group by group, for a cheap first look."""
    keep: list[Label] = []
    """Further columns to keep in `examples.kept`. Each gets metrics of its own."""
    columns: dict[str, str | None] = {}
    """For each field, the header that holds it, where the two differ. `null` ignores a field."""
    scores: dict[str, Score] = {}
    """How to read recorded scores that are not probabilities from 0 to 1."""
    unlabelled: list[Label] = []
    """Values of `gold` that mean there is no label, such as a rating of 0."""
    dates: Literal["day_first", "month_first"] | None = None
    """How to read a timestamp such as 03/04/2026."""
    list_separator: str | None = Field(None, min_length=1)
    """What parts the items of `options`, `gold` and `samples`, where a cell is not a JSON list."""
    task: Task = Task()
    """What the model is asked to do."""
    judge: Judge = Judge()
    """How answers are judged. A row's own `correct` always wins."""
    models: list[str] | None = None
    """The models that answer it; by default all. For recorded answers, the one that gave them, if any."""
    methods: list[str] | None = None
    """Confidence methods, in place of the project's."""
    decisions: Decisions | None = None
    """When to answer, in place of the project's."""
    recency: Recency | None = None
    """How much more recent rows count, in place of the project's."""
    adapter: str | None = None
    """Another experiment, whose trained adapter gives `rewarding_doubt` here."""
    platt_from: str | None = None
    """Another experiment, whose Platt scaling `calibrant hedge` applies here."""

    @model_validator(mode="after")
    def _fits_format(self) -> Self:
        if self.format and (self.keep or self.scores or (self.columns and not self.labels)):
            raise ValueError(
                f"{self.format} has a fixed layout, so columns, keep and scores do not apply. Remove them."
            )
        return self
