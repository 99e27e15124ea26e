"""Confidence that the model states when asked about its answer."""

import json
from collections.abc import Sequence
from functools import partial

import polars as pl

from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Request
from calibrant.scoring import forms
from calibrant.scoring.method import Call, Method, MethodInputs, Scored, Source, scored
from calibrant.scoring.numbers import read_confidence, read_recorded_confidence
from calibrant.scoring.prompts import Row, follow_up, render


def _plan(name: str, notes: Sequence[str], row: Row, task: Task, sampling: Sampling) -> list[Request]:
    chat = follow_up(row, task, render(name, row, answer=row["answer"], feedback_chars=sampling.feedback_chars))
    if not notes:
        return [Request(chat, max_tokens=32, pattern=forms.CHANCE_PATTERN)]
    schema = json.dumps(forms.notes_and_chance(notes, sampling))
    return [Request(chat, forms.tokens_for(notes, sampling), schema=schema)]


def _confidence(text: str | None, status: str, reason: str | None, alone: bool) -> Scored:
    if text is None or status == "refused":
        return None, reason
    document = forms.document_in(text)
    if isinstance(document, dict) and (said := forms.fields_of(document)["probability"]) is not None:
        return read_confidence(str(said), 1)
    if status == "truncated" and not alone:
        return None, "the reply was cut off. Raise sampling.feedback_chars."  # a number so far is not the last word
    return read_confidence(text, 1, cut_off=status == "truncated", alone=alone)


def read_stated(call: Call, evidence: MethodInputs, alone: bool = True) -> pl.DataFrame:
    """`alone` says that the call asked for nothing but the number."""
    asked = evidence.replies(call)
    replies = asked.select("text", "status", "reason").iter_rows(named=True)
    return scored(asked, [_confidence(**reply, alone=alone) for reply in replies])


def _asked_or_recorded(evidence: MethodInputs) -> pl.DataFrame:
    asked = read_stated(STATED, evidence)
    if asked.height:
        return asked
    rows = evidence.answers.drop_nulls("recorded_reply")
    replies = rows.select("recorded_reply", "answer", "question").iter_rows()
    return scored(rows, [read_recorded_confidence(*row) for row in replies])


def _call(name: str, notes: Sequence[str] = ()) -> Call:
    return Call(name, partial(_plan, name, notes), (name, "claim"), about_answer=True)


def _form(name: str, notes: Sequence[str], description: str) -> Method:
    call = _call(name, notes)
    return Method(name, description, (call,), partial(read_stated, call, alone=not notes))


STATED = _call("stated")
METHODS = [
    Method(
        "stated",
        "The probability that the model gives when asked.",
        (STATED,),
        _asked_or_recorded,
        source=Source.column("reply"),
    ),
    _form("stated_cot", ["reasoning"], "`stated`, after reasoning step by step."),
    _form("stated_few_shot", [], "`stated`, after four examples of well-judged confidence."),
    _form("stated_debate", forms.DEBATE, "`stated`, after arguing for and against the answer."),
    _form("stated_reflection", forms.REFLECTION, "`stated`, after feedback on the answer and a reflection on that."),
]
