"""Rewarding Doubt's scores: the confidence from 0 to 10 that a model states once `calibrant train` has taught it to."""

from collections.abc import Mapping
from math import exp

import polars as pl

from calibrant.answers.kind import Row
from calibrant.config import Model, Task
from calibrant.engines.protocol import Ask, Reply, Request
from calibrant.scoring.method import COST_COLUMNS, Method, ScoreOrReason, score_frame
from calibrant.scoring.prompts import answer_chat, render
from calibrant.tables import ANSWER_KEY, INTEGER

MAX_CONFIDENCE = 10
NUMBERS = [str(number) for number in range(MAX_CONFIDENCE + 1)]  # the confidences that the model can state
ALTERNATIVES = 20  # how many top tokens to ask for, so that all of `NUMBERS` can be among them
NEGLIGIBLE_PROBABILITY = 0.005  # a "1" that is no likelier than this is not worth a second call

STATED = Method(
    "rewarding_doubt",
    "The confidence that the model states after `calibrant train`.",
    calls=(),
    read=None,
    trained_separately=True,
)
EXPECTED = Method(
    "rewarding_doubt_expected",
    "The mean of the confidences from 0 to 10, each weighted by the trained model's probability of stating it.",
    calls=(),
    read=None,
    trained_separately=True,
    may_be_cross_fitted=True,
)
METHODS = [STATED, EXPECTED]


def reading_model(model: Model) -> Model:
    """Return the model with the settings under which its confidence is read."""
    return model.model_copy(update={"logprobs": True, "top_logprobs": ALTERNATIVES, "thinking_tokens": 0})


def doubt_request(row: Row, task: Task, said: str = "") -> Request:
    """Return the request for the next token of the model's confidence. `said` is the part of the number so far.

    The chat is the one that gave the answer, with the model's turn left open. The number follows the answer directly,
    where the model's hidden state says most about it. After a word such as "Confidence", training is far slower.
    """
    (role, first_message), *later_turns = answer_chat(row, task)
    first_turn = (role, f"{render('doubt', row)}\n\n{first_message}")
    open_turn = ("assistant", f"{row['answer']}\n{said}")
    messages = (first_turn, *later_turns, open_turn)
    return Request(messages, max_tokens=1, logprobs=True, alternatives=True, continues=True)


def read_doubt(answers: pl.DataFrame, task: Task, ask: Ask) -> tuple[dict[str, pl.DataFrame], pl.DataFrame]:
    """Ask for the confidence in each answer, and return the scores by method and the cost of each answer's calls.

    `answers` must be joined with their examples, and `ask` must call the model with the trained adapter.
    """
    rows = answers.to_dicts()
    first_replies = list(ask([doubt_request(row, task) for row in rows], "Stating confidence"))
    distributions = [_number_probabilities(reply) for reply in first_replies]
    replies_by_row = [[reply] for reply in first_replies]

    # Many vocabularies spell "10" as two tokens. A second call finds how much of the probability of "1" belongs to it.
    ambiguous = [index for index, distribution in enumerate(distributions) if _may_start_ten(distribution)]
    second_replies = ask([doubt_request(rows[index], task, "1") for index in ambiguous], "Telling 1 from 10")
    for index, reply in zip(ambiguous, second_replies, strict=True):
        distribution = distributions[index]
        distribution["10"] = distribution["1"] * _number_probabilities(reply).get("0", 0)
        distribution["1"] -= distribution["10"]
        replies_by_row[index].append(reply)

    scores = [_scores(distribution, reply) for distribution, reply in zip(distributions, first_replies, strict=True)]
    results = {
        STATED.name: score_frame(answers, [stated for stated, _ in scores]),
        EXPECTED.name: score_frame(answers, [expected for _, expected in scores]),
    }
    costs = pl.DataFrame(
        [_cost(replies) for replies in replies_by_row], dict.fromkeys(COST_COLUMNS, INTEGER), orient="row"
    )
    return results, answers.select(ANSWER_KEY).hstack(costs)


def _number_probabilities(reply: Reply) -> dict[str, float]:
    """Return the probability of each of `NUMBERS` that is among the top tokens at the reply's first position."""
    top_tokens = reply.alternatives[0] if reply.alternatives else []
    # In reverse, so that of two tokens with the same text the likelier one is kept.
    return {top["token"]: exp(top["logprob"]) for top in reversed(top_tokens) if top["token"] in NUMBERS}


def _may_start_ten(distribution: Mapping[str, float]) -> bool:
    return distribution.get("1", 0) > NEGLIGIBLE_PROBABILITY and "10" not in distribution


def _scores(distribution: Mapping[str, float], reply: Reply) -> tuple[ScoreOrReason, ScoreOrReason]:
    """Return the likeliest confidence and the expected confidence, both scaled to run from 0 to 1."""
    if not distribution:
        reason = reply.reason if reply.text is None else "the model would state no number"
        return (None, reason), (None, reason)
    likeliest = int(max(distribution, key=lambda number: distribution[number]))
    weighted_sum = sum(int(number) * probability for number, probability in distribution.items())
    expected = weighted_sum / sum(distribution.values())
    return (likeliest / MAX_CONFIDENCE, None), (expected / MAX_CONFIDENCE, None)


def _cost(replies: list[Reply]) -> tuple[int, int, int]:
    """Return the values of `COST_COLUMNS` for one answer's calls, each of which generates one token."""
    prompt_tokens = sum(reply.prompt_tokens or 0 for reply in replies)
    return len(replies), prompt_tokens, len(replies)
