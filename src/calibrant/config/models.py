"""The settings of the models: which they are, where they run, and what they may spend."""

from typing import Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from calibrant.config.section import ENV_VAR_NAME, Label, Section

# The keys of a model that cannot change a finished reply. They are left out of its identity, and so of cache keys.
OPERATIONAL_KEYS = {
    "api_key_env", "batch_size", "concurrency", "max_retries", "max_thinking_tokens", "prices", "requests_per_minute",
    "timeout", "tokens_per_minute", "workers",
}  # fmt: skip
MAX_THINKING_TOKENS = 16_384

DEFAULT_NLI = "cross-encoder/nli-deberta-v3-xsmall"
DEFAULT_MULTILINGUAL_NLI = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
Precision = Literal["int8", "float32"]


def default_precision(nli: str) -> Precision:
    """Eight bits are twice as quick on a CPU, and ruin some models. The default one has been measured in them."""
    return "int8" if nli == DEFAULT_NLI else "float32"


class Prices(Section):
    """A model's `prices`, per million tokens. Any currency will do, if all models use the same one."""

    prompt: float = Field(ge=0, allow_inf_nan=False)
    """The price of a million prompt tokens."""
    completion: float = Field(ge=0, allow_inf_nan=False)
    """The price of a million generated tokens, reasoning included."""


class Model(Section):
    """An entry of `models`."""

    model: str
    """A Hugging Face name or a folder. For `openai`, the name by which the server knows the model."""
    engine: Literal["transformers", "vllm", "openai"] = "transformers"
    """What runs the model. `openai` is any server with an OpenAI-compatible API."""
    revision: Label | None = None
    """The hub revision. For `openai`, any text: change it when new weights are served under the old name."""
    base_url: str | None = None
    """The server's address, such as `http://127.0.0.1:8000/v1`. Required for `openai`."""
    api_key_env: str | None = Field(None, pattern=ENV_VAR_NAME)
    """The environment variable that holds the server's key. Without it no key is sent."""
    workers: PositiveInt = 1
    """Copies of a local model, each in a Ray actor. Without a cluster, one `transformers` worker runs in process."""
    tensor_parallel_size: PositiveInt = 1
    """The number of GPUs for each worker."""
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    """The precision of a local model. For `transformers` on a CPU, `auto` is `float32`."""
    max_model_len: PositiveInt | None = None
    """The most tokens in a prompt and its reply. By default the model's own limit, or what fits in vLLM's memory."""
    template_arguments: dict[str, Any] = Field({}, exclude_if=lambda arguments: not arguments)
    """For the chat template, such as `{enable_thinking: false}`. A server gets them as `chat_template_kwargs`."""
    structured_output: bool = True
    """Constrain replies to the requested format. Local engines do so once any reasoning has ended."""
    logprobs: bool = True
    """Ask for token probabilities."""
    top_logprobs: int = Field(5, ge=0, le=20)
    """How many of the likeliest tokens to ask for at each position of an answer."""
    thinking_tokens: int = Field(0, ge=0)
    """Tokens added to every reply's limit, for a model that reasons before it answers."""
    max_thinking_tokens: int = Field(MAX_THINKING_TOKENS, ge=0, exclude_if=lambda value: value == MAX_THINKING_TOKENS)
    """How far `thinking_tokens` may be raised when the model runs out while reasoning. 0 never raises it."""
    options: dict[str, Any] = {}
    """Extra arguments for `vllm.LLM` or `from_pretrained`, or for each request's body, where null removes a key."""
    batch_size: PositiveInt | None = None
    """How many requests a local worker runs at once. By default 32 for `transformers` and 2,048 for `vllm`."""
    concurrency: PositiveInt | None = None
    """The most requests in flight to a server. By default it starts at 8, and finds the server's limit up to 256."""
    requests_per_minute: PositiveFloat | None = None
    """The most requests that are sent to a server in a minute."""
    tokens_per_minute: PositiveFloat | None = None
    """The most tokens that are sent to a server in a minute, counting each prompt and the limit on its reply."""
    timeout: PositiveFloat = 120
    """Seconds to wait for a server's reply. It grows for a reply of over 2,048 tokens, and after a time-out."""
    max_retries: int = Field(8, ge=0)
    """How many times a request is retried after throttling, a server error, a lost connection or a broken reply."""
    prices: Prices | None = None
    """What the model's tokens cost, for `--dry-run` and `budget.cost`."""

    @model_validator(mode="after")
    def _check_keys_suit_engine(self) -> Self:
        if self.engine != "openai":
            if self.base_url:
                raise ValueError("base_url is for a server. Set engine: openai, or remove it.")
            return self
        url = urlsplit(self.base_url or "")
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError("the openai engine needs a base_url, such as http://127.0.0.1:8000/v1.")
        query_keys = set(parse_qs(url.query, keep_blank_values=True))
        if url.username or url.password or query_keys - {"api-version"}:
            raise ValueError(
                "base_url is recorded in lineage, so it may hold no secret, and no query but Azure's api-version. "
                "Use api_key_env."
            )
        if self.workers > 1:
            raise ValueError("workers is for local engines. Set concurrency for a server.")
        return self

    def in_transformers(self) -> "Model":
        """Return a model with the same weights, to be run by the `transformers` engine in this process."""
        return Model(**self.model_dump(include={"model", "revision", "dtype", "max_model_len", "template_arguments"}))

    def identity(self) -> dict[str, Any]:
        """Return the settings that can change a reply, for use in cache keys and lineage.

        It names the settings to leave out, so one that is added later is included automatically. At worst that costs
        a cache miss, and never a wrong hit.
        """
        return {"engine": self.engine, **self.model_dump(exclude=OPERATIONAL_KEYS, exclude_defaults=True)}


class Ray(Section):
    """The project's `ray`: where local models run."""

    address: str | None = None
    """A cluster to join, such as `auto` or `HOST:6379`. By default Ray is started here when needed, on loopback."""
    gpus: bool | None = None
    """Whether workers ask for GPUs. By default they do if there are any. Set it for a cluster that scales from none."""
    cpus_per_worker: PositiveFloat | None = None
    """The CPUs that each worker reserves. By default 1 if it has a GPU, and otherwise an even share of the nodes."""
    workers: PositiveInt = 1
    """How many actors compute embeddings and NLI on a cluster, while no language model has workers."""
    wait: PositiveFloat = 600
    """How many seconds to wait when the cluster has no room for any worker."""


class Budget(Section):
    """The project's `budget`: the most that one command or one nightly run may spend. Cached replies are free."""

    cost: float | None = Field(None, ge=0)
    """The most money to spend, in the currency of the models' `prices`."""
    tokens: int | None = Field(None, ge=0)
    """The most tokens to spend, counting both prompts and replies."""
    calls: int | None = Field(None, ge=0)
    """The most model calls to make. Each sample counts as one call."""
