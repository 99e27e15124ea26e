"""The answers that replies give. A reply that gives none keeps a status and a reason."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from calibrant.judging.final_answer import BLANK, read_final_answer
from calibrant.judging.labels import find_label, read_label
from calibrant.judging.markers import BULLETED
from calibrant.judging.text import first_json, normalise
from calibrant.judging.wrapping import Span, unwrap
from calibrant.tables import ANSWER_KEY, ANSWERS, TEXT

NO_LABEL = "the reply names no one label"
Row = Mapping[str, Any]  # with an example's `kind`, `labels` and `options`


class Reading(NamedTuple):
    answers: list[str]
    status: str = "ok"
    reason: str | None = None
    span: Span = Span(0, 0)  # where the reply has them


def extract_answers(examples: pl.DataFrame, generations: pl.DataFrame, whole: bool = False) -> pl.DataFrame:
    """The rows of `answers`, not yet judged. With `whole`, a recorded list of answers stays one answer."""
    calls = generations.filter(purpose="answer").select("example_id", "prompt", "text", "status", "reason")
    rows = examples.select("example_id", "kind", "labels", "options", "recorded_answer", "recorded_correct")
    found: list[tuple[str, int, str | None, str, str | None]] = []
    for row in rows.join(calls, on="example_id", how="left", maintain_order="left").iter_rows(named=True):
        if row["recorded_answer"] is not None:
            # A label of the user's is about the whole cell, so that stays one answer.
            reading = _read_recorded(row, whole or row["recorded_correct"] is not None)
        elif row["status"]:
            reading = read_reply(row, row["text"], row["status"], row["reason"])
        else:
            continue
        answers = enumerate(reading.answers) if reading.answers else [(0, None)]
        found += [(row["example_id"], at, answer, reading.status, reading.reason) for at, answer in answers]
    schema = {name: ANSWERS.schema[name] for name in (*ANSWER_KEY, "answer", "status", "reason")}
    return ANSWERS.conform(pl.DataFrame(found, schema, orient="row"))


def read_reply(
    example: Row, text: str | None, status: str = "ok", reason: str | None = None, *, is_recorded: bool = False
) -> Reading:
    """The answers in a reply to the example's question. `status` and `reason` are those of the call."""
    if status not in ("ok", "truncated"):
        return Reading([], status, reason)
    reply, is_list = text or "", example["kind"] == "answer_set"
    if status == "truncated" and is_list:
        reply, status = reply.rpartition("\n")[0], "ok" if "\n" in reply.strip() else status  # the rest is whole
    # Our own prompts ask for the answer alone. What a recorded reply was asked is not known.
    final = read_final_answer(reply, cut_off=status == "truncated", asked_for_phrase=not (is_recorded or is_list))
    if final.text is None:
        return Reading([], final.status, reason if final.reason == BLANK and reason else final.reason)
    if example["labels"]:
        named = find_label(final.text, example["labels"], example["options"])
        if named:
            is_verbatim = final.span.of(reply) == final.text
            start, end = (final.span.start + at for at in named.span)
            return Reading([named.label], span=Span(start, end) if is_verbatim else final.span)
        status, reason = ("unreadable", NO_LABEL) if final.status == "ok" else (final.status, final.reason)
        # A recorded text stays, since a person's label or a model's verdict may be about it.
        return Reading([final.text] if is_recorded else [], status, reason, final.span)
    if is_list and final.status == "ok":
        items = _items(final.text, r"[\n;|]" if is_recorded else r"\n")
        return Reading(items, span=final.span) if items else Reading([], "unreadable", BLANK)
    return Reading([final.text], final.status, final.reason, final.span)


def read_replies(replies: pl.DataFrame) -> list[Reading]:
    """As `read_reply`, for rows of `generations` beside their examples' columns."""
    columns = replies.select("text", "status", "reason", "kind", "labels", "options", "recorded_completion")
    return [
        read_reply(row, row["text"], row["status"], row["reason"], is_recorded=row["recorded_completion"] is not None)
        for row in columns.iter_rows(named=True)
    ]


def canonical_labels(rows: pl.DataFrame, column: str) -> pl.Series:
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


def _read_recorded(row: Row, whole: bool) -> Reading:
    cell = row["recorded_answer"]
    # The call's status counts where the cell is that call's reply. One that was made here did not give this answer.
    is_the_reply = row["status"] and row["prompt"] is None and cell == (row["text"] or "")
    status, reason = (row["status"], row["reason"]) if is_the_reply else ("ok", None)
    example = {**row, "kind": "short_answer"} if whole else row
    reading = read_reply(example, cell, status, reason, is_recorded=True)
    if row["labels"] and reading.status == "ok" and reading.span == (0, len(cell)):
        return reading._replace(answers=[cell])  # a bare label keeps the user's spelling
    return reading


def _items(answer: str, separator: str) -> list[str]:
    """The distinct items of a list, less a line that only announces them."""
    document = first_json(answer) if answer.startswith("[") else None
    items: dict[str, str] = {}
    for line in map(str, document) if isinstance(document, list) else re.split(separator, answer):
        bullet = BULLETED.match(line)
        item = unwrap(line, Span(bullet.end() if bullet else 0, len(line))).of(line)
        if item and not item.endswith(":"):
            items.setdefault(item.casefold(), item)
    return list(items.values())
