"""Extra output tokens for a model that runs out of tokens while it is still reasoning.

The allowance is added to a request's own `max_tokens` and to the model's `thinking_tokens`.
"""

from calibrant.config import Model
from calibrant.engines.protocol import OUT_OF_THINKING, Cache, Reply
from calibrant.engines.reasoning import reasoning_length, thinks_aloud

FIRST_ALLOWANCE = 1024  # tokens
GROWTH_FACTOR = 4


def ran_out_while_reasoning(reply: Reply) -> bool:
    """Return whether the reply hit its token limit because the model spent the tokens on reasoning."""
    if reply.status != "truncated":
        return False
    if not reply.text or reply.reasoning or reply.reason == OUT_OF_THINKING:
        return True
    return reasoning_length(reply.text) != 0 or thinks_aloud(reply.text)


class Allowance:
    """The growing numbers of extra tokens to try for one model: 0, 1024, 4096 and so on, up to its maximum.

    The cache remembers which allowance the model turned out to need, so that later runs start from there.
    """

    def __init__(self, model: Model, cache: Cache, space: str) -> None:
        self._cache = cache
        self._space = space
        max_allowance = _max_allowance(model)
        self._is_local = model.engine != "openai"
        self._steps = [0]
        while self._steps[-1] < max_allowance:
            next_step = max(FIRST_ALLOWANCE, GROWTH_FACTOR * self._steps[-1])
            self._steps.append(min(next_step, max_allowance))

    def steps(self) -> list[int]:
        """Return the allowances to try in order, starting at the largest that the model is known to need."""
        remembered = self._cache.get(self._space, map(_cache_key, self._steps[1:]))
        first = max((step for step in self._steps if _cache_key(step) in remembered), default=0)
        return self._steps[self._steps.index(first) :]

    def can_help(self, reply: Reply) -> bool:
        """Return whether the reply ran out of tokens while reasoning and a larger allowance is left to try."""
        if not ran_out_while_reasoning(reply):
            return False
        # A local engine sees every marker, so nothing need be guessed from a blank or from the way that a reply starts.
        if self._is_local and reply.reason != OUT_OF_THINKING and reasoning_length(reply.text or "") == 0:
            return False
        return (reply.extra_tokens or 0) < self._steps[-1]

    def remember(self, step: int) -> None:
        """Record in the cache that the model needs this allowance."""
        self._cache.put(self._space, {_cache_key(step): b""})


def _max_allowance(model: Model) -> int:
    """Return the largest allowance that the model's settings permit."""
    # An allowance would have no effect where the user's options fix the limit.
    has_fixed_limit = "max_tokens" in model.options or "max_completion_tokens" in model.options
    if has_fixed_limit:
        return 0
    max_thinking_tokens = model.max_thinking_tokens
    if model.max_model_len:
        max_thinking_tokens = min(max_thinking_tokens, model.max_model_len // 2)  # leaves room for the prompt
    return max_thinking_tokens - model.thinking_tokens


def _cache_key(step: int) -> str:
    return f"allowance/{step}"
