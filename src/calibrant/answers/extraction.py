"""Extracts the answers from replies. A reply that gives none gets a status and a reason in their place."""

from collections.abc import Sequence

import polars as pl

from calibrant.answers.kind import ParsedReply, Row
from calibrant.answers.kinds import KINDS
from calibrant.judging.final_answer import BLANK, DECLINED
from calibrant.judging.labels import named_labels
from calibrant.tables import ANSWER_KEY, ANSWERS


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


def describe_answers(answers: pl.DataFrame, examples: pl.DataFrame) -> pl.DataFrame:
    """Return the answers with the columns that their kinds have to add, such as a run's most doubtful step."""
    for name in (name for name in examples["kind"].unique() if KINDS[name].results):
        rows = answers.drop_nulls("answer").join(examples.filter(kind=name), on="example_id")
        answers = answers.update(rows.select(ANSWER_KEY).hstack(KINDS[name].describe(rows)), on=ANSWER_KEY)
    return answers


def read_reply(
    example: Row, text: str | None, status: str = "ok", reason: str | None = None, *, is_recorded: bool = False
) -> ParsedReply:
    """Return the answers in a reply to the example's question. `status` and `reason` are those of the model call."""
    kind = KINDS[example["kind"]]
    if status not in kind.readable_statuses:
        return ParsedReply([], status, reason)
    parsed = kind.read(example, text or "", status == "truncated", is_recorded)
    return parsed._replace(reason=reason) if reason and parsed.reason == BLANK else parsed  # the call's says more


def read_replies(replies: pl.DataFrame) -> list[ParsedReply]:
    """Return `read_reply` of each row, for rows of `generations` that are joined with their examples."""
    columns = replies.select("text", "status", "reason", "question", "kind", "labels", "options", "recorded_completion")
    return [
        read_reply(row, row["text"], row["status"], row["reason"], is_recorded=row["recorded_completion"] is not None)
        for row in columns.iter_rows(named=True)
    ]


def _plain(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().str.replace_all("’", "'").str.replace_all(r"\s+", " ")


def _read_recorded(row: Row, whole: bool) -> ParsedReply:
    """Return the answers in the file's `answer` cell. With `whole`, a list is not split."""
    cell = row["recorded_answer"]
    # A call's status counts only if the cell is its reply. A call that has a prompt was made here, so it is not.
    has_recorded_call = row.get("status") is not None and row["prompt"] is None
    is_the_reply = has_recorded_call and cell == (row["text"] or "")
    status, reason = (row["status"], row["reason"]) if is_the_reply else ("ok", None)
    example = {**row, "kind": "short_answer"} if whole and KINDS[row["kind"]].is_list else row
    parsed = read_reply(example, cell, status, reason, is_recorded=True)
    if row["labels"] and parsed.status == "ok" and parsed.span == (0, len(cell)):
        return parsed._replace(answers=[cell])  # a bare label keeps the user's spelling
    return parsed


def canonical_labels(rows: pl.DataFrame, column: str) -> pl.Series:
    """Return a column of answers in a form that can be compared for equality.

    In a row that has labels, that is the label which the answer names, or null. In any other, its kind gives the form.
    """
    forms = named_labels(rows, column) if rows["labels"].count() else rows[column].clear(rows.height)
    for name in rows["kind"].unique():
        if (is_own := (rows["kind"] == name) & rows["labels"].is_null()).any():
            forms = forms.scatter(is_own.arg_true(), KINDS[name].canonical(rows[column].filter(is_own)))
    return forms
