"""The keys of calibrant.yaml, as validated models."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from calibrant.errors import suggest

Kind = Literal["short_answer", "multiple_choice", "true_false", "ordinal", "classification", "answer_set"]
Format = Literal[
    "arc", "commonsenseqa", "helpsteer2", "llm_rubric", "medqa", "mmlu", "nq_open", "openai_batch", "qampari", "sciq",
    "simpleqa", "squad_v2", "trex", "triviaqa", "truthfulqa",
]  # fmt: skip
Strategy = Literal["ralc", "template", "retrieval", "direct", "hedged_qa"]
UNANSWERABLE = "unanswerable"  # the gold of a question that has no answer
VARIABLE = r"^[A-Za-z_][A-Za-z0-9_]*$"
# A model's keys that cannot change its replies.
OPERATIONAL = {
    "api_key_env", "batch_size", "concurrency", "max_retries", "prices", "requests_per_minute", "timeout",
    "tokens_per_minute", "workers",
}  # fmt: skip
PAPER = {
    "epochs": 2, "batch_size": 8, "learning_rate": 1e-5, "passes": 4, "samples": 1, "value_sees_label": False,
    "entropy": 0, "level_inputs": False, "layers": "all", "precision": "4bit",
}  # fmt: skip


def _label_text(value: object) -> object:
    return str(value) if isinstance(value, bool | int | float) else value


# YAML reads `1` and `true` as a number and a truth value, but a label is text.
Label = Annotated[str, BeforeValidator(_label_text)]


class Section(BaseModel):
    """A part of the file. An unknown key is refused, with a suggestion."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        # A key with nothing after it, as when its entries are commented out, takes its default.
        return {key: value for key, value in data.items() if value is not None}


class Prices(Section):
    """A model's `prices`, for a million tokens, in any one currency."""

    prompt: float = Field(ge=0, allow_inf_nan=False)
    """For the tokens that it reads."""
    completion: float = Field(ge=0, allow_inf_nan=False)
    """For those that it writes, its reasoning included."""


class Model(Section):
    """An entry of `models`."""

    model: str
    """A Hugging Face name or a folder; for `openai`, the name that the server knows."""
    engine: Literal["transformers", "vllm", "openai"] = "transformers"
    """What runs the model."""
    revision: Label | None = None
    """The hub revision. For `openai`, any text: change it when new weights are served under the old name."""
    base_url: str | None = None
    """The server's address, such as `http://127.0.0.1:8000/v1`. Required for `openai`."""
    api_key_env: str | None = Field(None, pattern=VARIABLE)
    """The environment variable that holds the server's key. Without it no key is sent."""
    workers: PositiveInt = 1
    """Ray actors, each with a copy of a local model. Without a cluster, one `transformers` worker runs in process."""
    tensor_parallel_size: PositiveInt = 1
    """GPUs for each `vllm` worker."""
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    """Precision of a local model. For `transformers` on a CPU, `auto` is `float32`."""
    max_model_len: PositiveInt | None = None
    """Tokens of prompt and reply together. By default the model's own limit."""
    structured_output: bool = True
    """Hold replies to the form asked for. Turn it off for a model that reasons first."""
    logprobs: bool = True
    """Ask for token probabilities."""
    top_logprobs: int = Field(5, ge=0, le=20)
    """The likeliest tokens to ask for at each place of an answer."""
    thinking_tokens: int = Field(0, ge=0)
    """Tokens added to every reply's limit, for a model that reasons before it answers."""
    options: dict[str, Any] = {}
    """Passed on to `vllm.LLM`, to `from_pretrained`, or in the body of each request."""
    batch_size: PositiveInt | None = None
    """Requests that a local worker holds at once. By default 32 for `transformers` and 2,048 for `vllm`."""
    concurrency: PositiveInt | None = None
    """The most requests in flight to a server. By default it starts at 8, and finds the server's limit up to 256."""
    requests_per_minute: PositiveFloat | None = None
    """The most that a server is sent."""
    tokens_per_minute: PositiveFloat | None = None
    """Likewise, counting each prompt and the limit on its reply."""
    timeout: PositiveFloat = 120
    """Seconds to wait for a server's reply."""
    max_retries: int = Field(8, ge=0)
    """Further tries after throttling, a server error, a lost connection or a broken reply."""
    prices: Prices | None = None
    """For `--dry-run` and `budget.cost`."""

    @model_validator(mode="after")
    def _fits_engine(self) -> Self:
        if self.engine != "openai":
            if self.base_url:
                raise ValueError("base_url is for a server. Set engine: openai, or remove it.")
            return self
        url = urlsplit(self.base_url or "")
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError("the openai engine needs a base_url, such as http://127.0.0.1:8000/v1.")
        if url.username or url.password or url.query:
            raise ValueError("base_url is recorded in lineage, so it may hold no secret. Use api_key_env.")
        if self.workers > 1:
            raise ValueError("workers is for local engines. Set concurrency for a server.")
        return self

    def in_transformers(self) -> "Model":
        """The same weights in this process."""
        return Model(model=self.model, revision=self.revision, dtype=self.dtype, max_model_len=self.max_model_len)

    def identity(self) -> dict[str, Any]:
        """All that can change a reply. A new setting joins unasked: that costs a miss, never a wrong hit."""
        return {"engine": self.engine, **self.model_dump(exclude=OPERATIONAL, exclude_defaults=True)}


class Ray(Section):
    """The project's `ray`: where local models run."""

    address: str | None = None
    """A cluster to join, such as `auto` or `HOST:6379`. By default Ray is started here when needed, on loopback."""
    gpus: bool | None = None
    """Whether workers ask for GPUs. By default they do if there are any. Set it for a cluster that scales from none."""
    cpus_per_worker: PositiveFloat | None = None
    """By default 1 beside a GPU, and else an even share of the nodes."""
    workers: PositiveInt = 1
    """Actors for embedding and NLI on a cluster, while no language model has any."""
    wait: PositiveFloat = 600
    """Seconds to wait while the cluster has room for no worker."""


class Budget(Section):
    """The project's `budget`: the most that one command or one night may spend. Cached replies are free."""

    cost: float | None = Field(None, ge=0)
    """In the currency of the models' `prices`."""
    tokens: int | None = Field(None, ge=0)
    """Read and written."""
    calls: int | None = Field(None, ge=0)
    """Each sample counts as one."""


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

    kind: Literal["exact", "f1", "option", "number", "ordinal", "set", "unanswerable", "nli", "llm"] | None = None
    """By default it follows from the task."""
    threshold: float = Field(0.5, ge=0, lt=1)
    """The word overlap, or for `nli` the probability of entailment, that a right answer exceeds."""
    tolerance: float = Field(0, ge=0, allow_inf_nan=False)
    """How far off a `number` may be; for `ordinal`, how many steps."""
    relative_tolerance: float = Field(0, ge=0, allow_inf_nan=False)
    """How far off a `number` may be, as a share of the right one."""
    model: Model | str | None = None
    """For `llm`: a name from `models`, or a model written out here, which then answers no dataset."""

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("model") and not data.get("kind"):
            return {**data, "kind": "llm"}
        return {"kind": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        if (self.kind == "llm") != (self.model is not None):
            raise ValueError("the llm judge needs a model, as in {kind: llm, model: NAME}, and no other takes one.")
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


class Dataset(Section):
    """An entry of `datasets`."""

    path: str
    """A file or glob, from the project or as `hf://datasets/OWNER/NAME/FILE`. With a `format`, a folder too."""
    format: Format | None = None
    """A benchmark's own layout, or OpenAI's batch files, in place of a plain table."""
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


class Doubt(Section):
    """The project's `doubt`: how `calibrant train` teaches a model to state its confidence."""

    preset: Literal["paper"] | None = None
    """The settings of Rewarding Doubt's authors, in place of these defaults."""
    objective: Literal["ppo", "exact"] = "ppo"
    """PPO on sampled confidences, or the expected reward over all of them."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the adapter, the batches and the samples."""
    epochs: PositiveInt = 6
    """Rounds of the training rows."""
    batch_size: PositiveInt = 16
    """Answers in a step, for each process."""
    learning_rate: float = Field(3e-3, gt=0, le=1)
    """At its height. It warms up, and then falls to 0."""
    passes: PositiveInt = 2
    """PPO's updates on each batch."""
    samples: int = Field(64, ge=1, le=4096)
    """Confidences that PPO draws for each answer. They cost no further pass."""
    clip: PositiveFloat = 0.2
    """How far PPO's ratios may move from 1."""
    value_clip: PositiveFloat = 0.2
    """How far a value may move within a batch."""
    value_weight: float = Field(0.1, ge=0)
    """The weight of the value loss."""
    value_sees_label: bool = True
    """Whether the value head knows if the answer is right. The policy never does."""
    kl: float = Field(0.05, ge=0)
    """The first weight of the KL divergence from the base model."""
    kl_target: PositiveFloat = 6
    """The divergence that this weight adapts towards."""
    entropy: float = Field(0.5, ge=0)
    """A bonus, in units of reward, that keeps the policy from collapsing. It leaves the best action as it is."""
    level_inputs: bool = True
    """Scale down the strongest directions of LoRA's inputs while it trains. It then learns in far fewer steps."""
    rank: Literal[8, 16, 32, 64] = 8
    """Of LoRA."""
    layers: PositiveInt | Literal["all"] = 4
    """The top layers that LoRA adapts. The output of those below is cached."""
    validation_share: float = Field(0.15, gt=0, lt=1)
    """The share of training groups that choose the checkpoint."""
    precision: Literal["auto", "float32", "bfloat16", "4bit"] = "auto"
    """Of the base model. `auto` is `bfloat16` where the hardware has it. `4bit` needs the `4bit` extra."""
    gradient_checkpointing: bool = False
    """Less memory, for more time."""
    processes: PositiveInt = 1
    """One for each GPU, on one machine."""
    tokens_per_pass: PositiveInt = 512
    """Prompts are packed into sequences of about this length."""
    cache_gb: float = Field(8, ge=0)
    """If the lower layers' output would take more memory than this, it is computed each time."""
    launch: Literal["local", "ray"] = "local"
    """Train on this machine, or as a Ray job that asks for a GPU for each process."""
    ray_address: str | None = None
    """For `launch: ray`, a cluster to train on, in place of `ray.address`."""
    cron: str | None = None
    """When the daemon trains the experiments in `scheduled`, in the time zone of `nightly`."""
    scheduled: list[str] = []
    """The experiments that it trains."""

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, data: Any) -> Any:
        return {**PAPER, **data} if isinstance(data, dict) and data.get("preset") == "paper" else data

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.cron) != bool(self.scheduled):
            raise ValueError("cron and scheduled go together. Give both, or neither.")
        return self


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


class Settings(Section):
    """The top level of the file."""

    models: dict[str, Model] = {}
    """The models, by a name of your choice."""
    datasets: dict[str, Dataset] = {}
    """The datasets, by a name of your choice."""
    methods: list[str] = ["log_probability", "stated", "self_consistency"]
    """Confidence methods for the answers that a model gives here."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence-transformers model that finds similar questions."""
    nli: str = "cross-encoder/nli-deberta-v3-xsmall"
    """The model that tells whether one answer entails another."""
    ray: Ray = Ray()
    """Where local models run."""
    budget: Budget = Budget()
    """The most that one command or one night may spend."""
    sampling: Sampling = Sampling()
    """What the costlier methods ask for."""
    calibration: Calibration = Calibration()
    """How the calibrator is fitted."""
    decisions: Decisions = Decisions()
    """When to answer, and when to escalate."""
    recency: Recency = Recency()
    """How much more recent rows count. By default all count alike."""
    nightly: Nightly = Nightly()
    """The schedule, the promotion gate and the alarms."""
    doubt: Doubt = Doubt()
    """How `calibrant train` trains."""
    hedging: Hedging = Hedging()
    """How `calibrant hedge` words answers."""
    test_share: float = Field(0.3, ge=0, lt=1)
    """The share of groups kept for testing, where a file has no `split`."""
    max_failed_share: float = Field(0.2, ge=0, le=1)
    """A run stops when more of its model calls than this have failed."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the folds, the trees and the bootstrap."""

    def written_out(self, model: Model | str) -> Model:
        return self.models[model] if isinstance(model, str) else model
