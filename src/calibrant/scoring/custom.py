"""`CustomMethod`, with which users define a confidence method of their own, and its conversion to a `Method`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from calibrant.answers.kind import Row
from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Request
from calibrant.errors import CalibrantError, first_line
from calibrant.scoring.method import Call, Method, MethodInputs, ScoreOrReason, Source, score_frame
from calibrant.scoring.prompts import follow_up_chat

# The columns that the user's functions get. The gold answer is left out, so that no score can leak it.
VISIBLE_COLUMNS = ("question", "context", "options", "labels", "answer")


@dataclass(frozen=True, kw_only=True)
class CustomMethod:
    """A confidence method of your own.

    Register it as an entry point in the group `calibrant.methods`. The entry point's name becomes the method's name.

    Attributes:
        description: One sentence on what the score is, which `calibrant methods` shows.
        score: Takes a row with `question`, `context`, `options`, `labels` and `answer`. It returns a number that is
            higher for a surer answer, or None.
        prompt: Takes the same row, and returns a question to ask the model about its answer. With a prompt, the row
            that `score` gets also has the model's `reply`.
        max_tokens: The token limit of that reply.
        is_probability: Whether the score is the probability that the answer is right.
        version: Raise it after you change the method, so that its scores are computed again.
    """

    description: str
    score: Callable[[Mapping[str, Any]], float | None]
    prompt: Callable[[Mapping[str, Any]], str] | None = None
    max_tokens: int = 64
    is_probability: bool = False
    version: int = 1


def as_method(name: str, custom: CustomMethod) -> Method:
    """Return a user's method in the form that the built-in ones have."""

    def run_user_code(function: Callable[[Row], Any], row: Row) -> Any:
        try:
            return function(row)
        except Exception as error:  # the user's code may raise anything
            raise CalibrantError(f"The method {name} raised {type(error).__name__}: {first_line(error)}") from error

    def plan(prompt: Callable[[Row], str], row: Row, task: Task, _sampling: Sampling) -> list[Request]:
        question = run_user_code(prompt, {column: row[column] for column in VISIBLE_COLUMNS})
        return [Request(follow_up_chat(row, task, question), custom.max_tokens)]

    def score_as_float(row: Row) -> float | None:
        score = custom.score(row)
        return None if score is None else float(score)

    def checked_score(row: Row) -> ScoreOrReason:
        if custom.prompt and row["reply"] is None:
            return None, "the call failed"
        score = run_user_code(score_as_float, row)
        if score is None or not math.isfinite(score):
            return None, "the method gave no number"
        if custom.is_probability and not 0 <= score <= 1:
            return None, f"{score:g} is not a probability"
        return score, None

    call = Call(name, partial(plan, custom.prompt), about_answer=True) if custom.prompt else None

    def read(inputs: MethodInputs) -> pl.DataFrame:
        if call:
            rows = inputs.replies(call)
            visible = rows.select(*VISIBLE_COLUMNS, reply="text")
        else:
            rows = inputs.answers
            visible = rows.select(VISIBLE_COLUMNS)
        return score_frame(rows, [checked_score(row) for row in visible.iter_rows(named=True)])

    return Method(
        name,
        custom.description,
        calls=(call,) if call else (),
        read=read,
        is_probability=custom.is_probability,
        # Without a prompt it needs nothing but the answers, so it runs on any file.
        source=None if call else Source("answer", "answers", is_present=pl.lit(True)),
        version=custom.version,
    )
