"""The settings of a dataset: its files, its task and its judge."""

from fnmatch import fnmatch
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, StringConstraints, model_validator

from calibrant._internal.urls import is_url
from calibrant.config.calibration import Decisions, Recency
from calibrant.config.models import Model
from calibrant.config.section import Label, Location, Section
from calibrant.registry import KIND_NAMES

if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[*KIND_NAMES]
JudgeKind = Literal[
    "match", "exact", "f1", "option", "number", "ordinal", "set", "fields", "results", "unanswerable", "nli", "llm"
]
BUILT_IN_JUDGES = get_args(JudgeKind)
Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
UNANSWERABLE = "unanswerable"  # the gold of a question that has no answer


def known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"there is no encoding {name!r}. Give one such as cp1252 or utf-16.") from None
    return name


Encoding = Annotated[Label, AfterValidator(known_encoding)]


class SolvedExample(Section):
    """An entry of `task.examples`: a solved question for few-shot prompting."""

    question: str
    """The question."""
    answer: Label
    """The reply that the model should imitate."""


class Task(Section):
    """A dataset's `task`: what the model is asked to do. `task: WORD` is short for `task: {kind: WORD}`."""

    kind: KindName | None = None
    """The kind of question. By default it follows from `rubric`, `labels` or the file's columns."""
    instruction: str | None = None
    """The sentence that tells the model what to do, in place of the default one for the kind."""
    labels: list[Label] | None = Field(None, min_length=2)
    """The allowed answers. For `ordinal`, list them from lowest to highest."""
    rubric: dict[Label, str] | None = Field(None, min_length=2)
    """An ordinal scale from lowest to highest: each label, and what it means."""
    prompt: str | None = None
    """A Jinja template for the whole question, in place of the built-in one."""
    examples: list[SolvedExample] = []
    """Solved questions that are shown to the model before each real one."""
    declining: list[Phrase] = Field([], exclude_if=lambda phrases: not phrases)
    """Your system's own phrases for declining. An answer that has one, in any letter case, is `refused`."""
    max_tokens: PositiveInt | None = None
    """An answer's most tokens. By default 64; 256 for `answer_set`; 512 for long answers, JSON and SQL."""

    @property
    def named_kind(self) -> str | None:
        """The kind that these settings give, by its name or by its labels."""
        return self.kind or ("ordinal" if self.rubric else "classification" if self.labels else None)

    @property
    def declared_labels(self) -> list[str]:
        """The labels that `labels` or `rubric` gives, in order. It is empty if neither is set."""
        return self.labels or list(self.rubric or {})

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        """Read `task: ordinal` as `task: {kind: ordinal}`."""
        return {"kind": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        labels = [label.casefold() for label in self.declared_labels]
        kind_needs_labels = self.kind in ("ordinal", "classification")
        if self.labels and self.rubric:
            raise ValueError("a rubric names its own labels. Remove labels.")
        if self.kind and bool(labels) != kind_needs_labels:
            raise ValueError("the kinds ordinal and classification need labels or a rubric, and no other takes them.")
        if len(set(labels)) < len(labels):
            raise ValueError("a label is listed twice. Remove one.")
        return self


class Judge(Section):
    """A dataset's `judge`: how an answer is compared with `gold`. `judge: WORD` is short for `{kind: WORD}`."""

    kind: str | None = None  # checked by `list_experiments`, since a service need not have the user's own
    """One of [the judges](judges.md), or [your own](judges.md#your-own). By default the format or the task tells."""
    second: Literal["nli", "llm"] | None = Field(None, exclude_if=lambda second: second is None)
    """A second judge, which decides only the answers that the first finds unclear."""
    threshold: float = Field(0.5, ge=0, lt=1)
    """For `f1`, the word overlap that a right answer must exceed. For `nli`, the probability of entailment."""
    tolerance: float = Field(0, ge=0, allow_inf_nan=False)
    """For `number` and `fields`, how far a right number may be from the gold. For `ordinal`, how many steps."""
    relative_tolerance: float = Field(0, ge=0, allow_inf_nan=False)
    """For `number` and `fields`, how far a right number may be from the gold, as a share of the gold."""
    model: Model | str | None = None
    """For `llm`, the judging model: a name from `models`, or a model written out here that is used only to judge."""
    rubric: str | None = Field(None, exclude_if=lambda rubric: rubric is None)
    """For `llm`, what makes an answer right. The judge then grades every answer by it, as the score `judge`."""
    database: str | None = Field(None, min_length=1, exclude_if=lambda database: database is None)
    """For `results`, a SQLite or DuckDB file, relative to the project. `{category}` in it stands for each row's."""
    query_seconds: float = Field(10, gt=0, le=3600, exclude_if=lambda seconds: seconds == 10)
    """For `results`, how long one query may run."""

    @property
    def is_custom(self) -> bool:
        return self.kind not in (None, *BUILT_IN_JUDGES)

    def running_nothing(self) -> Self:
        """Return the settings without a judge that runs queries or the user's code, since only labelling may."""
        return self.model_copy(update={"kind": None}) if self.is_custom or self.database else self

    @property
    def for_open_questions(self) -> Literal["match", "f1"]:
        """The default judge for free-text answers: `match`, or `f1` if `threshold` was changed.

        `match` has no threshold, so a changed one must be meant for `f1`, unless a second judge of `nli` uses it.
        """
        threshold_changed = self.threshold != Judge.model_fields["threshold"].default
        return "f1" if threshold_changed and self.second != "nli" else "match"

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        """Read `judge: exact` as `judge: {kind: exact}`, and let a model or a database imply its judge."""
        if isinstance(data, str):
            return {"kind": data}
        if isinstance(data, dict) and data.get("database") and not data.get("kind"):
            return {**data, "kind": "results"}
        if isinstance(data, dict) and data.get("model") and not (data.get("kind") or data.get("second")):
            return {**data, "kind": "llm"}
        return data

    @model_validator(mode="after")
    def _check_keys_suit_kind(self) -> Self:
        needs_model = "llm" in (self.kind, self.second)
        has_model = self.model is not None
        if needs_model != has_model:
            raise ValueError(
                "the llm judge needs a model, as in {kind: llm, model: NAME} or {second: llm, model: NAME}, "
                "and no other takes one."
            )
        if (self.kind == "results") != bool(self.database):
            raise ValueError("the results judge needs a database, as in {database: shop.db}, and no other takes one.")
        if self.rubric and self.kind != "llm":
            raise ValueError("a rubric goes with kind: llm. For an ordinal scale, set task.rubric.")
        if self.second and self.second == self.kind:
            raise ValueError("the second judge is the same as the first. Remove second.")
        if self.tolerance and self.kind not in ("number", "fields", "ordinal"):
            raise ValueError("a tolerance goes with kind: number or fields, or in steps with kind: ordinal.")
        if self.relative_tolerance and self.kind not in ("number", "fields"):
            raise ValueError("a relative_tolerance goes with kind: number or fields.")
        return self


class Claims(Section):
    """A dataset's `claims`: how long answers are split into claims, and what is asked about each."""

    splitter: Model | str | None = None
    """A model that splits each sentence into atomic claims. By default, a sentence is one claim."""
    judge: Model | str | None = None
    """A model that gives its verdict on each claim or field, as the signal `judge`."""
    nli_samples: PositiveInt = 3
    """How many of an answer's samples the NLI model reads, for `sample_support_nli`."""


class Score(Section):
    """An entry of a dataset's `scores`: how to read the column `score_<name>`."""

    scale: PositiveFloat | Literal["raw"] | None = None
    """The value that means certain, such as 10 or 100, or `raw` for a score that is not a probability."""
    scale_by_file: dict[str, PositiveFloat] = {}
    """Another scale for some files, by name or glob, as in `{"logs/2026-07-*.csv": 100}`."""
    lower_is_surer: bool = False
    """Set it for a score such as entropy. With a numeric `scale`, the column is the chance of being wrong."""

    def scale_for(self, file: str) -> float | None:
        """Return the scale that `scale_by_file` gives a file, if any. The last entry that matches wins."""
        scales = [scale for pattern, scale in self.scale_by_file.items() if _matches(file, pattern)]
        return scales[-1] if scales else None

    @model_validator(mode="after")
    def _check_scales_agree(self) -> Self:
        if self.scale_by_file and not self.is_probability:
            raise ValueError("scale_by_file is for probabilities. Give the other files' scale as a number.")
        return self

    @property
    def is_probability(self) -> bool:
        """Whether the score can be read as a probability. One where lower is surer can only if it has a scale."""
        if self.scale is None:
            return not self.lower_is_surer
        return self.scale != "raw"


class Gateway(Section):
    """A dataset's [`gateway`](gateway.md). `gateway: MODEL` is short for `gateway: {model: MODEL}`."""

    model: str | None = None
    """The name under `models` to pass chats to. The dataset is then what passes through, and needs no `path`."""
    deadline: PositiveFloat = 30
    """The most seconds that an answer waits for its verdict. After that it is sent with `escalate`."""
    on_escalate: Literal["report", "replace", "hedge", "filter", "cascade"] = "report"
    """What is [done to an escalated answer](gateway.md#act-on-it). By default it is only reported."""
    message: Phrase = "I am not sure enough to answer that."
    """What `replace` sends in place of the answer, and `filter` if no claim is left."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        return {"model": data} if isinstance(data, str) else data


class Dataset(Section):
    """An entry of `datasets`."""

    path: Location
    """A file or glob, relative to the project or at a [URL](storage.md) such as `s3://`. A `format` allows a folder."""
    format: str | None = None  # checked by `datasets.formats.find_reader`, which this layer may not import
    """The name of a format, such as `mmlu` or `openai_batch`, if the files are not plain tables."""
    encoding: Encoding | dict[str, Encoding] | None = Field(None, exclude_if=lambda encoding: encoding is None)
    """Of text files that are not UTF-8, such as `cp1252` or `utf-16`. For only some: `{"labels/*.csv": cp1252}`."""
    labels: Location | list[Location] | None = None
    """Files or globs of labels that arrive later, with the columns `id`, and `correct` or `gold`."""
    label_columns: dict[str, str | None] = {}
    """Like `columns`, for the files of labels alone, where their headers differ from the logs'."""
    trust: list[str] = []
    """Reviewers or file globs, most trusted first. A label from one that is listed earlier overrules the others."""
    ids: Literal["global", "per_file"] = "global"
    """Whether an id is unique in the dataset, or only in its file. With `per_file`, ids become `FILE:ID`."""
    keep_labelled: bool = True
    """Keep labelled rows in the warehouse after their log file is deleted."""
    exclude: str | list[str] = []
    """Files or globs of logs or labels to leave out, with any rows that were kept from them after their deletion."""
    log_served: str | None = Field(None, min_length=1, exclude_if=lambda folder: folder is None)
    """A folder in which `calibrant serve` [logs rows and feedback](serving.md#closing-the-loop) for the night."""
    gateway: Gateway = Field(Gateway(), exclude_if=lambda gateway: gateway == Gateway())
    """The model whose live answers make this dataset, and what the gateway does with them."""
    where: dict[str, Label | list[Label | None] | None] = Field({}, exclude_if=lambda where: not where)
    """Use only the rows that have one of these values under each header or path, as in `{type: GENERATION}`."""
    scorers: Label | list[Label] = Field([], exclude_if=lambda names: not names)
    """In another tool's log, the scorers, metrics or assertions that say whether an answer is right."""
    limit: PositiveInt | None = None
    """Use only this many rows, drawn group by group, for a cheap first look."""
    keep: list[Label] = []
    """Extra columns to keep in `examples.kept`. Metrics are also computed for each of their values."""
    columns: dict[str, str | None] = {}
    """Maps a field to the header that holds it, as in `{question: Prompt}`. `null` ignores a field."""
    scores: dict[str, Score] = {}
    """How to read recorded scores that are not probabilities from 0 to 1."""
    unlabelled: list[Label] = []
    """Values of `gold` that mean there is no label, such as a rating of 0."""
    dates: Literal["day_first", "month_first"] | None = None
    """How to read a timestamp such as 03/04/2026."""
    list_separator: str | None = Field(None, min_length=1)
    """What separates the items of `options`, `gold` and `samples`, where a cell is not a JSON list."""
    task: Task = Task()
    """What the model is asked to do."""
    judge: Judge = Judge()
    """How answers are judged. Where a row has a value for `correct`, that is used instead."""
    claims: Claims = Field(Claims(), exclude_if=lambda claims: claims == Claims())
    """How long answers and records are read [claim by claim](claims.md)."""
    models: list[str] | None = None
    """The models that answer it, by default all. For recorded answers, the one model that gave them, if any."""
    methods: list[str] | None = None
    """The confidence methods for this dataset, in place of the project's."""
    second_opinions: list[str] = Field([], exclude_if=lambda names: not names)
    """Other experiments, or models, whose answers to the same questions are [read too](several_models.md)."""
    decisions: Decisions | None = None
    """When to answer automatically, in place of the project's `decisions`."""
    recency: Recency | None = None
    """How much more recent rows count, in place of the project's `recency`."""
    adapter: str | None = None
    """Another experiment whose trained adapter gives this dataset its `rewarding_doubt` scores."""
    platt_from: str | None = None
    """Another experiment whose Platt scaling `calibrant hedge` applies to this dataset."""

    @property
    def label_globs(self) -> list[str]:
        return [self.labels] if isinstance(self.labels, str) else self.labels or []

    @property
    def scorer_names(self) -> list[str]:
        return [self.scorers] if isinstance(self.scorers, str) else self.scorers

    def excludes(self, file: str) -> bool:
        patterns = [self.exclude] if isinstance(self.exclude, str) else self.exclude
        return any(_matches(file, pattern) for pattern in patterns)

    def encoding_of(self, file: str) -> str | None:
        """Return a file's encoding, or None for UTF-8. The last entry that matches wins."""
        if not isinstance(self.encoding, dict):
            return self.encoding
        return next((name for pattern, name in reversed(self.encoding.items()) if _matches(file, pattern)), None)

    def for_served_rows(self) -> Self:
        """The settings for reading the server's logs. It adds the id and the time, under those names."""
        own = {field: header for field, header in self.columns.items() if field.lower() not in ("id", "timestamp")}
        return self.model_copy(update={"columns": own})

    def for_feedback(self) -> Self:
        """The settings for reading the labels that the server was sent. They have our own headers."""
        return self.model_copy(update={"columns": {}, "label_columns": {}})

    @model_validator(mode="after")
    def _check_keys_suit_format(self) -> Self:
        if self.gateway.model and self.models:
            raise ValueError("gateway names the model of this dataset. Remove models.")
        if self.log_served and (self.format or is_url(self.log_served)):
            raise ValueError("log_served is a local folder of plain rows, so it takes no URL and goes with no format.")
        renames_data_columns = bool(self.columns) and not self.labels  # `columns` also applies to files of labels
        if self.format and (self.keep or self.scores or renames_data_columns):
            raise ValueError(
                f"{self.format} has a fixed layout, so columns, keep and scores do not apply. Remove them."
            )
        return self


def _matches(file: str, pattern: str) -> bool:
    return file == pattern or fnmatch(file, pattern.removeprefix("./"))
