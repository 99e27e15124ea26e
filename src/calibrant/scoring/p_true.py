"""P(True): the model is shown its answer as a proposal, and the score is its probability of replying "True".

Where a reply comes without log-probabilities, a second call asks the model to write the probability out.
"""

from functools import partial

import polars as pl

from calibrant.answers.kind import Row
from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Request
from calibrant.engines.reasoning import reasoning_length
from calibrant.engines.token_text import token_indices_of_span
from calibrant.scoring.forms import PROBABILITY_PATTERN
from calibrant.scoring.method import Call, Method, MethodInputs, ScoreOrReason, score_frame
from calibrant.scoring.prompts import render, single_turn_chat
from calibrant.scoring.stated import read_stated
from calibrant.scoring.tokens import normalise_token, token_probabilities, word_probability
from calibrant.tables import ANSWER_KEY

VERDICTS = ("true", "false")


def _plan(in_words: bool, row: Row, task: Task, _sampling: Sampling) -> list[Request]:
    chat = single_turn_chat(row, task, render("p_true", row, answer=row["answer"], in_words=in_words))
    if in_words:
        return [Request(chat, max_tokens=32, pattern=PROBABILITY_PATTERN)]
    return [Request(chat, max_tokens=8, logprobs=True, alternatives=True, pattern="(True|False)")]


BY_TOKEN = Call("p_true", partial(_plan, False), templates=("p_true",), about_answer=True)
IN_WORDS = Call("p_true_in_words", partial(_plan, True), about_answer=True, fallback_for=BY_TOKEN)


def _probability_of_true(reply: Row) -> ScoreOrReason:
    """Return the probability of "True" against "False", at the first token of the reply's verdict."""
    tokens = reply["tokens"]
    if not tokens:
        return None, reply["reason"]
    text = "".join(tokens)
    reasoning_end = reasoning_length(text)
    if reasoning_end is None:
        return None, "the reasoning was cut off before the verdict"
    for position in token_indices_of_span((reasoning_end, len(text)), text, tokens):
        if reply["logprobs"][position] is not None and _starts_a_verdict(tokens, position):
            return _true_against_false(token_probabilities(reply, position)), None
    return None, "the reply says neither True nor False"


def _starts_a_verdict(tokens: list[str], position: int) -> bool:
    if not normalise_token(tokens[position]):  # it is only white space or markup
        return False
    return normalise_token("".join(tokens[position:])).startswith(VERDICTS)


def _true_against_false(probabilities: dict[str, float]) -> float:
    """Return P(True) / (P(True) + P(False)). If only one of the two was reported, the other gets the remainder."""
    p_true = word_probability("true", probabilities)
    p_false = word_probability("false", probabilities)
    if p_true and p_false:
        return p_true / (p_true + p_false)
    if p_true:
        return min(p_true, 1)
    return max(1 - p_false, 0)


def _read(inputs: MethodInputs) -> pl.DataFrame:
    """Score each answer from the reply in words if that call was made, and otherwise from the verdict's token."""
    scored_in_words = read_stated(IN_WORDS, inputs)
    rows = inputs.replies(BY_TOKEN).join(scored_in_words, on=ANSWER_KEY, how="anti")
    replies = rows.select("tokens", "logprobs", "alternatives", "reason").iter_rows(named=True)
    scored_by_token = score_frame(rows, [_probability_of_true(reply) for reply in replies])
    return scored_in_words.vstack(scored_by_token)


METHODS = [
    Method(
        "p_true",
        "The probability that the model replies True and not False, when asked if the answer is right.",
        calls=(BY_TOKEN, IN_WORDS),
        read=_read,
    )
]
