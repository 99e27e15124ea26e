"""Extracts the answers from replies. A reply that gives none gets a status and a reason in their place."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from calibrant.config import KINDS_WITH_CLAIMS
from calibrant.engines.reasoning import reasoning_length
from calibrant.judging.final_answer import BLANK, CUT_OFF, DECLINED, UNFINISHED, FinalAnswer, read_final_answer
from calibrant.judging.labels import find_label, read_label
from calibrant.judging.markers import BULLETED
from calibrant.judging.records import find_record
from calibrant.judging.refusals import is_refusal
from calibrant.judging.text import first_json
from calibrant.judging.wrapping import Span, trim, unwrap
from calibrant.tables import ANSWER_KEY, ANSWERS, TEXT
from calibrant.values.texts import canonical_texts

NO_LABEL = "the reply names no one label"
NO_RECORD = "the reply is not one valid JSON object"
Row = Mapping[str, Any]  # it must have an example's `question`, `kind`, `labels` and `options`


class ParsedReply(NamedTuple):
    """The answers in one reply. Only a question of the kind `answer_set` can have more than one."""

    answers: list[str]
    status: str = "ok"
    reason: str | None = None
    span: Span = Span(0, 0)  # where they are in the reply


def extract_answers(
    examples: pl.DataFrame, generations: pl.DataFrame, whole: bool = False, declining: Sequence[str] = ()
) -> pl.DataFrame:
    """Return the rows of `answers`, not yet judged. With `whole`, a recorded list with no gold stays one answer.

    An answer that has one of the user's `declining` phrases is a refusal.
    """
    rows = examples.select(
        "example_id", "question", "kind", "labels", "options", "gold", "recorded_answer", "recorded_correct"
    )
    if generations.height:
        calls = generations.filter(purpose="answer").select("example_id", "prompt", "text", "status", "reason")
        rows = rows.join(calls, on="example_id", how="left", maintain_order="left")
    answer_rows: list[tuple[str, int, str | None, str, str | None]] = []
    for row in rows.iter_rows(named=True):
        if row["recorded_answer"] is not None:
            # The user's own `correct` is about the whole cell, so a cell that has one is not split.
            parsed = _read_recorded(row, (whole and not row["gold"]) or row["recorded_correct"] is not None)
        elif row.get("status"):
            parsed = read_reply(row, row["text"], row["status"], row["reason"])
        else:  # the example was neither recorded nor asked
            continue
        answers = enumerate(parsed.answers) if parsed.answers else [(0, None)]
        answer_rows += [(row["example_id"], index, answer, parsed.status, parsed.reason) for index, answer in answers]
    schema = {name: ANSWERS.schema[name] for name in (*ANSWER_KEY, "answer", "status", "reason")}
    extracted = pl.DataFrame(answer_rows, schema, orient="row")
    if declining:
        phrases = _plain(pl.Series(declining))
        declined = extracted.filter(_plain(extracted["answer"]).str.contains_any(phrases.to_list()))
        extracted = extracted.update(
            declined.with_columns(status=pl.lit("refused"), reason=pl.lit(DECLINED)), on=ANSWER_KEY
        )
    return ANSWERS.conform(extracted)


def read_reply(
    example: Row, text: str | None, status: str = "ok", reason: str | None = None, *, is_recorded: bool = False
) -> ParsedReply:
    """Return the answers in a reply to the example's question. `status` and `reason` are those of the model call."""
    if example["kind"] == "record" and status == "tool_call":
        status = "ok"
    if status not in ("ok", "truncated"):
        return ParsedReply([], status, reason)
    reply = text or ""
    if example["kind"] in KINDS_WITH_CLAIMS:
        return _read_whole(example, reply, cut_off=status == "truncated")
    is_list = example["kind"] == "answer_set"
    if status == "truncated" and is_list:
        # Only the last line of a list was cut, so it is dropped and any lines before it count.
        if "\n" in reply.strip():
            status = "ok"
        reply = reply.rpartition("\n")[0]
    # Our own prompts ask for the answer alone. What a recorded reply was asked is not known.
    final = read_final_answer(
        reply, example["question"], cut_off=status == "truncated", asked_for_phrase=not (is_recorded or is_list)
    )
    if final.text is None:
        if final.reason == BLANK and reason:  # the call's own reason says more
            return ParsedReply([], final.status, reason)
        return ParsedReply([], final.status, final.reason)
    if example["labels"]:
        return _read_labelled(example, reply, final, is_recorded)
    if is_list and final.status == "ok":
        items = _list_items(final.text, separator=r"[\n;|]" if is_recorded else r"\n")
        return ParsedReply(items, span=final.span) if items else ParsedReply([], "unreadable", BLANK)
    return ParsedReply([final.text], final.status, final.reason, final.span)


def read_replies(replies: pl.DataFrame) -> list[ParsedReply]:
    """Return `read_reply` of each row, for rows of `generations` that are joined with their examples."""
    columns = replies.select("text", "status", "reason", "question", "kind", "labels", "options", "recorded_completion")
    return [
        read_reply(row, row["text"], row["status"], row["reason"], is_recorded=row["recorded_completion"] is not None)
        for row in columns.iter_rows(named=True)
    ]


def canonical_labels(rows: pl.DataFrame, column: str) -> pl.Series:
    """Return a column of answers in a form that can be compared for equality.

    In a row that has labels, that is the label which the answer names, or null. In any other it is the canonical text.
    """
    if not rows["labels"].count():
        return canonical_texts(rows[column])
    labels_read = [
        read_label(text, labels, options) if text and labels else None
        for text, labels, options in rows.select(column, "labels", "options").iter_rows()
    ]
    as_labels = pl.Series(column, labels_read, TEXT)
    if not rows["labels"].has_nulls():
        return as_labels
    as_text = canonical_texts(rows[column])
    return as_text.zip_with(rows["labels"].is_null(), as_labels)


def _plain(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().str.replace_all("’", "'").str.replace_all(r"\s+", " ")


def _read_whole(example: Row, reply: str, cut_off: bool) -> ParsedReply:
    """Return all that follows a reply's reasoning, or the record in it. No part of it is picked out as the answer."""
    start = reasoning_length(reply)
    if start is None or cut_off:
        return ParsedReply([], "truncated", UNFINISHED if start is None else CUT_OFF)
    span = trim(reply, Span(start, len(reply)))
    text = span.of(reply)
    if not text:
        return ParsedReply([], "unreadable", BLANK)
    is_record = example["kind"] == "record"
    if is_record and (record := find_record(text)):
        return ParsedReply([record.span.of(text)], span=Span(*(span.start + place for place in record.span)))
    if is_refusal(text, example["question"]):
        return ParsedReply([text], "refused", DECLINED, span)
    return ParsedReply([text], "unreadable", NO_RECORD, span) if is_record else ParsedReply([text], span=span)


def _read_labelled(example: Row, reply: str, final: FinalAnswer, is_recorded: bool) -> ParsedReply:
    """Return the one of the example's labels that the reply's final answer names."""
    text = final.text or ""
    match = find_label(text, example["labels"], example["options"])
    # "It cannot be determined" may be an option. "I cannot tell whether it is true" names none.
    if match and (final.status == "ok" or match.span.start == 0):
        if final.span.of(reply) != text:  # it was unescaped from JSON, so positions in it are not the reply's
            return ParsedReply([match.label], span=final.span)
        offset = final.span.start
        return ParsedReply([match.label], span=Span(offset + match.span.start, offset + match.span.end))
    # A recorded text is kept, since a person's label or a model's verdict may be about it.
    answers = [text] if is_recorded else []
    if final.status == "ok":
        return ParsedReply(answers, "unreadable", NO_LABEL, final.span)
    return ParsedReply(answers, final.status, final.reason, final.span)


def _read_recorded(row: Row, whole: bool) -> ParsedReply:
    """Return the answers in the file's `answer` cell. With `whole`, a list is not split."""
    cell = row["recorded_answer"]
    # A call's status counts only if the cell is its reply. A call that has a prompt was made here, so it is not.
    has_recorded_call = row.get("status") is not None and row["prompt"] is None
    is_the_reply = has_recorded_call and cell == (row["text"] or "")
    status, reason = (row["status"], row["reason"]) if is_the_reply else ("ok", None)
    example = {**row, "kind": "short_answer"} if whole and row["kind"] == "answer_set" else row
    parsed = read_reply(example, cell, status, reason, is_recorded=True)
    if row["labels"] and parsed.status == "ok" and parsed.span == (0, len(cell)):
        return parsed._replace(answers=[cell])  # a bare label keeps the user's spelling
    return parsed


def _list_items(answer: str, separator: str) -> list[str]:
    """Return the distinct items of a JSON list or a plain one, without bullets or a line that only announces them."""
    document = first_json(answer) if answer.startswith("[") else None
    lines = [str(item) for item in document] if isinstance(document, list) else re.split(separator, answer)
    items: dict[str, str] = {}
    for line in lines:
        bullet = BULLETED.match(line)
        after_bullet = Span(bullet.end() if bullet else 0, len(line))
        item = unwrap(line, after_bullet).of(line)
        if item and not item.endswith(":"):
            items.setdefault(item.casefold(), item)
    return list(items.values())
