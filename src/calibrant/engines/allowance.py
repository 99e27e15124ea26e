"""The tokens that a server's model gets for reasoning, beyond a request's own limit and its `thinking_tokens`."""

from calibrant.config import Model
from calibrant.engines.protocol import OUT_OF_THINKING, Cache, Reply
from calibrant.engines.reasoning import reasoning_length, thinks_aloud

FIRST_STEP, GROWTH = 1024, 4


def ran_out_while_reasoning(reply: Reply) -> bool:
    if reply.status != "truncated":
        return False
    text = reply.text or ""
    is_reasoning = not text or reasoning_length(text) != 0 or thinks_aloud(text) or reply.reason == OUT_OF_THINKING
    return is_reasoning or bool(reply.reasoning)


class Allowance:
    """The steps by which it rises, and the one that this model has been found to need, which the cache remembers."""

    def __init__(self, model: Model, cache: Cache, space: str) -> None:
        self._cache, self._space = cache, space
        most = min(model.max_thinking_tokens, (model.max_model_len or 2**40) // 2) - model.thinking_tokens
        # It would have no effect where the user's options fix the limit.
        if model.engine != "openai" or model.options.keys() & {"max_tokens", "max_completion_tokens"}:
            most = 0
        self._steps = [0]
        while self._steps[-1] < most:
            self._steps.append(min(max(FIRST_STEP, GROWTH * self._steps[-1]), most))

    def steps(self) -> list[int]:
        """Those to try, from the one that is known to be needed."""
        known = self._cache.get(self._space, map(_key, self._steps[1:]))
        first = max((step for step in self._steps if _key(step) in known), default=0)
        return self._steps[self._steps.index(first) :]

    def can_help(self, reply: Reply) -> bool:
        return ran_out_while_reasoning(reply) and (reply.extra_tokens or 0) < self._steps[-1]

    def remember(self, step: int) -> None:
        self._cache.put(self._space, {_key(step): b""})


def _key(step: int) -> str:
    return f"allowance/{step}"
