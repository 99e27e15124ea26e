"""Hedge a long answer sentence by sentence: each doubtful one by its own confidence, and the sure ones not at all."""

import re
from collections.abc import Sequence

import polars as pl

from calibrant.claims.tables import SURE_FROM
from calibrant.hedging.lexicon import CLAIM
from calibrant.hedging.phrases import fill_frame
from calibrant.judging.terms import FUNCTION_WORDS
from calibrant.tables import ANSWER_KEY

# Words that link a sentence to the one before it, and so stay in front of a hedge.
CONNECTIVE = re.compile(r"(?:However|Additionally|Also|Overall|Furthermore|Moreover|Therefore|Finally|In addition), ")
PLAIN_SENTENCE = re.compile(r"[^\W_][^\n:]*[^.]\.")


def doubtful_sentences(answers: pl.DataFrame) -> pl.DataFrame:
    """Return the answers' key, `start`, `end` and `probability` for each sentence to hedge, in order.

    `answers` have their `claims`. A sentence that was split into several is right only if all of them are.
    """
    claims = (
        answers.select(*ANSWER_KEY, "claims").explode("claims").unnest("claims").drop_nulls(["start", "probability"])
    )
    sentences = claims.group_by(*ANSWER_KEY, "start", "end").agg(pl.col("probability").product())
    sentences = sentences.filter(pl.col("probability") < SURE_FROM).sort(*ANSWER_KEY, "start", "end")
    overlaps_earlier = pl.col("start") < pl.col("end").cum_max().shift(fill_value=0).over(ANSWER_KEY)
    return sentences.filter(~overlaps_earlier)


def hedge_sentence(frame: str, sentence: str) -> str:
    """Return a sentence within a hedge's frame. A heading, a fragment or code gets the hedge after it instead."""
    connective = CONNECTIVE.match(sentence)
    opening = connective[0] if connective else ""
    rest = sentence.removeprefix(opening)
    if not PLAIN_SENTENCE.fullmatch(rest):
        hedge = f"({fill_frame(frame, 'this is right')})"
        if sentence.endswith("|"):  # a table's row
            return f"{sentence[:-1].rstrip()} {hedge} |"
        return f"{sentence}\n{hedge}" if sentence.endswith("```") else f"{sentence} {hedge}"
    first_word = rest.split()[0]
    if first_word.lower() in FUNCTION_WORDS and first_word != "I" and first_word[1:] == first_word[1:].lower():
        rest = rest[0].lower() + rest[1:]  # any other word may be a name
    if not opening:
        return fill_frame(frame, rest.removesuffix("."))
    start = frame if frame.startswith(("I ", CLAIM)) else frame[0].lower() + frame[1:]
    return opening + start.replace(CLAIM, rest.removesuffix("."))


def replace_sentences(answer: str, rewrites: Sequence[dict[str, int | str]]) -> str:
    """Return the answer with the `text` of each rewrite in place of what stood from its `start` to its `end`."""
    parts = []
    position = 0
    for rewrite in rewrites:
        parts += [answer[position : int(rewrite["start"])], str(rewrite["text"])]
        position = int(rewrite["end"])
    return "".join([*parts, answer[position:]])
