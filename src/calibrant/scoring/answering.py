"""The call for the answer itself, and for further samples of it."""

import re
from dataclasses import replace
from functools import partial

from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Reply, Request
from calibrant.judging.extraction import read_reply
from calibrant.scoring.method import Call
from calibrant.scoring.prompts import Row, answer_chat

ANSWER_TOKENS, ANSWER_SET_TOKENS = 64, 256


def _plan_answer(row: Row, task: Task, _sampling: Sampling) -> list[Request]:
    limit = task.max_tokens or (ANSWER_SET_TOKENS if row["kind"] == "answer_set" else ANSWER_TOKENS)
    # The user's own prompt may ask for more than the label.
    pattern = one_of(row["labels"]) if row["labels"] and not task.prompt else None
    is_usable = partial(_gives_an_answer, {name: row[name] for name in ("kind", "labels", "options")})
    return [
        Request(answer_chat(row, task), limit, logprobs=True, alternatives=True, pattern=pattern, is_usable=is_usable)
    ]


def _gives_an_answer(row: Row, reply: Reply) -> bool:
    return bool(read_reply(row, reply.text, reply.status).answers)


def _plan_samples(row: Row, task: Task, sampling: Sampling) -> list[Request]:
    (request,) = _plan_answer(row, task, sampling)
    request = replace(request, temperature=sampling.temperature, alternatives=False)
    return [replace(request, sample=n) for n in range(sampling.samples)]


def one_of(words: list[str]) -> str:
    # re.escape also escapes spaces, which not every engine's dialect allows.
    return "(" + "|".join(re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", word) for word in words) + ")"


ANSWER = Call("answer", _plan_answer, ("instruction", "question"))
SAMPLE = Call("sample", _plan_samples)
