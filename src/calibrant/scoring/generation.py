"""Builds the table `generations` by making the model calls of all methods. A call that several share is made once.

The calls go in three rounds: those that need only the question, those about the answer, and fallbacks for replies that
came without log-probabilities. If all the answers are recorded, the first two are one.
"""

import json
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from calibrant.answers.extraction import extract_answers
from calibrant.config import Sampling, Task
from calibrant.engines.completions import read_recorded
from calibrant.engines.protocol import Ask, Reply, Request
from calibrant.scoring.answering import ANSWER, SAMPLE
from calibrant.scoring.method import Call, Method
from calibrant.tables import ANSWER_KEY, GENERATIONS

ROWS_PER_CHUNK = 5000


class PlannedRequest(NamedTuple):
    """A request, with the answer and the call that it belongs to."""

    example_id: str
    answer_index: int
    purpose: str
    request: Request


def generate(
    examples: pl.DataFrame, methods: Sequence[Method], task: Task, sampling: Sampling, ask: Ask | None
) -> pl.DataFrame:
    """Return the rows of `generations`: the completions that the file recorded and, given `ask`, the model's."""
    recorded = _recorded_generations(examples)
    if not ask:
        return recorded
    row_filters = _row_filters(methods)

    def plan(rows: pl.DataFrame, calls: Iterable[Call]) -> list[PlannedRequest]:
        return [
            PlannedRequest(row["example_id"], row["answer_index"], call.purpose, request)
            for call in calls
            for row in rows.filter(row_filters[call]).iter_rows(named=True)
            for request in call.plan(row, task, sampling)
        ]

    def run_round(plans: list[PlannedRequest], title: str) -> pl.DataFrame:
        return _to_generations(plans, ask([each.request for each in plans], title))

    def with_recorded(generations: pl.DataFrame) -> pl.DataFrame:
        """Where the file recorded a completion, that is kept in place of the new one."""
        return recorded.vstack(generations).unique(GENERATIONS.key, keep="first", maintain_order=True)

    def answers_of(generations: pl.DataFrame) -> pl.DataFrame:
        return extract_answers(examples, generations).filter(pl.col("answer") != "").join(examples, on="example_id")

    first_plans = plan(examples.with_columns(answer_index=0), [call for call in row_filters if not call.about_answer])
    answer_calls = [call for call in row_filters if call.about_answer and not call.fallback_for]
    if examples["recorded_answer"].has_nulls():
        first_round = with_recorded(run_round(first_plans, "Answering"))
        answers = answers_of(first_round)
        made = first_round.vstack(run_round(plan(answers, answer_calls), "Asking how sure"))
    else:
        answers = answers_of(recorded)
        made = with_recorded(run_round(first_plans + plan(answers, answer_calls), "Asking how sure"))

    fallback_rounds = []
    for call in row_filters:
        if call.fallback_for:
            replies = made.filter(purpose=call.fallback_for.purpose).drop_nulls("text")
            without_logprobs = replies.filter(pl.col("logprobs").is_null())
            unscored = answers.join(without_logprobs, on=ANSWER_KEY, how="semi")
            fallback_rounds.append(run_round(plan(unscored, [call]), "Asking in words"))
    return pl.concat([made, *fallback_rounds])


def extra_tokens_note(generations: pl.DataFrame) -> str | None:
    """Return a note for the user if any call was given more tokens for reasoning than the model's settings allow."""
    extra_tokens = generations["extra_tokens"].drop_nulls()
    if extra_tokens.is_empty():
        return None
    return (
        f"The model ran out of tokens while reasoning, so the allowance of {len(extra_tokens):,} calls was raised, "
        f"by up to {max(extra_tokens):,} tokens. Set max_thinking_tokens to limit that."
    )


def _row_filters(methods: Sequence[Method]) -> dict[Call, pl.Expr]:
    """Return each call that is needed, with a filter for the rows that need it."""
    filters = {ANSWER: pl.col("recorded_answer").is_null()}
    for method in methods:
        for call in method.calls:
            filters[call] = filters.get(call, pl.lit(False)) | method.applies_to
    return filters


def _recorded_generations(examples: pl.DataFrame) -> pl.DataFrame:
    """Return the file's completions as rows of `generations`. The first choice is the answer, and the rest samples."""
    if not examples["recorded_completion"].count():
        return GENERATIONS.empty()
    rows = []
    for example_id, completion in examples.select("example_id", "recorded_completion").drop_nulls().iter_rows():
        for choice, reply in enumerate(read_recorded(completion)):
            call = ANSWER if choice == 0 else SAMPLE
            key = {"example_id": example_id, "answer_index": 0, "purpose": call.purpose, "sample": max(choice - 1, 0)}
            rows.append(key | vars(reply))
    return pl.DataFrame(rows, schema=GENERATIONS.schema)


def _to_generations(plans: list[PlannedRequest], replies: Iterable[Reply]) -> pl.DataFrame:
    """Return the requests and their replies as rows of `generations`."""
    rows = (
        {
            **plan._asdict(),
            **vars(plan.request),
            **vars(reply),  # a field that both have, such as `logprobs`, is only a flag in the request
            "prompt": json.dumps(plan.request.chat(), ensure_ascii=False),
        }
        for plan, reply in zip(plans, replies, strict=True)
    )
    names = GENERATIONS.schema.names()
    frames = [GENERATIONS.empty()]
    # Replies take many times more memory as Python objects than in a frame, so they are converted in chunks.
    while chunk := list(islice(rows, ROWS_PER_CHUNK)):
        frames.append(pl.DataFrame({name: [row[name] for row in chunk] for name in names}, GENERATIONS.schema))
    return pl.concat(frames)


def generation_savings(generations: pl.LazyFrame) -> pl.DataFrame:
    """Return the calls and tokens per question that would be saved by leaving out each kind of call."""
    made = (
        generations.drop_nulls("prompt").select("example_id", "purpose", "prompt_tokens", "completion_tokens").collect()
    )
    questions = made["example_id"].n_unique()
    tokens = pl.col("prompt_tokens").sum() + pl.col("completion_tokens").sum()
    purpose = pl.col("purpose").str.strip_suffix("_in_words")  # a fallback call counts with the call that it replaces
    return made.group_by(left_out=purpose).agg(calls_saved=pl.len() / questions, tokens_saved=tokens / questions)
