"""Reading cells that hold chat messages or a chat completion, as OpenAI's API writes them."""

import json
from collections.abc import Iterable
from typing import Any

import polars as pl

from calibrant.datasets.cells import CELL, Cells
from calibrant.datasets.sheet import refuse_rows
from calibrant.engines.completions import compact, read_recorded
from calibrant.errors import set_columns
from calibrant.tables import TEXT, TEXTS

Turn = tuple[str, str]  # role and content

USER_ROLES = ("user", "human")
STARTS_AS_JSON = r"^[\[{]"
STARTS_AS_LIST_OF_OBJECTS = r"^\[\s*\{"
# Stems of "confidence", "probability" and "sure" in European languages, then in Chinese, Japanese and Korean.
MENTIONS_CONFIDENCE = (
    r"(?i)confi[ad]|probabilit|certain|\bsure\b|konfidenz|sicher|fiducia|уверенн"
    r"|[置确確自]信|信心|信頼度|[신확][뢰신]도"
)


def transcript(turns: Iterable[Turn]) -> str:
    """Return a chat as text, with a paragraph such as "User: Hello" for each turn."""
    return "\n\n".join(f"{role.capitalize()}: {content.strip()}" for role, content in turns)


def read_context(cells: Cells) -> pl.Series:
    """Return each cell's text. A list of chat messages becomes a transcript."""
    text = cells.text()
    transcripts = {cell: transcript(turns) for cell, turns in _parse_chats(text).items()}
    return text.replace(transcripts) if transcripts else text


def read_question(cells: Cells) -> tuple[pl.Series, pl.Series]:
    """Return the questions, and the context that comes with each.

    In a list of chat messages, the last turn is the question and the earlier turns are its context. Any other cell is
    a question with a null context.
    """
    text = cells.text()
    chats = _parse_chats(text)
    if not chats:
        return text, pl.repeat(None, len(text), dtype=TEXT, eager=True)
    last_turns = {cell: turns[-1] for cell, turns in chats.items()}
    without_question = [cell for cell, (role, _) in last_turns.items() if role.lower() not in USER_ROLES]
    remedy = "Put the model's reply in an answer column."
    problem = f"{cells.header} is a chat that does not end with the user's turn. {remedy}"
    refuse_rows(cells.rows.with_columns(cell=text), CELL.is_in(without_question), problem)
    questions = {cell: content.strip() or None for cell, (_, content) in last_turns.items()}
    contexts = {cell: transcript(turns[:-1]) or None for cell, turns in chats.items()}
    return text.replace(questions), text.replace_strict(contexts, default=None, return_dtype=TEXT)


def read_completions(cells: Cells) -> pl.DataFrame:
    """Return the columns of `examples` that a recorded completion fills.

    Its first choice is the answer, and any others are samples. If the answer mentions confidence, it is also the
    `recorded_reply`, in which the methods look for a stated confidence.
    """
    texts = cells.text()
    # A bad cell only leaves its row without an answer. But a column with no JSON at all was probably misnamed.
    if texts.count() and not texts.str.contains(STARTS_AS_JSON).any():
        problem = (
            f"{cells.header} is not a chat completion. Give the response whole or, if this is the answer's text, "
            f"use {set_columns(answer=cells.header, completion='')}."
        )
        refuse_rows(cells.rows, texts.is_not_null(), problem)
    rows = []
    for text in texts:
        try:
            completion = compact(json.loads(text or "{}"))
        except (RecursionError, ValueError):
            completion = compact({"error": "the completion is not valid JSON"})
        answer, *samples = (reply.text or "" for reply in read_recorded(completion))
        rows.append((completion, answer, samples or None))
    schema = {"recorded_completion": TEXT, "recorded_answer": TEXT, "recorded_samples": TEXTS}
    frame = pl.DataFrame(rows, schema=schema, orient="row")
    mentions_confidence = pl.col("recorded_answer").str.contains(MENTIONS_CONFIDENCE)
    return frame.with_columns(recorded_reply=pl.when(mentions_confidence).then("recorded_answer"))


def _parse_chats(text: pl.Series) -> dict[str, list[Turn]]:
    """Return the turns of each distinct cell that is a JSON list of chat messages, by the cell's text."""
    chats = {}
    for cell in set(text.filter(text.str.contains(STARTS_AS_LIST_OF_OBJECTS)).to_list()):
        try:
            chats[cell] = [(message["role"].strip(), _message_text(message)) for message in json.loads(cell)]
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            continue  # it is not a chat after all, so it stays as text
    return chats


def _message_text(message: dict[str, Any]) -> str:
    """Return a message's text. A part that is not text is shown by its type, as in "[image_url]"."""
    content = message["content"] or ""
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text") or f"[{part['type']}]" for part in content)
