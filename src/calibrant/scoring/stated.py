"""Stated, or verbalised, confidence: the probability that the model writes when it is asked about its answer."""

import json
from collections.abc import Sequence
from functools import partial

import polars as pl

from calibrant.answers.kind import Row
from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Request
from calibrant.scoring import forms
from calibrant.scoring.method import Call, Method, MethodInputs, ScoreOrReason, Source, score_frame
from calibrant.scoring.numbers import read_confidence, read_recorded_confidence
from calibrant.scoring.prompts import follow_up_chat, render


def _plan(template: str, notes: Sequence[str], row: Row, task: Task, sampling: Sampling) -> list[Request]:
    """Return the request for a bare probability or, if there are notes to write first, for a JSON object."""
    question = render(template, row, answer=row["answer"], feedback_chars=sampling.feedback_chars)
    chat = follow_up_chat(row, task, question)
    if not notes:
        return [Request(chat, max_tokens=32, pattern=forms.PROBABILITY_PATTERN)]
    schema = json.dumps(forms.notes_schema(notes, sampling))
    return [Request(chat, forms.max_tokens_for(notes, sampling), schema=schema)]


def _confidence_in_reply(text: str | None, status: str, reason: str | None, alone: bool) -> ScoreOrReason:
    """Return the probability in the reply's JSON object or, where it has none, the confidence in its text."""
    if text is None or status == "refused":
        return None, reason
    document = forms.parse_json_reply(text)
    if isinstance(document, dict):
        probability = forms.read_fields(document)["probability"]
        if probability is not None:
            return read_confidence(str(probability), 1)
    cut_off = status == "truncated"
    if cut_off and not alone:
        # A number within unfinished notes need not be the model's final one.
        return None, "the reply was cut off. Raise sampling.feedback_chars."
    return read_confidence(text, 1, cut_off=cut_off, alone=alone)


def read_stated(call: Call, inputs: MethodInputs, alone: bool = True) -> pl.DataFrame:
    """Score each answer by the confidence in the reply to a call. `alone` says that it asked for the number only."""
    rows = inputs.replies(call)
    replies = rows.select("text", "status", "reason").iter_rows()
    return score_frame(rows, [_confidence_in_reply(text, status, reason, alone) for text, status, reason in replies])


def _read_asked_or_recorded(inputs: MethodInputs) -> pl.DataFrame:
    """Score from the replies to the `stated` call if that was made, and otherwise from the file's `reply` column."""
    asked = read_stated(STATED, inputs)
    if not asked.is_empty():
        return asked
    rows = inputs.answers.drop_nulls("recorded_reply")
    replies = rows.select("recorded_reply", "answer", "question").iter_rows()
    return score_frame(rows, [read_recorded_confidence(reply, answer, question) for reply, answer, question in replies])


def _call(name: str, notes: Sequence[str] = ()) -> Call:
    return Call(name, partial(_plan, name, notes), templates=(name, "claim"), about_answer=True)


def _variant(name: str, notes: Sequence[str], description: str) -> Method:
    """Return a variant of `stated`, which has the template of its name and writes these notes before the number."""
    call = _call(name, notes)
    return Method(name, description, calls=(call,), read=partial(read_stated, call, alone=not notes))


STATED = _call("stated")
METHODS = [
    Method(
        "stated",
        "The probability that the model states when asked how likely its answer is to be right.",
        calls=(STATED,),
        read=_read_asked_or_recorded,
        source=Source.column("reply"),
    ),
    _variant("stated_cot", ["reasoning"], "`stated`, after reasoning step by step."),
    _variant("stated_few_shot", [], "`stated`, after four examples of well-judged confidence."),
    _variant("stated_debate", forms.DEBATE_NOTES, "`stated`, after arguing for and against the answer."),
    _variant(
        "stated_reflection", forms.REFLECTION_NOTES, "`stated`, after feedback on the answer and a reflection on that."
    ),
]
