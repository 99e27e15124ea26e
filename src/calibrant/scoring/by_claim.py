"""Confidence methods for long answers and records. Each gives every claim some signals, and the answer its weakest.

The signals themselves are computed in `claims/signals.py`.
"""

from functools import partial

import polars as pl

from calibrant.scoring.answering import ANSWER, SAMPLE
from calibrant.scoring.method import HAS_CLAIMS, Call, Method, MethodInputs, Source
from calibrant.scoring.samples import RECORDED_SAMPLES
from calibrant.scoring.tokens import WITH_LOGPROBS

IS_LONG = pl.col("kind") == "long_answer"
MIN_SOURCE_CHARS = 400  # a question of this length is taken to hold its own context
_question_holds_source = (pl.col("kind") == "record") | (pl.col("question").str.len_chars() >= MIN_SOURCE_CHARS)
SOURCE_TEXT = pl.coalesce("context", pl.when(_question_holds_source).then("question"))
HAS_SOURCE = Source("question", "a context", SOURCE_TEXT.is_not_null())
NEEDS_CLAIMS = "long answers or records"


def _weakest(signal: str, inputs: MethodInputs) -> pl.DataFrame:
    weakest = inputs.claims.group_by("example_id").agg(score=pl.col("signals").map.get(signal).min())
    return weakest.with_columns(answer_index=pl.lit(0, pl.Int64), reason=pl.lit("no claim has this signal"))


def _method(name: str, description: str, signal: str, source: Source, call: Call | None = None) -> Method:
    is_nli = name.endswith("_nli")
    applies_to, needs = (IS_LONG, "long answers") if is_nli else (HAS_CLAIMS, NEEDS_CLAIMS)
    if not call:
        applies_to, needs = applies_to & source.is_present, f"{needs} with {source.described}"
    calls = (call,) if call else ()
    return Method(name, description, calls, partial(_weakest, signal), False, source, applies_to, needs)


METHODS = [
    _method("grounding", "The share of the weakest claim's words that the context has.", "words_found", HAS_SOURCE),
    _method("grounding_nli", "The probability that the context entails the weakest claim.", "entailed", HAS_SOURCE),
    _method(
        "sample_support",
        "The share of the weakest claim's words that a sample has; for a field, of the samples that agree.",
        "samples_words_found",
        RECORDED_SAMPLES,
        SAMPLE,
    ),
    _method(
        "sample_support_nli",
        "The probability that a sample entails the weakest claim.",
        "samples_entailed",
        RECORDED_SAMPLES,
        SAMPLE,
    ),
    _method(
        "claim_tokens", "The mean probability of the weakest claim's tokens.", "tokens_mean", WITH_LOGPROBS, ANSWER
    ),
]
NAMES = [method.name for method in METHODS]
