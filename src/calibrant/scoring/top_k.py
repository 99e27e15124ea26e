"""The top-k methods: the model gives its k best guesses, each with a probability, and the likeliest is its answer."""

import json
from functools import partial
from typing import Any

import polars as pl

from calibrant.answers.extraction import canonical_labels
from calibrant.answers.kind import Kind, Row
from calibrant.answers.kinds import IS_LIST
from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Request
from calibrant.judging.labels import read_label
from calibrant.scoring import forms
from calibrant.scoring.method import Call, Method, MethodInputs
from calibrant.scoring.numbers import read_probability
from calibrant.scoring.prompts import render, single_turn_chat
from calibrant.tables import ANSWER_KEY, NUMBER, TEXT

PROBABILITY = pl.col("probability")


def _plan(k: int, row: Row, task: Task, _sampling: Sampling) -> list[Request]:
    """Return the request for k guesses, or for as many as there are labels if that is fewer."""
    labels = row["labels"]
    tokens_per_guess = task.max_tokens or Kind.max_tokens
    if labels:
        count = min(k, len(labels))
        guess_schema = {"type": "string", "enum": labels}
    else:
        count = k
        guess_schema = {"type": "string", "maxLength": tokens_per_guess * forms.CHARS_PER_TOKEN}
    entry_schema = forms.object_schema({"guess": guess_schema, "probability": forms.PROBABILITY_SCHEMA})
    list_schema = {"type": "array", "items": entry_schema, "minItems": count, "maxItems": count}
    schema = forms.object_schema({"guesses": list_schema})
    chat = single_turn_chat(row, task, render("top_k", row, count=count))
    max_tokens = count * (tokens_per_guess + forms.JSON_OVERHEAD_TOKENS)
    return [Request(chat, max_tokens, schema=json.dumps(schema))]


CALLS = {f"top_{k}": Call(f"top_{k}", partial(_plan, k), templates=("top_k",)) for k in (2, 4)}


def read_guesses(reply: str, labels: list[str] | None) -> dict[str, dict[str, Any]]:
    """Return `{guess: {"probability": p}}` for each guess that has one. A repeated guess keeps its first."""
    document = forms.parse_json_reply(reply)
    entries = forms.read_fields(document).get("guesses") if isinstance(document, dict) else document
    if not isinstance(entries, list):
        return {}
    guesses: dict[str, dict[str, Any]] = {}
    for entry in entries:
        fields = forms.read_fields(entry)
        text = "" if fields.get("guess") is None else forms.to_valid_text(fields["guess"]).strip()
        guess = read_label(text, labels) if labels else text
        probability = read_probability(fields["probability"])
        if guess and probability is not None:
            guesses.setdefault(guess, {"probability": probability})
    return guesses


def _read(call: Call, inputs: MethodInputs) -> pl.DataFrame:
    """Predict the likeliest guess, or the first of those that tie, and score it with its probability.

    `answer_score` is the probability of the experiment's own answer, which is 0 if that is not among the guesses.
    """
    replies = inputs.replies(call)
    reply_texts = replies.drop_nulls("text").select(*ANSWER_KEY, "text", "labels")
    guesses = [
        (*key, guess, entry["probability"])
        for *key, text, labels in reply_texts.iter_rows()
        for guess, entry in read_guesses(text, labels).items()
    ]
    schema = {**replies.select(ANSWER_KEY).schema, "guess": TEXT, "probability": NUMBER}
    rows = pl.DataFrame(guesses, schema, orient="row").join(replies, on=ANSWER_KEY, maintain_order="left")
    results = (
        rows.with_columns(is_answer=canonical_labels(rows, "guess") == canonical_labels(rows, "answer"))
        .group_by(ANSWER_KEY)
        .agg(
            score=PROBABILITY.max(),
            prediction=pl.col("guess").filter(PROBABILITY.max() == PROBABILITY).first(),
            answer_score=PROBABILITY.filter("is_answer").max().fill_null(0),
        )
    )
    # `to_score_rows` keeps this reason only where the score is null.
    reason = pl.col("reason").fill_null("the reply gives no guess with a probability")
    return replies.select(*ANSWER_KEY, reason=reason).join(results, on=ANSWER_KEY, how="left")


METHODS = [
    Method(
        name,
        f"The largest probability among the model's {name.removeprefix('top_')} best guesses.",
        calls=(call,),
        read=partial(_read, call),
        applies_to=~IS_LIST,
        needs="questions with one answer",
    )
    for name, call in CALLS.items()
]
