"""P(True): the model is shown its answer as someone's proposal, and says whether it is right."""

from functools import partial

import polars as pl

from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Request
from calibrant.engines.reasoning import reasoning_length
from calibrant.engines.token_text import tokens_of
from calibrant.scoring.forms import CHANCE_PATTERN
from calibrant.scoring.method import Call, Method, MethodInputs, Scored, scored
from calibrant.scoring.prompts import Row, one_turn, render
from calibrant.scoring.stated import read_stated
from calibrant.scoring.tokens import chance_of, chances_by_opening, opening
from calibrant.tables import ANSWER_KEY

VERDICTS = ("true", "false")


def _plan(in_words: bool, row: Row, task: Task, _sampling: Sampling) -> list[Request]:
    chat = one_turn(row, task, render("p_true", row, answer=row["answer"], in_words=in_words))
    if in_words:
        return [Request(chat, max_tokens=32, pattern=CHANCE_PATTERN)]
    return [Request(chat, max_tokens=8, logprobs=True, alternatives=True, pattern="(True|False)")]


BY_TOKEN = Call("p_true", partial(_plan, False), ("p_true",), about_answer=True)
IN_WORDS = Call("p_true_in_words", partial(_plan, True), about_answer=True, instead_of=BY_TOKEN)


def _share_of_true(row: Row) -> Scored:
    if not row["tokens"]:
        return None, row["reason"]
    text = "".join(row["tokens"])
    if (thoughts := reasoning_length(text)) is None:
        return None, "the reasoning was cut off before the verdict"
    for at in tokens_of((thoughts, len(text)), text, row["tokens"]):
        start = opening(row["tokens"][at])
        if (
            start
            and row["logprobs"][at] is not None
            and any(opening("".join(row["tokens"][at:])).startswith(word) for word in VERDICTS)
        ):
            true, false = (chance_of(word, chances_by_opening(row, at)) for word in VERDICTS)
            # Where only one side is reported, the other has what is left.
            return (true / (true + false) if true and false else min(true, 1) or max(1 - false, 0)), None
    return None, "the reply says neither True nor False"


def _read(evidence: MethodInputs) -> pl.DataFrame:
    in_words = read_stated(IN_WORDS, evidence)
    rows = evidence.replies(BY_TOKEN).join(in_words, on=ANSWER_KEY, how="anti")
    replies = rows.select("tokens", "logprobs", "alternatives", "reason").iter_rows(named=True)
    return in_words.vstack(scored(rows, [*map(_share_of_true, replies)]))


METHODS = [
    Method(
        "p_true", "The probability of True against False, asked if the answer is right.", (BY_TOKEN, IN_WORDS), _read
    )
]
