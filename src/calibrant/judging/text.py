"""Answers as words, so that two spellings of one answer compare equal."""

import json
import re
from typing import Any

import polars as pl

# A minus sign, a decimal point and the ++ of C++ are part of a word. Each Han character is one.
WORD = r"\B-\d+(?:\.\d+)?|\d+\.\d+|\p{Han}|[\w--\p{Han}--_]+[+#]*"


def normalise(text: pl.Expr) -> pl.Expr:
    """The text without case, accents, punctuation or articles. Symbols alone are left as they are."""
    folded = (
        text.str.normalize("NFKD")
        .str.to_lowercase()
        .str.replace_all("[\u0300-\u036f'’]", "")
        .str.replace_all("−", "-")
        .str.replace_all(r"\b,(\d{3})\b", "$1")
        .str.replace_all(r"\b(\pL)\.", "$1")
    )
    # An article needs a word after it: option A and vitamin A keep theirs.
    words = folded.str.extract_all(WORD).list.join(" ").str.replace_all(r"\b(?:an?|the) ", "")
    return pl.when(words != "").then(words).otherwise(text.str.strip_chars())


def first_json(text: str) -> Any:
    """The JSON object or list that the text holds, whatever surrounds it. None if it has none, or a broken one."""
    try:
        opening = re.search(r"[\[{]", text) if text.lstrip().startswith("[") else re.search(r"\{", text)
        return opening and json.JSONDecoder(strict=False).raw_decode(text, opening.start())[0]
    except (RecursionError, ValueError):
        return None
