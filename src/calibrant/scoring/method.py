"""The parts of a confidence method: the model calls that it needs, and the function that reads their replies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import polars as pl

from calibrant.answers.kind import Row
from calibrant.answers.kinds import HAS_FIELDS
from calibrant.config import Sampling, Task
from calibrant.engines.encoder import Encoder
from calibrant.engines.nli import NliModel
from calibrant.engines.protocol import Request
from calibrant.tables import ANSWER_KEY, GENERATIONS, NUMBER, TEXT, Table

COST_COLUMNS = ("calls", "prompt_tokens", "completion_tokens")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Call:
    """One kind of model call. Methods that list the same call share its replies."""

    purpose: str  # its name in the table `generations`
    plan: Callable[[Row, Task, Sampling], Sequence[Request]]  # returns the requests for one row
    templates: tuple[str, ...] = ()  # the prompt templates that it uses, whose text is recorded in the lineage
    about_answer: bool = False  # if so, it is made for each answer once that is known, and not for each example
    fallback_for: "Call | None" = None  # it is made only where that call's reply came without log-probabilities


@dataclass(frozen=True)
class MethodInputs:
    """The tables and models from which methods compute their scores."""

    answers: pl.DataFrame  # those that are not null, joined with their examples
    read: Callable[[Table], pl.DataFrame]  # gives another table's rows for the same examples
    encoder: Encoder
    nli_model: NliModel
    _cache: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def generations(self) -> pl.DataFrame:
        return self.read(GENERATIONS)

    def replies(self, call: Call) -> pl.DataFrame:
        """Return the answers joined with the replies to a call. `status` and `reason` are those of the reply."""
        replies = self.generations.filter(purpose=call.purpose).drop("prompt")
        key = ANSWER_KEY if call.about_answer else "example_id"
        return self.answers.drop("status", "reason").join(replies, on=key, maintain_order="left")

    def cached(self, work: Callable[["MethodInputs"], Result]) -> Result:
        """Return `work(self)`, computed on first use and then cached, so that several methods can share it."""
        if work not in self._cache:
            self._cache[work] = work(self)
        return cast(Result, self._cache[work])


@dataclass(frozen=True)
class Source:
    """A field of the user's file from which a method can be computed without calling a model."""

    field: str
    described: str  # how messages name it, such as "a samples column"
    is_present: pl.Expr  # true for the examples that have it

    @classmethod
    def column(cls, name: str) -> "Source":
        """Return the source for a field that is usable wherever it is not null."""
        return cls(name, f"a {name} column", pl.col(f"recorded_{name}").is_not_null())


@dataclass(frozen=True)
class Method:
    """A confidence method: one way to give each answer a score, where higher means surer.

    `read` returns a frame with the answers' key, `score` and `reason`. A method that makes its own prediction adds
    `prediction` and `answer_score`. `read` is None for a method that is trained, with the calibrator or apart from it.
    """

    name: str
    description: str
    calls: tuple[Call, ...]
    read: Callable[[MethodInputs], pl.DataFrame] | None
    is_probability: bool = True
    source: Source | None = None
    applies_to: pl.Expr = pl.lit(True)  # noqa: RUF009  # true for the examples that the method is defined for
    needs: str = ""  # `applies_to` in words, for messages
    depends_on: str | None = None  # another method, whose score this one is trained on
    reads: tuple[Table, ...] = ()  # the tables of features that it reads
    is_optional_for: pl.Expr | None = None  # a dataset of only such examples goes without it, and need not hear of it
    trained_separately: bool = False  # whether a command of its own trains it, and stores its scores apart
    may_be_cross_fitted: bool = False  # if so, the calibrator reads such a score once it is free of its own label
    version: int = 1  # raise it when the method's results change, so that they are recomputed


ScoreOrReason = tuple[float | None, str | None]  # a score and None, or None and the reason why there is no score


def score_frame(rows: pl.DataFrame, results: Sequence[ScoreOrReason]) -> pl.DataFrame:
    """Return the frame that `Method.read` must give, from one result for each of the rows."""
    scores = pl.DataFrame(results, schema={"score": NUMBER, "reason": TEXT}, orient="row")
    return rows.select(ANSWER_KEY).hstack(scores)


MIN_SOURCE_CHARS = 400  # a question of this length is taken to hold its own context
_question_holds_source = HAS_FIELDS | (pl.col("question").str.len_chars() >= MIN_SOURCE_CHARS)
SOURCE_TEXT = pl.coalesce("context", pl.when(_question_holds_source).then("question"))
HAS_SOURCE = Source("question", "a context", SOURCE_TEXT.is_not_null())
