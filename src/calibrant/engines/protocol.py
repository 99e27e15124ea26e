"""The types that all engines share: `Request`, `Reply`, and the `Engine` and `Cache` protocols."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict

from calibrant._internal.hashing import digest

if TYPE_CHECKING:  # a bare GPU host has no pydantic
    from calibrant.config import Model

Status = Literal["ok", "truncated", "refused", "tool_call", "too_long", "failed"]
FAILURES = ("too_long", "failed")
MAX_REASON_CHARS = 300  # of an error message that is kept as a failure's reason
# Rules of thumb for counting tokens without a tokenizer.
CHARS_PER_TOKEN = 4
TOKENS_PER_TURN = 5  # what a chat template adds to each message
OUT_OF_THINKING = "cut off at the token limit, which the reasoning counts towards"
TIMED_OUT = "Request timed out."
REPLACEMENT_CHAR = "\ufffd"  # what a decoder writes for bytes that are not a whole character
IMPOSSIBLE_LOGPROB = -9999  # how servers write a log-probability of minus infinity


@dataclass(frozen=True)
class Request:
    """A request for one reply from a model. Its fields make up its cache key."""

    messages: tuple[tuple[str, str], ...]  # role and content
    max_tokens: int
    temperature: float = 0.0
    sample: int = 0  # the index that tells apart several samples for one prompt
    logprobs: bool = False
    alternatives: bool = False  # with `logprobs`: also return the most likely tokens at each position
    # Return a late layer's hidden state at the last token of the messages, which must end with the model's turn.
    hidden: bool = False
    schema: str | None = None  # a JSON Schema for the reply, as text
    pattern: str | None = None  # a regular expression for the reply; only local engines can enforce it
    continues: bool = False  # the reply continues the last message, which is the model's own; local engines only
    # Tests whether a reply is usable, where having some text is not enough. It is not part of the cache key.
    is_usable: Callable[["Reply"], bool] | None = field(default=None, compare=False)

    @property
    def key(self) -> str:
        """The cache key. Unset fields are left out, so that adding a field later keeps cached replies valid."""
        return digest({name: value for name, value in vars(self).items() if value and name != "is_usable"})

    @property
    def seed(self) -> int:
        """The sampling seed. It is derived from the cache key, so a request is sampled the same way each time."""
        return int(self.key[:7], 16)

    @property
    def estimated_prompt_tokens(self) -> int:
        """An estimate of the prompt's tokens. It counts bytes, as non-Latin scripts take more bytes and more tokens."""
        return sum(len(text.encode()) // CHARS_PER_TOKEN + TOKENS_PER_TURN for _, text in self.messages)

    def chat(self) -> list[dict[str, str]]:
        """Return the messages in the format of OpenAI's chat API."""
        return [{"role": role, "content": content} for role, content in self.messages]


class Alternative(TypedDict):
    """A token that the model could have generated at some position."""

    token: str
    logprob: float


@dataclass(frozen=True)
class Reply:
    """A model's reply, or the reason why there is none."""

    text: str | None = None
    tokens: list[str] | None = None  # without the stop token, which servers do not all report
    logprobs: Sequence[float | None] | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    status: Status = "ok"
    reason: str | None = None
    alternatives: list[list[Alternative]] | None = None  # for each token, the most likely tokens at its position
    hidden: list[float] | None = None
    reasoning: str | None = None
    dropped: list[str] | None = None  # parameters that the server refuses
    extra_tokens: int | None = None  # added to the limit, because the model had run out of tokens while reasoning


# Each reply is paired with its request, so that a failure can never shift replies onto the wrong questions.
Batch = list[tuple[Request, Reply]]
Ask = Callable[[Iterable[Request], str], Iterator[Reply]]  # the second argument titles the progress bar


class Engine(Protocol):
    """Runs requests on one model."""

    def generate(self, requests: Sequence[Request]) -> Generator[Batch]:
        """Yield every request with its reply, in any order, as soon as it is ready.

        If one request fails, its reply has a failed status. If all of them would fail, raise `CalibrantError`.
        """

    def close(self) -> None:
        """Free the model or the connections."""


class Cache(Protocol):
    """A persistent store of bytes by key. Each `space` is a separate namespace of keys."""

    def get(self, space: str, keys: Iterable[str]) -> dict[str, bytes]: ...

    def put(self, space: str, entries: Mapping[str, bytes], overwrite: bool = False) -> None: ...


def too_long_reply(prompt_tokens: int, request: Request, limit: int) -> Reply:
    """Return the failed reply for a request that does not fit in the model's context length."""
    reason = f"{prompt_tokens} prompt tokens and {request.max_tokens} for the reply exceed the model's {limit}"
    return Reply(status="too_long", reason=reason)


def rank_alternatives(candidates: Iterable[tuple[str, float]]) -> list[Alternative]:
    """Sort (token, log-probability) pairs with the most likely first, and drop those that a grammar ruled out."""
    possible = [
        Alternative(token=token, logprob=logprob) for token, logprob in candidates if logprob > IMPOSSIBLE_LOGPROB
    ]
    return sorted(possible, key=lambda alternative: -alternative["logprob"])


def group_by_prompt(requests: Iterable[Request]) -> list[list[Request]]:
    """Group the requests that differ only in their sample index, so that each group is the samples of one prompt."""
    groups: dict[tuple[Any, ...], list[Request]] = {}
    for request in requests:
        shared_fields = vars(request) | {"sample": 0, "is_usable": None}
        groups.setdefault(tuple(shared_fields.values()), []).append(request)
    return list(groups.values())


def with_more(request: Request, tokens: int) -> Request:
    return replace(request, max_tokens=request.max_tokens + tokens) if tokens else request


def adapt(request: Request, model: "Model") -> Request:
    """Fit a request to the model's settings: add its thinking tokens, and drop what it does not support."""
    request = with_more(request, model.thinking_tokens)
    if not model.logprobs:
        request = replace(request, logprobs=False)
    if not (model.logprobs and model.top_logprobs):
        request = replace(request, alternatives=False)
    if request.is_usable and model.engine != "openai":
        request = replace(request, is_usable=None)  # it need not travel to a worker
    return request if model.structured_output else replace(request, schema=None, pattern=None)
