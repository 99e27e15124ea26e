"""Confidence methods that read the probabilities of the tokens that spell the answer."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import fmean

import polars as pl

from calibrant.answers.extraction import canonical_labels, read_replies
from calibrant.answers.kind import ParsedReply, Row
from calibrant.engines.token_text import is_fragment, token_indices_of_span
from calibrant.judging.wrapping import Span
from calibrant.scoring.answering import ANSWER
from calibrant.scoring.method import Method, MethodInputs, ScoreOrReason, Source, score_frame
from calibrant.scoring.spectra import entropy
from calibrant.tables import INTEGER, TEXT

COMPLETION = pl.col("recorded_completion")
WITH_LOGPROBS = Source("completion", "a completion column with logprobs", COMPLETION.str.contains('"logprob":'))
WITH_ALTERNATIVES = Source(
    "completion", "a completion column with top_logprobs", COMPLETION.str.contains(r'"top_logprobs":\[\{')
)
NO_ALTERNATIVES = "the reply came without top_logprobs"
Formula = Callable[[Row, list[int]], ScoreOrReason]  # takes a reply, and the positions of its answer's tokens


def _replies_with_positions(inputs: MethodInputs) -> pl.DataFrame:
    """Return the answers joined with the replies to their questions.

    `positions` says which of the reply's tokens spell the answer. Where it is null, `positions_reason` says why.
    """
    rows = inputs.replies(ANSWER)
    parsed_replies = read_replies(rows)
    first_answers = [parsed.answers[0] if parsed.answers else None for parsed in parsed_replies]
    rows = rows.with_columns(replied=pl.Series(first_answers, dtype=TEXT))
    rows = rows.with_columns(
        is_same_answer=(canonical_labels(rows, "replied") == canonical_labels(rows, "answer")).fill_null(False),
        # The file recorded the answer without its completion, so the reply comes from asking the question again.
        was_asked_again=pl.col("recorded_answer").is_not_null() & COMPLETION.is_null(),
    )
    replies = rows.select("is_same_answer", "was_asked_again", "answer", "text", "tokens", "logprobs")
    positions = [
        _answer_positions(reply, parsed)
        for reply, parsed in zip(replies.iter_rows(named=True), parsed_replies, strict=True)
    ]
    return rows.hstack(pl.DataFrame(positions, {"positions": pl.List(INTEGER), "positions_reason": TEXT}, orient="row"))


def _answer_positions(reply: Row, parsed: ParsedReply) -> tuple[list[int] | None, str | None]:
    """Return the positions of the tokens that spell the answer, or None and the reason why they cannot be used."""
    if reply["was_asked_again"] and not reply["is_same_answer"]:
        return None, "asked again, the model gave another answer"
    if not reply["tokens"]:
        return None, "the reply came without log-probabilities"
    span = parsed.span
    is_list = len(parsed.answers) > 1
    if is_list or not reply["is_same_answer"]:
        # The answer is one item of a list, or the file gave it beside the whole completion. Search for it as a word.
        whole_word = re.compile(rf"(?i)(?<![a-z0-9]){re.escape(reply['answer'])}(?![a-z0-9])")
        mentions = [Span(*match.span()) for match in whole_word.finditer(reply["text"], *span)]
        if not mentions:
            return None, "the completion does not give this answer"
        span = mentions[0] if is_list else mentions[-1]
    positions = token_indices_of_span(span, reply["text"], reply["tokens"])
    if not positions:
        return None, "the reply's tokens do not spell its answer"
    if any(reply["logprobs"][position] is None for position in positions):
        return None, "a token of the answer came without its log-probability"
    return positions, None


def _geometric_mean_probability(reply: Row, positions: list[int]) -> ScoreOrReason:
    return _to_probability(fmean(reply["logprobs"][position] for position in positions)), None


def _sequence_probability(reply: Row, positions: list[int]) -> ScoreOrReason:
    return _to_probability(sum(reply["logprobs"][position] for position in positions)), None


def _min_probability(reply: Row, positions: list[int]) -> ScoreOrReason:
    return _to_probability(min(reply["logprobs"][position] for position in positions)), None


def _negated_entropy(reply: Row, positions: list[int]) -> ScoreOrReason:
    """Return minus the mean entropy at the answer's positions, over the reported top tokens scaled to sum to 1."""
    alternatives = reply["alternatives"]
    if not (alternatives and all(alternatives[position] for position in positions)):
        return None, NO_ALTERNATIVES
    entropies = [entropy([token["logprob"] for token in alternatives[position]]) for position in positions]
    return -fmean(entropies), None


def _margin(reply: Row, positions: list[int]) -> ScoreOrReason:
    """Return the probability of the answer's first token, minus that of its strongest rival.

    Where the task has labels, only a token that starts another label is a rival.
    """
    first = _first_content_position(reply["tokens"], positions)
    if not (reply["alternatives"] and reply["alternatives"][first]):
        return None, NO_ALTERNATIVES
    if is_fragment(reply["tokens"][first]):
        # Tokens that hold part of a character cannot be told apart by their text, so their log-probabilities are used.
        chosen_logprob = reply["logprobs"][first]
        rivals = [token["logprob"] for token in reply["alternatives"][first] if token["logprob"] != chosen_logprob]
        return _to_probability(chosen_logprob) - _to_probability(max(rivals, default=-math.inf)), None
    chosen = normalise_token(reply["tokens"][first])
    probabilities = token_probabilities(reply, first)
    if reply["labels"]:
        return _label_margin(chosen, probabilities, reply["labels"]), None
    chosen_probability = probabilities.pop(chosen)
    return chosen_probability - max(probabilities.values(), default=0), None


def _label_margin(chosen: str, probabilities: dict[str, float], labels: list[str]) -> float:
    """Return the probability of the likeliest label that starts with the chosen token, minus that of the best other."""
    matching, rivals = [], []
    for label in map(normalise_token, labels):
        if label.startswith(chosen):
            matching.append(word_probability(label, probabilities))
        else:
            rivals.append(word_probability(label, probabilities))
    return max(matching, default=probabilities[chosen]) - max(rivals, default=0)


def _first_content_position(tokens: list[str], positions: list[int]) -> int:
    """Return the first position whose token is more than white space or markup, or else the first of all."""
    for position in positions:
        token = tokens[position]
        if not token or normalise_token(token):  # an empty token holds the first bytes of a character
            return position
    return positions[0]


def normalise_token(token: str) -> str:
    """Return the token without the case, white space and markup that do not change which answer it starts."""
    return token.strip(" \t\n\"'*([{$Ġ▁").casefold()  # Ġ and ▁ are how tokenizers write a space


def token_probabilities(reply: Row, position: int) -> dict[str, float]:
    """Return the probabilities of the top tokens and the chosen one at a position, summed by normalised token."""
    alternatives = reply["alternatives"][position] if reply["alternatives"] else []
    reported = [(alternative["token"], alternative["logprob"]) for alternative in alternatives]
    chosen = reply["tokens"][position]
    if chosen not in dict(reported):
        reported.append((chosen, reply["logprobs"][position]))
    probabilities: defaultdict[str, float] = defaultdict(float)
    for token, logprob in reported:
        probabilities[normalise_token(token)] += _to_probability(logprob)
    return probabilities


def word_probability(word: str, probabilities: dict[str, float]) -> float:
    """Return the total probability of the normalised tokens that the word starts with."""
    return sum(probability for token, probability in probabilities.items() if token and word.startswith(token))


def _to_probability(logprob: float) -> float:
    return math.exp(min(logprob, 0))


def _read(formula: Formula, inputs: MethodInputs) -> pl.DataFrame:
    """Score each answer with the formula, wherever its tokens could be found in the reply."""
    rows = inputs.cached(_replies_with_positions)
    replies = rows.select("positions", "positions_reason", "tokens", "logprobs", "alternatives", "labels")
    results = [
        formula(reply, reply["positions"]) if reply["positions"] else (None, reply["positions_reason"])
        for reply in replies.iter_rows(named=True)
    ]
    return score_frame(rows, results)


def _method(name: str, description: str, formula: Formula, source: Source = WITH_LOGPROBS) -> Method:
    # The methods that need the top tokens give an entropy or a difference, and neither is a probability.
    is_probability = source is WITH_LOGPROBS
    return Method(name, description, (ANSWER,), partial(_read, formula), is_probability, source)


METHODS = [
    _method("log_probability", "The geometric mean probability of the answer's tokens.", _geometric_mean_probability),
    _method("sequence_probability", "The product of the probabilities of the answer's tokens.", _sequence_probability),
    _method("min_token_probability", "The probability of the answer's least likely token.", _min_probability),
    _method(
        "token_entropy",
        "The mean entropy of the top tokens at each position of the answer, negated.",
        _negated_entropy,
        WITH_ALTERNATIVES,
    ),
    _method(
        "margin",
        "The probability of the answer's first token, minus that of the next best option.",
        _margin,
        WITH_ALTERNATIVES,
    ),
]
