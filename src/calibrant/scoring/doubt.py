"""The confidence that a model states once `calibrant train` has taught it to."""

from collections.abc import Mapping
from math import exp

import polars as pl

from calibrant.config import Task
from calibrant.engines.protocol import Ask, Reply, Request
from calibrant.scoring.method import COSTS, Method, Scored, scored
from calibrant.scoring.prompts import Row, answer_chat, render
from calibrant.tables import ANSWER_KEY, INTEGER

NUMBERS = [str(number) for number in range(11)]
ALTERNATIVES = 20
NEGLIGIBLE = 0.005

STATED, EXPECTED = METHODS = [
    Method("rewarding_doubt", "The confidence that the model states after `calibrant train`.", (), None, apart=True),
    Method("rewarding_doubt_expected", "The mean of its eleven possible confidences.", (), None, apart=True),
]


def doubt_request(row: Row, task: Task, said: str = "") -> Request:
    """The chat that gave the answer, with the model's turn left open. `said` is the start of its number.

    The number follows the answer at once, where the model's state says most about it. Behind a word such as
    "Confidence", training learns far more slowly.
    """
    (role, opening), *turns = answer_chat(row, task)
    messages = ((role, f"{render('doubt', row)}\n\n{opening}"), *turns, ("assistant", f"{row['answer']}\n{said}"))
    return Request(messages, max_tokens=1, logprobs=True, alternatives=True, continues=True)


def read_doubt(answers: pl.DataFrame, task: Task, ask: Ask) -> tuple[dict[str, pl.DataFrame], pl.DataFrame]:
    """Each method's result, and their cost. `answers` have their examples' columns, and `ask` has the adapter."""
    rows = answers.to_dicts()
    replies = list(ask([doubt_request(row, task) for row in rows], "Stating confidence"))
    chances, spent = list(map(_next_token, replies)), [[reply] for reply in replies]
    # A "1" may be the start of "10".
    unsure = [at for at, each in enumerate(chances) if each.get("1", 0) > NEGLIGIBLE and "10" not in each]
    for at, reply in zip(
        unsure, ask([doubt_request(rows[at], task, "1") for at in unsure], "Telling 1 from 10"), strict=True
    ):
        ten = chances[at]["1"] * _next_token(reply).get("0", 0)
        chances[at] |= {"1": chances[at]["1"] - ten, "10": ten}
        spent[at].append(reply)
    stated, expected = ([_confidences(*each)[side] for each in zip(chances, replies, strict=True)] for side in (0, 1))
    costs = [(len(calls), sum(call.prompt_tokens or 0 for call in calls), len(calls)) for calls in spent]
    cost = answers.select(ANSWER_KEY).hstack(pl.DataFrame(costs, dict.fromkeys(COSTS, INTEGER), orient="row"))
    return {STATED.name: scored(answers, stated), EXPECTED.name: scored(answers, expected)}, cost


def _next_token(reply: Reply) -> dict[str, float]:
    likeliest = (reply.alternatives or [[]])[0]
    return {each["token"]: exp(each["logprob"]) for each in reversed(likeliest) if each["token"] in NUMBERS}


def _confidences(chances: Mapping[str, float], reply: Reply) -> tuple[Scored, Scored]:
    if not chances:
        nothing = None, reply.reason if reply.text is None else "the model would state no number"
        return nothing, nothing
    mean = sum(int(number) * chance for number, chance in chances.items()) / sum(chances.values())
    return (int(max(chances, key=chances.__getitem__)) / 10, None), (mean / 10, None)
