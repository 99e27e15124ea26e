"""A user's own confidence method."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Request
from calibrant.errors import CalibrantError, first_line
from calibrant.scoring.method import Call, Method, MethodInputs, Scored, Source, scored
from calibrant.scoring.prompts import Row, follow_up

SHOWN = ("question", "context", "options", "labels", "answer")  # never the right answer


@dataclass(frozen=True, kw_only=True)
class CustomMethod:
    """Name one of these under the entry point group `calibrant.methods`. The entry's name is the method's.

    `score` gets a row with question, context, options, labels and answer, and gives a number, higher for surer,
    or None. With `prompt`, the model is asked that about its answer, and the row has its `reply` too.
    Raise `version` after a change, so that the scores are computed again.
    """

    description: str
    score: Callable[[Mapping[str, Any]], float | None]
    prompt: Callable[[Mapping[str, Any]], str] | None = None
    max_tokens: int = 64
    is_probability: bool = False
    version: int = 1


def as_method(name: str, custom: CustomMethod) -> Method:
    def guarded(function: Callable[[Row], Any], row: Row) -> Any:
        try:
            return function(row)
        except Exception as error:  # whatever the user's code raises
            raise CalibrantError(f"The method {name} raised {type(error).__name__}: {first_line(error)}") from error

    def plan(row: Row, task: Task, _sampling: Sampling) -> list[Request]:
        question = guarded(custom.prompt or str, {column: row[column] for column in SHOWN})
        return [Request(follow_up(row, task, question), custom.max_tokens)]

    def outcome(row: Row) -> Scored:
        if custom.prompt and row["reply"] is None:
            return None, "the call failed"
        score = guarded(lambda row: None if (value := custom.score(row)) is None else float(value), row)
        if score is None or not math.isfinite(score):
            return None, "the method gave no number"
        if custom.is_probability and not 0 <= score <= 1:
            return None, f"{score:g} is not a probability"
        return score, None

    def read(evidence: MethodInputs) -> pl.DataFrame:
        rows = evidence.replies(call).rename({"text": "reply"}) if custom.prompt else evidence.answers
        shown = rows.select(*SHOWN, *(["reply"] if custom.prompt else []))
        return scored(rows, [*map(outcome, shown.iter_rows(named=True))])

    call = Call(name, plan, about_answer=True)
    calls, source = ((call,), None) if custom.prompt else ((), Source("answer", "answers", pl.lit(True)))
    return Method(name, custom.description, calls, read, custom.is_probability, source, version=custom.version)
