"""The models, where they run, and what they may spend."""

from typing import Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from calibrant.config.section import VARIABLE, Label, Section

# A model's keys that cannot change a reply that it has finished.
OPERATIONAL = {
    "api_key_env", "batch_size", "concurrency", "max_retries", "max_thinking_tokens", "prices", "requests_per_minute",
    "timeout", "tokens_per_minute", "workers",
}  # fmt: skip
MAX_THINKING_TOKENS = 16_384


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
    max_thinking_tokens: int = Field(MAX_THINKING_TOKENS, ge=0, exclude_if=lambda most: most == MAX_THINKING_TOKENS)
    """How far `thinking_tokens` is raised when a server's model runs out while reasoning. 0 turns that off."""
    options: dict[str, Any] = {}
    """Passed on to `vllm.LLM`, to `from_pretrained`, or in the body of each request, where null leaves a key out."""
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
        if url.username or url.password or parse_qs(url.query, keep_blank_values=True).keys() - {"api-version"}:
            raise ValueError(
                "base_url is recorded in lineage, so it may hold no secret, and no query but Azure's api-version. "
                "Use api_key_env."
            )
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
