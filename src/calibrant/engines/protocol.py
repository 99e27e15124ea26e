"""What is asked of a model, what comes back, and what an engine does in between."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypedDict

from calibrant._internal.hashing import digest

Status = Literal["ok", "truncated", "refused", "tool_call", "too_long", "failed"]
FAILURES = ("too_long", "failed")
CHARS_PER_TOKEN, TOKENS_PER_TURN = 4, 5
OUT_OF_THINKING = "cut off at the token limit, which the reasoning counts towards"
RULED_OUT = -9999  # how servers write a log-probability of minus infinity


@dataclass(frozen=True)
class Request:
    """One reply wanted from a model."""

    messages: tuple[tuple[str, str], ...]  # role and content
    max_tokens: int
    temperature: float = 0.0
    sample: int = 0  # tells apart several draws for one prompt
    logprobs: bool = False
    alternatives: bool = False  # with `logprobs`: also the likeliest tokens at each place
    hidden: bool = False  # a late layer's state at the last token of the messages, which end in the model's turn
    schema: str | None = None  # a JSON Schema for the reply, as text
    pattern: str | None = None  # a regular expression for the reply; only local engines can enforce it
    continues: bool = False  # the messages end in the model's turn, which the reply goes on with; local engines only
    # Whether a reply is of any use, where that takes more than its having a text. No part of the key.
    is_usable: Callable[["Reply"], bool] | None = field(default=None, compare=False)

    @property
    def key(self) -> str:
        # Unset fields stay out, so that a field added later leaves cached replies valid.
        return digest({name: value for name, value in vars(self).items() if value and name != "is_usable"})

    @property
    def seed(self) -> int:
        return int(self.key[:7], 16)

    @property
    def rough_tokens(self) -> int:
        """About how long the prompt is, without a tokenizer. Other scripts take more bytes, and more tokens."""
        return sum(len(text.encode()) // CHARS_PER_TOKEN + TOKENS_PER_TURN for _, text in self.messages)

    def chat(self) -> list[dict[str, str]]:
        return [{"role": role, "content": content} for role, content in self.messages]


class Alternative(TypedDict):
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
    alternatives: list[list[Alternative]] | None = None  # for each token, the likeliest at its place
    hidden: list[float] | None = None
    reasoning: str | None = None
    dropped: list[str] | None = None  # parameters that the server refuses
    extra_tokens: int | None = None  # that it was allowed for reasoning, since the model had run out


# Replies travel with their requests, so that no failure can shift one onto another's question.
Batch = list[tuple[Request, Reply]]
Ask = Callable[[Iterable[Request], str], Iterator[Reply]]  # the second argument titles the progress bar


class Engine(Protocol):
    def generate(self, requests: Sequence[Request]) -> Generator[Batch]:
        """Yield every request with its reply, in any order, as soon as it is ready.

        One request's failure is a reply. A failure that dooms them all is a `CalibrantError`.
        """

    def close(self) -> None:
        """Free the model or the connections."""


class Cache(Protocol):
    """Durable bytes by key, within a named space."""

    def get(self, space: str, keys: Iterable[str]) -> dict[str, bytes]: ...

    def put(self, space: str, entries: Mapping[str, bytes], overwrite: bool = False) -> None: ...


def ending(cut_off: bool, request: Request) -> dict[str, Any]:
    """The status and reason of a reply that was written to its end, or to its token limit."""
    if cut_off:
        return {"status": "truncated", "reason": f"cut off at the limit of {request.max_tokens} tokens"}
    return {}


def too_long(prompt_tokens: int, request: Request, limit: int) -> Reply:
    reason = f"{prompt_tokens} prompt tokens and {request.max_tokens} for the reply exceed the model's {limit}"
    return Reply(status="too_long", reason=reason)


def likeliest(candidates: Iterable[tuple[str, float]]) -> list[Alternative]:
    """Tokens and their log-probabilities, likeliest first, less those that a grammar ruled out."""
    possible = [Alternative(token=token, logprob=logprob) for token, logprob in candidates if logprob > RULED_OUT]
    return sorted(possible, key=lambda each: -each["logprob"])


def by_prompt(requests: Iterable[Request]) -> list[list[Request]]:
    """The requests grouped so that each group differs in the sample index alone."""
    groups: dict[tuple[Any, ...], list[Request]] = {}
    for request in requests:
        groups.setdefault(tuple((vars(request) | {"sample": 0, "is_usable": None}).values()), []).append(request)
    return list(groups.values())
