"""Calibrated Reflection's Maximum Confidence Selection (MCS), in which one call gives a probability for every label.

There are three calls. `mcs` asks for the probabilities alone, `mcs_r` has the model reflect on each label first, and
`mcs_debate` has it argue for and against each. Every call serves three methods: the raw probability of the likeliest
label, its normalised form, and its distance-weighted form.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from calibrant.answers.extraction import canonical_labels
from calibrant.answers.kind import Row
from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Request
from calibrant.judging.labels import read_label
from calibrant.scoring import forms
from calibrant.scoring.method import Call, Method, MethodInputs, Source
from calibrant.scoring.numbers import read_probability
from calibrant.scoring.prompts import render, single_turn_chat
from calibrant.tables import ANSWER_KEY, LABEL_SCORES

# By call, the notes that the model writes on each label before its probability.
NOTES = {"mcs": (), "mcs_r": forms.REFLECTION_NOTES, "mcs_debate": forms.DEBATE_NOTES}
ALL_NOTES = (*forms.REFLECTION_NOTES, *forms.DEBATE_NOTES)
TEMPERATURE = 0.1  # as in the paper
EPSILON = 1e-6  # in the denominator of the paper's distance weighting
UNREADABLE = "not every label has a probability, or all have 0"
PROBABILITY = pl.col("probability")
LABEL_INDEX = pl.col("label_index")
Formula = Callable[[pl.Expr], pl.Expr]  # takes the chosen label's index, and aggregates over one answer's labels


def _plan(purpose: str, row: Row, task: Task, sampling: Sampling) -> list[Request]:
    """Return the request for a JSON object that has an entry for every label."""
    notes = NOTES[purpose]
    entry_schema = forms.notes_schema(notes, sampling) if notes else forms.PROBABILITY_SCHEMA
    schema = forms.object_schema(dict.fromkeys(row["labels"], entry_schema))
    chat = single_turn_chat(row, task, render(purpose, row, feedback_chars=sampling.feedback_chars))
    max_tokens = len(row["labels"]) * forms.max_tokens_for(notes, sampling)
    return [Request(chat, max_tokens, TEMPERATURE, schema=json.dumps(schema))]


CALLS = {purpose: Call(purpose, partial(_plan, purpose), templates=(purpose,)) for purpose in NOTES}


def read_entries(reply: str, labels: list[str]) -> dict[str, dict[str, Any]]:
    """Return the probability and notes that a reply gives each label. It is empty unless every label has one."""
    document = forms.parse_json_reply(reply)
    if not isinstance(document, dict):
        return {}
    entries = {}
    for key, value in document.items():
        fields = forms.read_fields(value)
        label = read_label(key, labels)
        probability = read_probability(fields["probability"])
        if label and probability is not None:
            notes = {note: forms.to_valid_text(fields[note]) for note in ALL_NOTES if fields.get(note)}
            entries[label] = {"probability": probability, **notes}
    return entries if len(entries) == len(labels) else {}


def _raw(chosen: pl.Expr) -> pl.Expr:
    return PROBABILITY.filter(chosen == LABEL_INDEX).first()


def _normalized(chosen: pl.Expr) -> pl.Expr:
    return _raw(chosen) / PROBABILITY.sum()


def _distance_weighted(chosen: pl.Expr) -> pl.Expr:
    """Return the normalised sum of all probabilities, each divided by 1 + its distance from the chosen label."""
    distance = (LABEL_INDEX - chosen).abs()
    return (PROBABILITY / (1 + distance)).sum() / (PROBABILITY.sum() + EPSILON)


def _read(call: Call, formula: Formula, inputs: MethodInputs) -> pl.DataFrame:
    """Predict the likeliest label, or the first of those that tie, and score it with the formula.

    `answer_score` is the same formula, with the experiment's own answer as the chosen label.
    """
    answers = inputs.answers.drop_nulls("labels")
    rows = (
        answers.select(*ANSWER_KEY, label="labels", answer_label=canonical_labels(answers, "answer"))
        .explode("label")
        .with_columns(label_index=pl.int_range(pl.len()).over(ANSWER_KEY))
        .join(inputs.read(LABEL_SCORES).filter(method=call.purpose), on=["example_id", "label"], maintain_order="left")
    )
    index_of_answer = LABEL_INDEX.filter(pl.col("label") == pl.col("answer_label")).first()
    index_of_likeliest = LABEL_INDEX.filter(PROBABILITY.max() == PROBABILITY).first()
    results = (
        rows.filter(PROBABILITY.sum().over(ANSWER_KEY) > 0)
        .group_by(ANSWER_KEY)
        .agg(
            score=formula(index_of_likeliest),
            prediction=pl.col("label").get(index_of_likeliest),
            answer_score=pl.when(index_of_answer.is_not_null()).then(formula(index_of_answer)),
        )
    )
    return (
        answers.select(ANSWER_KEY)
        .join(inputs.replies(call).select(*ANSWER_KEY, "reason"), on=ANSWER_KEY, how="left")
        .with_columns(pl.col("reason").fill_null(UNREADABLE))  # `to_score_rows` keeps it only where the score is null
        .join(results, on=ANSWER_KEY, how="left")
    )


def _methods_of_call(name: str, weighted_name: str, description: str, source: Source | None = None) -> list[Method]:
    """Return the raw, normalised and distance-weighted methods of a call. `description` is that of the raw one."""
    call = CALLS[name]
    raw = Method(
        name,
        description,
        calls=(call,),
        read=partial(_read, call, _raw),
        source=source,
        applies_to=pl.col("labels").is_not_null(),
        needs="a fixed set of labels",
    )
    normalized = replace(
        raw,
        name=f"{name}_normalized",
        description=f"`{name}`, divided by the sum of the probabilities of all labels.",
        read=partial(_read, call, _normalized),
    )
    weighted = replace(
        raw,
        name=weighted_name,
        description=f"The probabilities of `{name}`, weighted by their distance from the chosen rating.",
        read=partial(_read, call, _distance_weighted),
        applies_to=(pl.col("kind") == "ordinal") & (pl.col("labels").list.len() >= 3),
        needs="an ordered scale of three or more labels",
    )
    return [raw, normalized, weighted]


LARGEST_PROBABILITY = "The largest of the probabilities that the model gives the labels"
METHODS = [
    *_methods_of_call("mcs", "mcs_c", f"{LARGEST_PROBABILITY}.", Source.column("probabilities")),
    *_methods_of_call("mcs_r", "mcs_rc", f"{LARGEST_PROBABILITY}, after reflecting on each."),
    *_methods_of_call("mcs_debate", "mcs_debate_c", f"{LARGEST_PROBABILITY}, after debating each."),
]
