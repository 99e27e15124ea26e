"""Calibrated Reflection: one call gives a probability for every label, plainly or after weighing each."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Request
from calibrant.judging.extraction import canonical_labels
from calibrant.judging.labels import read_label
from calibrant.scoring import forms
from calibrant.scoring.method import Call, Method, MethodInputs, Source
from calibrant.scoring.numbers import read_probability
from calibrant.scoring.prompts import Row, one_turn, render
from calibrant.tables import ANSWER_KEY

NOTES = {"mcs": (), "mcs_r": forms.REFLECTION, "mcs_debate": forms.DEBATE}  # what each call writes of a label
PROBABILITY, PLACE = pl.col("probability"), pl.col("place")
UNREAD = "not every label has a probability, or all have 0"
Formula = Callable[[pl.Expr], pl.Expr]  # of the chosen label's place


def _plan(purpose: str, row: Row, task: Task, sampling: Sampling) -> list[Request]:
    notes = NOTES[purpose]
    entry = forms.notes_and_chance(notes, sampling) if notes else forms.CHANCE
    schema = json.dumps(forms.object_of(dict.fromkeys(row["labels"], entry)))
    chat = one_turn(row, task, render(purpose, row, feedback_chars=sampling.feedback_chars))
    return [Request(chat, len(row["labels"]) * forms.tokens_for(notes, sampling), forms.TEMPERATURE, schema=schema)]


CALLS = {purpose: Call(purpose, partial(_plan, purpose), (purpose,)) for purpose in NOTES}


def read_entries(reply: str, labels: list[str]) -> dict[str, dict[str, Any]]:
    """What a reply says of each label. It counts only if it has a probability for every one."""
    document = forms.document_in(reply)
    entries = {}
    for key, value in document.items() if isinstance(document, dict) else ():
        said = forms.fields_of(value)
        label, probability = read_label(key, labels), read_probability(said["probability"])
        if label and probability is not None:
            notes = {note: forms.storable(said[note]) for note in (*forms.REFLECTION, *forms.DEBATE) if said.get(note)}
            entries[label] = {"probability": probability, **notes}
    return entries if len(entries) == len(labels) else {}


def _stated(chosen: pl.Expr) -> pl.Expr:
    return PROBABILITY.filter(chosen == PLACE).first()


def _normalized(chosen: pl.Expr) -> pl.Expr:
    return _stated(chosen) / PROBABILITY.sum()


def _distance_weighted(chosen: pl.Expr) -> pl.Expr:
    return (PROBABILITY / (1 + (PLACE - chosen).abs())).sum() / (PROBABILITY.sum() + 1e-6)


def _read(call: Call, formula: Formula, evidence: MethodInputs) -> pl.DataFrame:
    """The formula at the likeliest label, which is the first of any that tie, and at the answer."""
    answers = evidence.answers.drop_nulls("labels")
    labels = answers.select(*ANSWER_KEY, label="labels", answered=canonical_labels(answers, "answer")).explode("label")
    rows = labels.with_columns(place=pl.int_range(pl.len()).over(ANSWER_KEY)).join(
        evidence.label_scores.filter(method=call.purpose), on=["example_id", "label"], maintain_order="left"
    )
    answered = PLACE.filter(pl.col("label") == pl.col("answered")).first()
    likeliest = PLACE.filter(PROBABILITY.max() == PROBABILITY).first()
    results = (
        rows.filter(PROBABILITY.sum().over(ANSWER_KEY) > 0)
        .group_by(ANSWER_KEY)
        .agg(
            score=formula(likeliest),
            prediction=pl.col("label").get(likeliest),
            answer_score=pl.when(answered.is_not_null()).then(formula(answered)),
        )
    )
    reasons = answers.select(ANSWER_KEY).join(
        evidence.replies(call).select(*ANSWER_KEY, "reason"), on=ANSWER_KEY, how="left"
    )
    return reasons.with_columns(pl.col("reason").fill_null(UNREAD)).join(results, on=ANSWER_KEY, how="left")


def _family(name: str, weighted_name: str, how: str, source: Source | None = None) -> list[Method]:
    """A call's raw, normalised and distance-weighted forms."""
    call = CALLS[name]
    labelled = partial(Method, source=source, suits=pl.col("labels").is_not_null(), needs="a fixed set of labels")
    return [
        labelled(
            name,
            f"The largest of the probabilities that the model gives the labels{how}.",
            (call,),
            partial(_read, call, _stated),
        ),
        labelled(f"{name}_normalized", f"`{name}`, divided by their sum.", (call,), partial(_read, call, _normalized)),
        Method(
            weighted_name,
            f"The probabilities of `{name}`, weighted by their distance from the chosen rating.",
            (call,),
            partial(_read, call, _distance_weighted),
            source=source,
            suits=(pl.col("kind") == "ordinal") & (pl.col("labels").list.len() >= 3),
            needs="an ordered scale of three or more labels",
        ),
    ]


METHODS = [
    *_family("mcs", "mcs_c", "", Source.column("probabilities")),
    *_family("mcs_r", "mcs_rc", ", after reflecting on each"),
    *_family("mcs_debate", "mcs_debate_c", ", after debating each"),
]
