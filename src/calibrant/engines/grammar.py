"""Constrained decoding for the transformers engine: llguidance keeps a reply to a JSON Schema or a regex."""

from functools import cached_property
from typing import Any

import llguidance
import llguidance.hf
import torch

from calibrant.engines.protocol import Request


class Matcher:
    """Tracks one reply, token by token, and tells which tokens its grammar allows next."""

    def __init__(self, tokenizer: llguidance.LLTokenizer, grammar: str) -> None:
        self._matcher = llguidance.LLMatcher(tokenizer, grammar)
        if self._matcher.is_error():
            raise ValueError(self._matcher.get_error())

    def mask_logits(self, logits: torch.Tensor) -> torch.Tensor:
        """Return the logits with minus infinity for each token that the grammar does not allow next."""
        bias = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
        is_forbidden = bias[: len(logits)].to(logits.device) == 0
        return logits.masked_fill(is_forbidden, -torch.inf)

    def consume(self, token: int) -> bool:
        """Advance past the token, and return whether it completes the reply."""
        self._matcher.consume_token(token)
        return self._matcher.is_stopped()


class MatcherFactory:
    """Builds the `Matcher` for each request to one model."""

    def __init__(self, tokenizer: Any, vocabulary_size: int, stop_tokens: list[int]) -> None:
        self._hf_tokenizer = tokenizer
        self._vocabulary_size = vocabulary_size
        self._stop_tokens = stop_tokens

    @cached_property
    def _tokenizer(self) -> llguidance.LLTokenizer:
        return llguidance.hf.from_tokenizer(self._hf_tokenizer, self._vocabulary_size, self._stop_tokens)

    def matcher(self, request: Request) -> Matcher | None:
        """Return a new matcher for the request's schema or pattern, or None if it has neither."""
        if request.schema:
            # With free whitespace, a small model can spend its whole reply on blank lines.
            grammar = llguidance.LLMatcher.grammar_from_json_schema(
                request.schema, {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
            )
        elif request.pattern:
            grammar = llguidance.LLMatcher.grammar_from_regex(request.pattern)
        else:
            return None
        return Matcher(self._tokenizer, grammar)
