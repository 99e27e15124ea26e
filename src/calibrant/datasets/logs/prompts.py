"""Finding the question in a prompt that a template made, with the help of the values that were put into it."""

import re
from collections.abc import Mapping
from typing import Any

from calibrant.datasets.messages import Message, question_and_context, text_of
from calibrant.datasets.records import decoded

QUESTION_KEYS = ("question", "Question", "QUESTION", "problem", "query", "input", "prompt")
PASSAGE_KEY = re.compile(r"(?i)passage|context|article|support|story|paragraph|premise|document|background")


def as_chat(prompt: str) -> list[Message]:
    """Return a prompt's messages. One that is not a chat in JSON is a single message from the user."""
    chat = decoded(prompt)
    is_chat = isinstance(chat, list) and chat and all(isinstance(each, dict) and "role" in each for each in chat)
    return list(chat) if is_chat else [{"role": "user", "content": prompt}]


def question_and_passages(chat: list[Message], values: Mapping[str, Any]) -> dict[str, str | None]:
    """Return the question and the passages among the values, of those that the model saw, or else read the chat.

    The rest of a prompt is its template and solved examples, which every question shares.
    """
    prompt = "\n".join(map(text_of, chat))

    def was_seen(value: Any) -> bool:
        return isinstance(value, str) and bool(value.strip()) and value.strip() in prompt

    question = next(filter(was_seen, map(values.get, QUESTION_KEYS)), None)
    if question is None:
        return question_and_context(chat)
    passages = [value for key, value in values.items() if PASSAGE_KEY.search(key)]
    texts = (text for each in passages for text in (each if isinstance(each, list) else [each]))
    seen = dict.fromkeys(text.strip() for text in texts if was_seen(text) and text.strip() not in question)
    return {"question": question, "context": "\n\n".join(seen) or None}
