"""The model calls of all methods, merged, in rounds: before the answer is known, after, and any fallbacks."""

import json
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from calibrant.config import Sampling, Task
from calibrant.engines.completions import read_recorded
from calibrant.engines.protocol import Ask, Reply, Request
from calibrant.judging.extraction import extract_answers
from calibrant.scoring.answering import ANSWER, SAMPLE
from calibrant.scoring.method import Call, Method
from calibrant.tables import ANSWER_KEY, GENERATIONS

ROWS_PER_CHUNK = 5000


class Planned(NamedTuple):
    example_id: str
    answer_index: int
    purpose: str
    request: Request


def generate(
    examples: pl.DataFrame, methods: Sequence[Method], task: Task, sampling: Sampling, ask: Ask | None
) -> pl.DataFrame:
    """The rows of `generations`: the completions that the file recorded, and with `ask`, the model's."""
    recorded = _recorded(examples)
    if not ask:
        return recorded
    wanted = {ANSWER: pl.col("recorded_answer").is_null()}
    for method in methods:
        for call in method.calls:
            wanted[call] = wanted.get(call, pl.lit(False)) | method.suits

    def ask_round(rows: pl.DataFrame, calls: Iterable[Call], title: str) -> pl.DataFrame:
        planned = [
            Planned(row["example_id"], row["answer_index"], call.purpose, request)
            for call in calls
            for row in rows.filter(wanted[call]).iter_rows(named=True)
            for request in call.plan(row, task, sampling)
        ]
        return _frame(planned, ask([call.request for call in planned], title))

    first = ask_round(examples.with_columns(answer_index=0), (c for c in wanted if not c.about_answer), "Answering")
    first = recorded.vstack(first).unique(GENERATIONS.key, keep="first", maintain_order=True)
    answers = extract_answers(examples, first).filter(pl.col("answer") != "").join(examples, on="example_id")
    rounds = [first, ask_round(answers, (c for c in wanted if c.about_answer and not c.instead_of), "Asking how sure")]
    for call in wanted:
        if call.instead_of:
            bare = rounds[1].filter(pl.col("logprobs").is_null(), purpose=call.instead_of.purpose).drop_nulls("text")
            rounds.append(ask_round(answers.join(bare, on=ANSWER_KEY, how="semi"), [call], "Asking in words"))
    return pl.concat(rounds)


def extra_tokens_note(generations: pl.DataFrame) -> str | None:
    """What to say if the model was given more tokens for its reasoning than its entry allows."""
    extra = generations["extra_tokens"].drop_nulls()
    if extra.is_empty():
        return None
    return (
        f"The model ran out of tokens while reasoning, so the allowance of {len(extra):,} calls was raised, "
        f"by up to {max(extra):,} tokens. max_thinking_tokens limits that."
    )


def _recorded(examples: pl.DataFrame) -> pl.DataFrame:
    rows = [
        {"example_id": key, "answer_index": 0, "purpose": (SAMPLE if at else ANSWER).purpose, "sample": max(at - 1, 0)}
        | vars(reply)
        for key, completion in examples.select("example_id", "recorded_completion").drop_nulls().iter_rows()
        for at, reply in enumerate(read_recorded(completion))
    ]
    return pl.DataFrame(rows, schema=GENERATIONS.schema) if rows else GENERATIONS.empty()


def _frame(planned: list[Planned], replies: Iterable[Reply]) -> pl.DataFrame:
    rows = (
        {
            **call._asdict(),
            **vars(call.request),
            **vars(reply),  # where both have a field, the request's is only a flag
            "prompt": json.dumps(call.request.chat(), ensure_ascii=False),
        }
        for call, reply in zip(planned, replies, strict=True)
    )
    names, parts = GENERATIONS.schema.names(), [GENERATIONS.empty()]
    # As Python objects, replies take many times the room that they do in a frame.
    while chunk := list(islice(rows, ROWS_PER_CHUNK)):
        parts.append(pl.DataFrame({name: [row[name] for row in chunk] for name in names}, GENERATIONS.schema))
    return pl.concat(parts)
