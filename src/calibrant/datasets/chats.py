"""Reading cells that hold chat messages or a chat completion, as OpenAI's API writes them."""

import json
from typing import Any

import polars as pl

from calibrant.answers.kinds import reads
from calibrant.config import Dataset
from calibrant.datasets.cells import CELL, Cells
from calibrant.datasets.layout import ANSWER_FIELDS, MESSAGES, SCORE_PREFIX, find_header, find_layout
from calibrant.datasets.messages import (
    MODEL_ROLES,
    USER_ROLES,
    Turn,
    calls_tool,
    in_openai_format,
    question_and_context,
    role_of,
    text_of,
    transcript,
)
from calibrant.datasets.records import decoded, records_to_frame
from calibrant.datasets.sheet import ROW, Sheet, plain, refuse_rows
from calibrant.engines.completions import compact, read_recorded
from calibrant.errors import set_columns
from calibrant.tables import TEXT, TEXTS

NO_CHAT = (AttributeError, KeyError, RecursionError, TypeError, ValueError)
STARTS_AS_JSON = r"^[\[{]"
STARTS_AS_LIST_OF_OBJECTS = r"^\[\s*\{"
# Stems of "confidence", "probability" and "sure" in European languages, then in Chinese, Japanese and Korean.
MENTIONS_CONFIDENCE = (
    r"(?i)confi[ad]|probabilit|certain|\bsure\b|konfidenz|sicher|fiducia|уверенн"
    r"|[置确確自]信|信心|信頼度|[신확][뢰신]도"
)


def with_chat_fields(sheet: Sheet, dataset: Dataset) -> Sheet:
    """Return the sheet with the question, context and answer that it lacks, from its column `messages` if it has one.

    Their headers are `messages.question` and so on. Beside both a question and an answer, a chat gives none.
    """
    configured = {plain(field): header for field, header in dataset.columns.items()}
    name = configured.get(MESSAGES, MESSAGES)
    if not (name and sheet.rows.height and (header := find_header(sheet.headers, name, sheet.name))):
        return sheet
    layout = find_layout(sheet.headers, dataset, sheet.name)
    if MESSAGES not in layout.fields:  # the settings read it in another way
        return sheet
    has = {*layout.fields, *configured} | ({"answer"} if layout.has_answers else set())
    if {"question", "answer"} <= has:
        return sheet
    are_runs = reads(dataset.task.kind, MESSAGES)
    is_judged = any(field in ANSWER_FIELDS or field.startswith(SCORE_PREFIX) for field in layout.fields)
    chats = [_chat_fields(cell, are_runs, is_judged) for cell in Cells(sheet.rows, header).text()]
    if "question" in has and not any("answer" in chat for chat in chats):
        return sheet
    found = ({f"{header}.{field}": text for field, text in chat.items() if field not in has} for chat in chats)
    return sheet.beside(records_to_frame(zip(sheet.rows[ROW], found, strict=True), sheet.name))


def read_messages(cells: Cells) -> pl.Series:
    """Return each chat as JSON in OpenAI's format, and null for a cell that is no chat."""

    def converted(cell: str | None) -> str | None:
        try:
            messages = in_openai_format(decoded(cell))
            return json.dumps(messages, ensure_ascii=False).encode(errors="replace").decode() if messages else None
        except NO_CHAT:
            return None

    return pl.Series(map(converted, cells.text()), dtype=TEXT)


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


def _chat_fields(cell: str | None, is_run: bool, is_judged: bool) -> dict[str, str | None]:
    """Return a chat's question and context, and its answer if the model spoke last. A cell that is no chat has none.

    An agent's run is over whoever spoke last. Its answer is then blank, and its kind fills that in. A chat with tool
    calls is one if it `is_judged`: if its row has a label or a score.
    """
    try:
        *earlier, last = messages = decoded(cell)
        if role_of(last) not in MODEL_ROLES:
            is_over = is_run or (is_judged and any(map(calls_tool, messages)))
            return question_and_context(messages) | ({"answer": None} if is_over else {})
        calls = in_openai_format([last])[-1].get("tool_calls")
        answer = json.dumps([call["function"] for call in calls], ensure_ascii=False) if calls else text_of(last)
        return {**question_and_context(earlier), "answer": answer}
    except NO_CHAT:
        return {}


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
