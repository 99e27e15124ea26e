"""Tells whether a text needs a multilingual model."""

from functools import cache
from typing import Any

import regex

ENGLISH = regex.compile(
    r"(?i)\b(?:the|and|with|that|this|which|what|who|when|where|how|from|were|have|not|you|they|are|its?|does|yes)\b"
)
# Names come from every language, so words with a capital say nothing. Scripts that have no capitals all count.
PLAIN_WORD = regex.compile(r"\b\p{Ll}{2,}\b|\p{Lo}")
MIN_WORDS = 4
MAX_ENGLISH_SHARE = 0.05
MAX_ENGLISH_PROBABILITY = 0.001
MAX_READ_CHARS = 2000


def is_not_english(text: str) -> bool:
    """Whether a text is surely in another language. A name, a title or a few words are taken for English."""
    text = text[:MAX_READ_CHARS]
    words = PLAIN_WORD.findall(text)
    if len(set(words)) < MIN_WORDS or len(ENGLISH.findall(text)) > MAX_ENGLISH_SHARE * len(words):
        return False
    return bool(dict(_identifier().rank(" ".join(words)))["en"] <= MAX_ENGLISH_PROBABILITY)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
