"""Normalises answers so that two spellings of one answer compare equal, and finds JSON within a text."""

import json
from typing import Any

import polars as pl

# A minus sign, a decimal point and the ++ of C++ are part of a word. Each Han character is one.
WORD = r"\B-\d+(?:\.\d+)?|\d+\.\d+|\p{Han}|[\w--\p{Han}--_]+[+#]*"


def normalise(text: pl.Expr) -> pl.Expr:
    """Return the text without case, accents, punctuation or articles. A text of symbols alone is left as it is."""
    folded = (
        text.str.normalize("NFKD")
        .str.to_lowercase()
        .str.replace_all("[\u0300-\u036f'’]", "")  # accents and apostrophes
        .str.replace_all("−", "-")
        .str.replace_all(r"\b,(\d{3})\b", "$1")  # 1,000 becomes 1000
        .str.replace_all(r"\b(\pL)\.", "$1")  # U.S. becomes US
    )
    # An article needs a word after it: option A and vitamin A keep theirs.
    words = folded.str.extract_all(WORD).list.join(" ").str.replace_all(r"\b(?:an?|the) ", "")
    return pl.when(words != "").then(words).otherwise(text.str.strip_chars())


def first_json(text: str) -> Any:
    """Return the list that the text starts with, or else its first JSON object. None if there is no valid one."""
    start = text.find("[" if text.lstrip().startswith("[") else "{")
    if start < 0:
        return None
    try:
        document, _end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except (RecursionError, ValueError):
        return None
    return document
