"""What a confidence method is: the calls that it needs, and how it reads their replies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import polars as pl

from calibrant.config import Sampling, Task
from calibrant.engines.encoder import Encoder
from calibrant.engines.nli import NliModel
from calibrant.engines.protocol import Request
from calibrant.scoring.prompts import Row
from calibrant.tables import ANSWER_KEY, NUMBER, TEXT

COSTS = ("calls", "prompt_tokens", "completion_tokens")
Shared = TypeVar("Shared")


@dataclass(frozen=True)
class Call:
    """One kind of model call. Methods that name the same one share its replies."""

    purpose: str
    plan: Callable[[Row, Task, Sampling], Sequence[Request]]
    templates: tuple[str, ...] = ()  # for lineage
    about_answer: bool = False  # planned for each answer, in a second round, and not for each example
    instead_of: "Call | None" = None  # made only where that call's reply came without log-probabilities


@dataclass(frozen=True)
class MethodInputs:
    """What methods read."""

    answers: pl.DataFrame  # each beside its example's columns
    generations: pl.DataFrame
    label_scores: pl.DataFrame
    encoder: Encoder
    nli_model: NliModel
    _shared: dict[Any, Any] = field(default_factory=dict, init=False)

    def replies(self, call: Call) -> pl.DataFrame:
        """Each answer beside the replies to a call, whose `status` and `reason` replace its own."""
        replies = self.generations.filter(purpose=call.purpose).drop("prompt")
        key = ANSWER_KEY if call.about_answer else "example_id"
        return self.answers.drop("status", "reason").join(replies, on=key, maintain_order="left")

    def once(self, work: Callable[["MethodInputs"], Shared]) -> Shared:
        """The result of work that several methods share."""
        if work not in self._shared:
            self._shared[work] = work(self)
        return cast(Shared, self._shared[work])


@dataclass(frozen=True)
class Source:
    """A field of recorded answers that can stand in for a method's calls."""

    field: str
    described: str
    holds: pl.Expr  # which rows have it

    @classmethod
    def column(cls, name: str) -> "Source":
        return cls(name, f"a {name} column", pl.col(f"recorded_{name}").is_not_null())


@dataclass(frozen=True)
class Method:
    name: str
    description: str
    calls: tuple[Call, ...]
    # Gives the answers' key, `score` and `reason`; and `prediction` and `answer_score` if it makes its own.
    # None for a method that is trained, with the calibrator.
    read: Callable[[MethodInputs], pl.DataFrame] | None
    is_probability: bool = True
    source: Source | None = None
    suits: pl.Expr = pl.lit(True)  # noqa: RUF009  # which examples it is defined for
    needs: str = ""  # the same, in words
    rests_on: str | None = None  # another method, whose score it is trained on
    apart: bool = False  # trained by a command of its own, and not read by the calibrator
    version: int = 1  # raise it when the method's results change, so that they are recomputed


Scored = tuple[float | None, str | None]  # a score, or the reason why there is none


def scored(rows: pl.DataFrame, results: Sequence[Scored]) -> pl.DataFrame:
    """A method's result, from one outcome for each row."""
    outcomes = pl.DataFrame(results, schema={"score": NUMBER, "reason": TEXT}, orient="row")
    return rows.select(ANSWER_KEY).hstack(outcomes)
