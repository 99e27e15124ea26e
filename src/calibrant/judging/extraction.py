"""The answers that replies give. A reply that gives none keeps a status and a reason."""

import re
from typing import Any, NamedTuple

import polars as pl

from calibrant.engines.protocol import FAILURES
from calibrant.judging.labels import read_label
from calibrant.judging.text import after_reasoning, first_json, normalise
from calibrant.tables import ANSWER_KEY, ANSWERS, TEXT, TEXTS

REFUSAL = re.compile(
    r"(?i)\W*(?:(?:i[’']?m |i am )?sorry\b[,.]? (?:but|i)\b|i apologi[sz]e\b|as an ai\b"
    r"|(?:unfortunately, )?i(?: do(?: not|n[’']t) (?:know|have (?:enough|access|that|any))\b(?![\w ]{0,2}[A-Z])"
    r"| (?:cannot|can[’']t|won[’']t) (?:answer|help(?: you)? with|assist|provide|determine|say)\b"
    r"|(?:[’']m| am) (?:not able|unable|not sure)\b))"
)
LEAD_IN = re.compile(r"(?i)^\W*(?:(?:the )?(?:final )?answer(?: is\b|\W*:)[\s:*]*)")
STATED = re.compile(
    r"(?i)[\s,;(*_-]{0,8}\b(?:confidence|probability|certainty)(?: score| level)?[*_ ]*[:=][^\n\w]*\d[^\n]*"
)
BULLET = re.compile(r"^\s*(?:[-*•]|\d{1,3}[.)])\s+")
UNFINISHED = "the reasoning was cut off before the answer. Raise the model's thinking_tokens."
CUT_OFF = "the reply was cut off within the answer. Raise task.max_tokens."
DECLINED = "the model declined to answer"


class Reading(NamedTuple):
    answers: list[str]
    status: str = "ok"
    reason: str | None = None


def extract_answers(examples: pl.DataFrame, generations: pl.DataFrame, whole: bool = False) -> pl.DataFrame:
    """The rows of `answers`, not yet judged. With `whole`, a recorded list of answers stays one answer."""
    calls = generations.filter(purpose="answer").select("example_id", "prompt", "text", "status", "reason")
    rows = examples.select("example_id", "kind", "labels", "options", "recorded_answer", "recorded_correct")
    found: list[tuple[str, int, str | None, str, str | None]] = []
    for row in rows.join(calls, on="example_id", how="left", maintain_order="left").iter_rows(named=True):
        if row["recorded_answer"] is not None:
            # A label of the user's is about the whole cell, so that stays one answer.
            several = row["kind"] == "answer_set" and row["recorded_correct"] is None and not whole
            call = row if row["prompt"] is None else dict.fromkeys(row)  # a call made here did not give this answer
            reading = _read_recorded(row["recorded_answer"], call["text"], call["status"], call["reason"], several)
        elif row["status"]:
            reading = _read_reply(row)
        else:
            continue
        answers = enumerate(reading.answers) if reading.answers else [(0, None)]
        found += [(row["example_id"], at, answer, reading.status, reading.reason) for at, answer in answers]
    schema = {name: ANSWERS.schema[name] for name in (*ANSWER_KEY, "answer", "status", "reason")}
    return ANSWERS.conform(pl.DataFrame(found, schema, orient="row"))


def read_replies(replies: pl.DataFrame) -> pl.DataFrame:
    """For each reply, beside its example's kind, labels and options: `answers`, `status` and `reason`."""
    columns = replies.select("text", "status", "reason", "kind", "labels", "options")
    return _frame([_read_reply(reply) for reply in columns.iter_rows(named=True)])


def canonical(rows: pl.DataFrame, column: str) -> pl.Series:
    """Answers in a form that compares equal where they are the same: a label, or normalised words."""
    if not rows["labels"].count():
        return rows.select(normalise(pl.col(column))).to_series()
    labels = [
        read_label(text, labels, options) if text and labels else None
        for text, labels, options in rows.select(column, "labels", "options").iter_rows()
    ]
    named = pl.Series(column, labels, TEXT)
    if not rows["labels"].has_nulls():
        return named
    return rows.select(normalise(pl.col(column))).to_series().zip_with(rows["labels"].is_null(), named)


def _frame(readings: list[Reading]) -> pl.DataFrame:
    schema = {"answers": TEXTS, "status": TEXT, "reason": TEXT}
    return pl.DataFrame([*map(list, zip(*readings, strict=True))] or None, schema=schema, orient="col")


def _read_recorded(text: str, completion: str | None, status: str | None, reason: str | None, several: bool) -> Reading:
    """`completion`, `status` and `reason` are those of the call, where the file recorded that."""
    if status in FAILURES and not text:
        return Reading([], status, reason)
    answer = after_reasoning(text)
    if answer is None:
        return Reading([""], "truncated", "the reasoning was cut off before the answer")
    answer = without_confidence(answer) if text == completion else answer.strip()
    if status == "refused" or REFUSAL.match(answer):
        return Reading([answer], "refused", DECLINED)
    if status == "truncated" and text == completion:
        return Reading([answer], status, reason)
    return Reading((several and _items(_listed(answer))) or [answer])


def without_confidence(reply: str) -> str:
    """A whole reply, less the confidence that it states, so that only the answer is judged."""
    document = first_json(reply) if reply.lstrip(" \n`json").startswith("{") else None
    if isinstance(document, dict) and (keys := [key for key in document if key.lower() == "answer"]):
        return str(document[keys[0]]).strip()
    return LEAD_IN.sub("", STATED.sub("", reply)).strip(" \t\r\n*`")


def _listed(answer: str) -> list[str]:
    document = first_json(answer) if answer.startswith("[") else None
    return [*map(str, document)] if isinstance(document, list) else re.split(r"[\n;|]", answer)


def _read_reply(reply: dict[str, Any]) -> Reading:
    if reply["status"] not in ("ok", "truncated"):
        return Reading([], reply["status"], reply["reason"])
    text = after_reasoning(reply["text"])
    if text is None:
        return Reading([], "truncated", UNFINISHED)
    cut_off = reply["status"] == "truncated"
    if reply["labels"]:
        label = read_label(text, reply["labels"], reply["options"])
        answers = [label] if label else []
    else:
        lines = text.split("\n")[: -1 if cut_off else None]
        answers = _items(lines) if reply["kind"] == "answer_set" else _items(lines, bullets=False)[:1]
    if REFUSAL.match(text) and not (answers and reply["labels"]):
        return Reading([] if reply["labels"] else [text.strip()], "refused", DECLINED)
    if answers:
        return Reading(answers)
    if cut_off:
        return Reading([], "truncated", CUT_OFF if text.strip() else UNFINISHED)
    return Reading([], "unreadable", "the reply names no one label" if text.strip() else "the reply is empty")


def _items(lines: list[str], bullets: bool = True) -> list[str]:
    """The distinct lines that answer, less one that only announces the answer."""
    stripped = (LEAD_IN.sub("", BULLET.sub("", line) if bullets else line).strip(" \t\r*`") for line in lines)
    items: dict[str, str] = {}
    for item in stripped:
        if item and not item.endswith(":"):
            items.setdefault(item.casefold(), item)
    return list(items.values())
