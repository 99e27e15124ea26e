"""Confidence methods for long answers and records. Each gives every claim some signals, and the answer its weakest.

The signals themselves are computed in `signals.py`.
"""

from functools import lru_cache, partial

import polars as pl

from calibrant.answers.kinds import HAS_CLAIMS, IS_PROSE
from calibrant.claims.tables import CLAIM_SIGNALS
from calibrant.grounding import sources
from calibrant.grounding.overlap import overlap_signals
from calibrant.grounding.words import Words
from calibrant.scoring.answering import ANSWER, SAMPLE
from calibrant.scoring.method import HAS_SOURCE, Call, Method, MethodInputs, Source, score_frame
from calibrant.scoring.samples import RECORDED_SAMPLES
from calibrant.scoring.tokens import WITH_LOGPROBS

NEEDS_CLAIMS = "long answers or records"
IS_SHORT_WITH_CONTEXT = (pl.col("kind") == "short_answer") & pl.col("context").is_not_null()


def _weakest(signal: str, inputs: MethodInputs) -> pl.DataFrame:
    weakest = inputs.read(CLAIM_SIGNALS).group_by("example_id").agg(score=pl.col("signals").map.get(signal).min())
    return weakest.with_columns(answer_index=pl.lit(0, pl.Int64), reason=pl.lit("no claim has this signal"))


def _grounding(inputs: MethodInputs) -> pl.DataFrame:
    """A short answer is its own one claim."""
    short = inputs.answers.filter(IS_SHORT_WITH_CONTEXT).drop_nulls("answer").sort("context")
    index, scores = lru_cache(maxsize=1)(sources.Source), []
    for answer, context in short.select("answer", "context").iter_rows():
        words, evidence = index(context).look_up(Words(answer))
        scores.append((overlap_signals(words, index(context), evidence)["words_found"], None))
    return pl.concat([score_frame(short, scores), _weakest("words_found", inputs)], how="diagonal")


def _method(name: str, description: str, signal: str, source: Source, call: Call | None = None) -> Method:
    is_nli = name.endswith("_nli")
    applies_to, needs = (IS_PROSE, "long answers") if is_nli else (HAS_CLAIMS, NEEDS_CLAIMS)
    if not call:
        applies_to, needs = applies_to & source.is_present, f"{needs} with {source.described}"
    calls = (call,) if call else ()
    read = partial(_weakest, signal)
    return Method(
        name,
        description,
        calls,
        read,
        False,
        source,
        applies_to,
        needs,
        reads=(CLAIM_SIGNALS,),
        is_optional_for=~HAS_CLAIMS,
        version=2,
    )


GROUNDING = Method(
    "grounding",
    "The share of the weakest claim's words, or of a short answer's, that the context has.",
    (),
    _grounding,
    False,
    HAS_SOURCE,
    IS_SHORT_WITH_CONTEXT | (HAS_CLAIMS & HAS_SOURCE.is_present),
    "open answers or records with a context",
    reads=(CLAIM_SIGNALS,),
    is_optional_for=~(HAS_CLAIMS | IS_SHORT_WITH_CONTEXT),
    version=2,
)
METHODS = [
    GROUNDING,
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
