"""The model calls that ask for the answer itself, and for further samples of it."""

import re
from dataclasses import replace
from functools import partial

from calibrant.answers.extraction import read_reply
from calibrant.answers.kind import Row
from calibrant.answers.kinds import KINDS
from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Reply, Request
from calibrant.scoring.method import Call, Method
from calibrant.scoring.prompts import answer_chat

# Not what re.escape escapes: that includes spaces, which not every engine's regex dialect allows.
REGEX_METACHARACTER = re.compile(r"[\\.^$*+?()\[\]{}|]")


def _plan_answer(row: Row, task: Task, _sampling: Sampling) -> list[Request]:
    """Return the request for the greedy answer, with log-probabilities for the methods that read tokens."""
    # The user's own prompt may ask for more than the label, so its reply is not held to the labels.
    pattern = _pattern_for_any_of(row["labels"]) if row["labels"] and not task.prompt else None
    example = {name: row[name] for name in ("question", "kind", "labels", "options")}
    request = Request(
        answer_chat(row, task),
        max_tokens=task.max_tokens or KINDS[row["kind"]].max_tokens,
        logprobs=True,
        alternatives=True,
        pattern=pattern,
        is_usable=partial(_gives_an_answer, example),
    )
    return [request]


def _gives_an_answer(example: Row, reply: Reply) -> bool:
    return bool(read_reply(example, reply.text, reply.status).answers)


def _plan_samples(row: Row, task: Task, sampling: Sampling) -> list[Request]:
    """Return the request for the answer once for each sample, at the sampling temperature."""
    (greedy,) = _plan_answer(row, task, sampling)
    sampled = replace(greedy, temperature=sampling.temperature, alternatives=False)
    return [replace(sampled, sample=number) for number in range(sampling.samples)]


def _pattern_for_any_of(words: list[str]) -> str:
    escaped = [REGEX_METACHARACTER.sub(r"\\\g<0>", word) for word in words]
    return "(" + "|".join(escaped) + ")"


ANSWER = Call("answer", _plan_answer, templates=("instruction", "question"))
SAMPLE = Call("sample", _plan_samples)


def makes_extra_calls(method: Method) -> bool:
    """Whether an untrained method needs more of a model than its answer."""
    return method.read is not None and any(call is not ANSWER for call in method.calls)
