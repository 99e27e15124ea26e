"""Reads a context as the texts that are evidence. A retriever's ids, scores and metadata are not."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

WORD_BREAK_IN_KEY = re.compile(r"[_\-.]+|(?<=[a-z])(?=[A-Z][a-z])")
# The keys under which a passage has its text, in lower case and with spaces between their words.
TEXT_KEY = re.compile(
    r"(?:page |chunk |passage |document )?(?:text|content|passage|body|chunk|snippet|document|excerpt)s?"
)
# The keys beside one of those that say where the passage came from, and how well it matched.
METADATA_KEY = re.compile(
    r"(?:.* )?(?:ids?|uuid|scores?|rank|distances?|similarity|relevance|certainty|index|idx|offset|position|embeddings?"
    r"|vector|tokens?|hash|url|uri|path)|meta(?: ?datas?)?|extra info|source|file(?: ?name)?|type|start|end"
    r"|(?:page|chunk|line)(?: (?:number|num|no|label))?"
)
Keys = tuple[str, ...]


def texts_of(context: str) -> Iterator[tuple[Keys, str]]:
    """Yield each text of a context, with the keys that lead to it if the context is JSON. A null says nothing.

    A chat's earlier turns may follow the JSON, so any rest is read too.
    """
    if context.startswith(("[", "{")):
        try:
            document, end = json.JSONDecoder(strict=False, parse_int=str, parse_float=str).raw_decode(context)
            if not context[end:].split("\n")[0].strip():  # so not a text that opens with "[1]"
                return iter([*_texts_within(document, ()), ((), context[end:])])
        except (RecursionError, ValueError):
            pass
    return iter([((), context)])


def without_empty(contexts: pl.Series) -> pl.Series:
    """Return the contexts, with null for each retrieval that found nothing, such as `[]` or `[""]`."""
    may_be_empty = contexts.filter(contexts.str.contains(r'^[\[{](?s:.*)(?:"\s*"|null|\[\s*\])|^\W*$')).unique()
    empty = [each for each in may_be_empty if not any(re.search(r"[^\W_]", text) for _, text in texts_of(each))]
    return contexts.replace(empty, None) if empty else contexts


def _texts_within(value: Any, keys: Keys) -> Iterator[tuple[Keys, str]]:
    if isinstance(value, dict):
        children = {_in_words(key): child for key, child in value.items()}
        is_passage = _has_text(value) or any(map(_has_text, children.values()))
        for key, child in children.items():
            if TEXT_KEY.fullmatch(key):
                yield from _texts_within(child, ())
            elif not (is_passage and METADATA_KEY.fullmatch(key)) or (_has_text(child) and not _has_text(value)):
                yield from _texts_within(child, (*keys, key))
    elif isinstance(value, list):
        for child in value:
            yield from _texts_within(child, keys)
    elif value is not None:
        yield keys, ("yes" if value else "no") if isinstance(value, bool) else str(value)


def _has_text(value: Any) -> bool:
    return isinstance(value, dict) and any(TEXT_KEY.fullmatch(_in_words(key)) for key in value)


def _in_words(key: str) -> str:
    return WORD_BREAK_IN_KEY.sub(" ", key).lower().strip()
