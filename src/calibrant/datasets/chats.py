"""Cells that hold chat messages or a chat completion, as OpenAI's API writes them."""

import json
from collections.abc import Iterable
from typing import Any

import polars as pl

from calibrant.datasets.cells import CELL, Cells
from calibrant.datasets.sheet import refuse_rows
from calibrant.engines.completions import compact, read_recorded
from calibrant.tables import TEXT, TEXTS

Turn = tuple[str, str]  # role and content
CONFIDENCE = (
    r"(?i)confi[ad]|probabilit|certain|\bsure\b|konfidenz|sicher|fiducia|уверенн"
    r"|[置确確自]信|信心|信頼度|[신확][뢰신]도"
)


def transcript(turns: Iterable[Turn]) -> str:
    return "\n\n".join(f"{role.capitalize()}: {content.strip()}" for role, content in turns)


def read_context(cells: Cells) -> pl.Series:
    """Text as it is, and a list of messages as a transcript."""
    text = cells.text()
    return _replaced(text, {cell: transcript(turns) for cell, turns in _chats(text).items()})


def read_question(cells: Cells) -> tuple[pl.Series, pl.Series]:
    """The questions; and where one is a list of messages, the turns before its last, which is the question."""
    text = cells.text()
    if not (chats := _chats(text)):
        return text, pl.Series([None], dtype=TEXT).new_from_index(0, len(text))
    unasked = [cell for cell, turns in chats.items() if turns[-1][0].lower() not in ("user", "human")]
    problem = f"{cells.header} is a chat that does not end with the user's turn. Put the model's in an answer column."
    refuse_rows(cells.rows.with_columns(cell=text), CELL.is_in(unasked), problem)
    earlier = {cell: transcript(turns[:-1]) or None for cell, turns in chats.items()}
    questions = _replaced(text, {cell: turns[-1][1].strip() or None for cell, turns in chats.items()})
    return questions, text.replace_strict(earlier, default=None, return_dtype=TEXT)


def read_completions(cells: Cells) -> pl.DataFrame:
    """The columns of `examples` that a completion fills: its first choice answers, and any others are samples."""
    rows, texts = [], cells.text()
    # One odd cell is a row without an answer. A column with no JSON at all is something else.
    if texts.count() and not texts.str.contains(r"^[\[{]").any():
        problem = (
            f"{cells.header} is not a chat completion. Give the response whole or, if this is the answer's text, "
            f"pass --column answer={cells.header} --column completion=."
        )
        refuse_rows(cells.rows, texts.is_not_null(), problem)
    for cell in texts:
        try:
            completion = compact(json.loads(cell or "{}"))
        except (RecursionError, ValueError):
            completion = compact({"error": "the completion is not valid JSON"})
        first, *others = (reply.text or "" for reply in read_recorded(completion))
        rows.append((completion, first, others or None))
    schema = {"recorded_completion": TEXT, "recorded_answer": TEXT, "recorded_samples": TEXTS}
    states_confidence = pl.col("recorded_answer").str.contains(CONFIDENCE)
    frame = pl.DataFrame(rows, schema=schema, orient="row")
    return frame.with_columns(recorded_reply=pl.when(states_confidence).then("recorded_answer"))


def _chats(text: pl.Series) -> dict[str, list[Turn]]:
    chats = {}
    for cell in text.filter(text.str.contains(r"^\[\s*\{")).unique():
        try:
            chats[cell] = [(message["role"].strip(), _content(message)) for message in json.loads(cell)]
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            continue  # other JSON is text like any other
    return chats


def _content(message: dict[str, Any]) -> str:
    content = message["content"] or ""
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text") or f"[{part['type']}]" for part in content)


def _replaced(text: pl.Series, replacements: dict[str, Any]) -> pl.Series:
    return text.replace(replacements) if replacements else text
