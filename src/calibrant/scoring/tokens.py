"""Confidence from the probabilities of the answer's tokens."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import fmean

import polars as pl

from calibrant.engines.token_text import is_fragment, tokens_of
from calibrant.judging.extraction import ParsedReply, canonical_labels, read_replies
from calibrant.judging.wrapping import Span
from calibrant.scoring.answering import ANSWER
from calibrant.scoring.method import Method, MethodInputs, Scored, Source, scored
from calibrant.scoring.prompts import Row
from calibrant.scoring.spectra import entropy
from calibrant.tables import INTEGER, TEXT

COMPLETION = pl.col("recorded_completion")
WITH_LOGPROBS = Source("completion", "a completion column with logprobs", COMPLETION.str.contains('"logprob":'))
WITH_ALTERNATIVES = Source(
    "completion", "a completion column with top_logprobs", COMPLETION.str.contains(r'"top_logprobs":\[\{')
)
NO_ALTERNATIVES = "the reply came without top_logprobs"
Formula = Callable[[Row, list[int]], Scored]  # of a reply, and the places of its answer's tokens


def _replies(evidence: MethodInputs) -> pl.DataFrame:
    """Each answer beside the reply to its question, with the `places` of its tokens, or the reason why it has none."""
    rows = evidence.replies(ANSWER)
    readings = read_replies(rows)
    rows = rows.with_columns(given=pl.Series([next(iter(reading.answers), None) for reading in readings], dtype=TEXT))
    # A recorded answer has the probabilities of a call that is made here only if that call gave the same answer.
    is_its_own = pl.col("recorded_answer").is_null() | pl.col("recorded_completion").is_not_null()
    same = (canonical_labels(rows, "given") == canonical_labels(rows, "answer")).fill_null(False)
    rows = rows.with_columns(same=same, is_its_own=is_its_own)
    columns = rows.select("same", "is_its_own", "answer", "text", "tokens", "logprobs").iter_rows(named=True)
    places = map(_places, columns, readings)
    return rows.hstack(pl.DataFrame(list(places), {"places": pl.List(INTEGER), "unplaced": TEXT}, orient="row"))


def _places(row: Row, reading: ParsedReply) -> tuple[list[int] | None, str | None]:
    if not (row["same"] or row["is_its_own"]):
        return None, "asked again, the model gave another answer"
    if not row["tokens"]:
        return None, "the reply came without log-probabilities"
    span = reading.span
    if len(reading.answers) > 1 or not row["same"]:
        # One item of a list; or an answer that the file gives beside the whole completion.
        pattern = re.compile(rf"(?i)(?<![a-z0-9]){re.escape(row['answer'])}(?![a-z0-9])")
        mentions = [Span(*found.span()) for found in pattern.finditer(row["text"], *span)]
        if not mentions:
            return None, "the completion does not give this answer"
        span = mentions[0] if len(reading.answers) > 1 else mentions[-1]
    places = tokens_of(span, row["text"], row["tokens"])
    if not places:
        return None, "the reply's tokens do not spell its answer"
    if any(row["logprobs"][at] is None for at in places):
        return None, "a token of the answer came without its log-probability"
    return places, None


def _mean_probability(row: Row, places: list[int]) -> Scored:
    return _probability(fmean(row["logprobs"][at] for at in places)), None


def _sequence_probability(row: Row, places: list[int]) -> Scored:
    return _probability(sum(row["logprobs"][at] for at in places)), None


def _least_probability(row: Row, places: list[int]) -> Scored:
    return _probability(min(row["logprobs"][at] for at in places)), None


def _negated_entropy(row: Row, places: list[int]) -> Scored:
    """At each place, the entropy of the reported tokens, scaled to sum to 1."""
    if not (row["alternatives"] and all(row["alternatives"][at] for at in places)):
        return None, NO_ALTERNATIVES
    return -fmean(entropy([each["logprob"] for each in row["alternatives"][at]]) for at in places), None


def _margin(row: Row, places: list[int]) -> Scored:
    """At the answer's first token. Where there are labels, its rivals are the tokens that open another."""
    first = next((at for at in places if opening(row["tokens"][at]) or not row["tokens"][at]), places[0])
    if not (row["alternatives"] and row["alternatives"][first]):
        return None, NO_ALTERNATIVES
    if is_fragment(row["tokens"][first]):  # parts of characters cannot be told apart by their text
        rivals = [each["logprob"] for each in row["alternatives"][first] if each["logprob"] != row["logprobs"][first]]
        return _probability(row["logprobs"][first]) - _probability(max(rivals, default=-math.inf)), None
    own, chances = opening(row["tokens"][first]), chances_by_opening(row, first)
    if not row["labels"]:
        return chances.pop(own) - max(chances.values(), default=0), None
    others = [label for label in map(opening, row["labels"]) if not label.startswith(own)]
    rival = max((chance_of(label, chances) for label in others), default=0)
    named = [label for label in map(opening, row["labels"]) if label.startswith(own)]
    return max((chance_of(label, chances) for label in named), default=chances[own]) - rival, None


def opening(token: str) -> str:
    """A token without the case, spacing and marks that do not change which answer it opens."""
    return token.strip(" \t\n\"'*([{$Ġ▁").casefold()


def chances_by_opening(row: Row, place: int) -> dict[str, float]:
    """The probability of each opening at one place of a reply, the chosen token's included."""
    reported = [(each["token"], each["logprob"]) for each in row["alternatives"][place]] if row["alternatives"] else []
    if row["tokens"][place] not in dict(reported):
        reported.append((row["tokens"][place], row["logprobs"][place]))
    chances: defaultdict[str, float] = defaultdict(float)
    for token, logprob in reported:
        chances[opening(token)] += _probability(logprob)
    return chances


def chance_of(word: str, chances: dict[str, float]) -> float:
    return sum(chance for start, chance in chances.items() if start and word.startswith(start))


def _probability(logprob: float) -> float:
    return math.exp(min(logprob, 0))


def _read(formula: Formula, evidence: MethodInputs) -> pl.DataFrame:
    rows = evidence.once(_replies)
    columns = rows.select("places", "unplaced", "tokens", "logprobs", "alternatives", "labels").iter_rows(named=True)
    return scored(rows, [formula(row, row["places"]) if row["places"] else (None, row["unplaced"]) for row in columns])


def _method(name: str, description: str, formula: Formula, source: Source = WITH_LOGPROBS) -> Method:
    return Method(name, description, (ANSWER,), partial(_read, formula), source is WITH_LOGPROBS, source)


METHODS = [
    _method("log_probability", "The geometric mean probability of the answer's tokens.", _mean_probability),
    _method("sequence_probability", "The product of their probabilities.", _sequence_probability),
    _method("min_token_probability", "The probability of the least likely of them.", _least_probability),
    _method("token_entropy", "The mean entropy of the likeliest tokens, negated.", _negated_entropy, WITH_ALTERNATIVES),
    _method("margin", "The answer's lead over the next option, at its first token.", _margin, WITH_ALTERNATIVES),
]
