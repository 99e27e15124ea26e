"""Confidence methods that read a model's reasoning. It thinks longer, and doubts itself more, where it goes wrong."""

import re
from collections.abc import Callable
from functools import partial

import polars as pl

from calibrant.engines.reasoning import REASONING_END, reasoning_length
from calibrant.scoring.answering import ANSWER
from calibrant.scoring.method import Method, MethodInputs, Source, score_frame

SECOND_THOUGHT = re.compile(
    r"(?i)\b(?:wait|hmm+|hold on|alternatively|actually|maybe|perhaps|not (?:entirely |quite )?(?:sure|certain)"
    r"|on second thought|reconsider|double-check|confus\w+)\b|等等|等一下|不对|不确定|或许|也许"
)
WITH_REASONING = Source(
    "answer",
    "a model's reasoning",
    pl.any_horizontal(
        pl.col("recorded_answer", "recorded_reply").str.contains(f"(?i){REASONING_END}"),
        pl.col("recorded_completion").str.contains(r'"reasoning(?:_content)?":"[^"]'),
    ),
)


def _reasonings(inputs: MethodInputs) -> list[str | None]:
    """Return each answer's reasoning, whether it came apart from the reply or is marked within it."""
    calls = inputs.generations.filter(purpose=ANSWER.purpose).select("example_id", "reasoning", "text")
    rows = inputs.answers.join(calls, on="example_id", how="left", maintain_order="left")
    found = []
    for apart, *texts in rows.select("reasoning", "text", "recorded_answer", "recorded_reply").iter_rows():
        marked = (text[: reasoning_length(text) or 0] for text in texts if text)
        found.append(apart or next(filter(None, marked), None))
    return found


def _read(count: Callable[[str], int], inputs: MethodInputs) -> pl.DataFrame:
    # No reasoning is not short reasoning: a service may have left it out.
    results = [
        (-count(text), None) if text else (None, "the reply has no reasoning") for text in inputs.cached(_reasonings)
    ]
    return score_frame(inputs.answers, results)


METHODS = [
    Method(name, description, (ANSWER,), partial(_read, count), is_probability=False, source=WITH_REASONING)
    for name, description, count in (
        ("reasoning_length", "Minus the number of characters in the model's reasoning.", len),
        (
            "second_thoughts",
            'Minus the number of phrases such as "wait" and "not sure" in it, in English or Chinese.',
            lambda text: len(SECOND_THOUGHT.findall(text)),
        ),
    )
]
NAMES = [method.name for method in METHODS]
