"""The model's best few guesses, each with a probability."""

import json
from functools import partial
from typing import Any

import polars as pl

from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Request
from calibrant.judging.extraction import canonical_labels
from calibrant.judging.labels import read_label
from calibrant.scoring import forms
from calibrant.scoring.answering import ANSWER_TOKENS
from calibrant.scoring.method import Call, Method, MethodInputs
from calibrant.scoring.numbers import read_probability
from calibrant.scoring.prompts import Row, one_turn, render
from calibrant.tables import ANSWER_KEY, NUMBER, TEXT

PROBABILITY = pl.col("probability")
CHARS_PER_TOKEN = 2  # few enough that a guess of the longest kind still fits the reply


def _plan(k: int, row: Row, task: Task, _sampling: Sampling) -> list[Request]:
    labels, tokens = row["labels"], task.max_tokens or ANSWER_TOKENS
    count = min(k, len(labels)) if labels else k
    guess = {"type": "string", **({"enum": labels} if labels else {"maxLength": tokens * CHARS_PER_TOKEN})}
    entry = forms.object_of({"guess": guess, "probability": forms.CHANCE})
    schema = forms.object_of({"guesses": {"type": "array", "items": entry, "minItems": count, "maxItems": count}})
    chat = one_turn(row, task, render("top_k", row, count=count))
    return [Request(chat, count * (tokens + forms.TOKENS_FOR_KEYS), schema=json.dumps(schema))]


CALLS = {f"top_{k}": Call(f"top_{k}", partial(_plan, k), ("top_k",)) for k in (2, 4)}


def read_guesses(reply: str, labels: list[str] | None) -> dict[str, dict[str, Any]]:
    """Each guess that has a probability. Of a guess that is repeated, the first counts."""
    document = forms.document_in(reply)
    listed = forms.fields_of(document).get("guesses") if isinstance(document, dict) else document
    guesses: dict[str, dict[str, Any]] = {}
    for said in map(forms.fields_of, listed if isinstance(listed, list) else []):
        text = "" if said.get("guess") is None else forms.storable(said["guess"]).strip()
        guess, probability = read_label(text, labels) if labels else text, read_probability(said["probability"])
        if guess and probability is not None:
            guesses.setdefault(guess, {"probability": probability})
    return guesses


def _read(call: Call, evidence: MethodInputs) -> pl.DataFrame:
    """The likeliest guess, which is the first of any that tie. An answer that is not among them scores 0."""
    asked = evidence.replies(call)
    guesses = [
        {**dict(zip(ANSWER_KEY, key, strict=True)), "guess": guess, **said}
        for *key, text, labels in asked.drop_nulls("text").select(*ANSWER_KEY, "text", "labels").iter_rows()
        for guess, said in read_guesses(text, labels).items()
    ]
    schema = {**asked.select(ANSWER_KEY).schema, "guess": TEXT, "probability": NUMBER}
    rows = pl.DataFrame(guesses, schema).join(asked, on=ANSWER_KEY, maintain_order="left")
    results = (
        rows.with_columns(is_answer=canonical_labels(rows, "guess") == canonical_labels(rows, "answer"))
        .group_by(ANSWER_KEY)
        .agg(
            score=PROBABILITY.max(),
            prediction=pl.col("guess").filter(PROBABILITY.max() == PROBABILITY).first(),
            answer_score=PROBABILITY.filter("is_answer").max().fill_null(0),
        )
    )
    unread = pl.col("reason").fill_null("the reply gives no guess with a probability")
    return asked.select(*ANSWER_KEY, reason=unread).join(results, on=ANSWER_KEY, how="left")


METHODS = [
    Method(
        name,
        f"The largest probability among the model's {name.removeprefix('top_')} best guesses.",
        (call,),
        partial(_read, call),
        suits=pl.col("kind") != "answer_set",
        needs="questions with one answer",
    )
    for name, call in CALLS.items()
]
