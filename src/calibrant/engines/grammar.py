"""Constrained decoding for local engines: llguidance keeps an answer to a JSON Schema or a regex."""

import json
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import torch

from calibrant.engines.protocol import Request
from calibrant.engines.thinking import TAG, Thinking

# With free whitespace, a small model can spend its whole reply on blank lines.
JSON_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Matcher:
    """Tracks one reply, token by token, and tells which tokens its grammar allows next."""

    def __init__(self, tokenizer: Any, grammar: str) -> None:
        import llguidance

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


class Grammars:
    """Writes the grammar of each request to one model. A model that reasons is free until its reasoning ends."""

    def __init__(
        self, tokenizer: Any, thinking: Thinking | None, vocabulary_size: int, stop_tokens: list[int] | None = None
    ) -> None:
        self._hf_tokenizer = tokenizer
        self._thinking = thinking
        self._vocabulary_size = max(vocabulary_size, len(tokenizer))
        self._stop_tokens = stop_tokens

    def grammar(self, request: Request, endings: Iterable[int] = ()) -> str | None:
        """Return the grammar in llguidance's dialect of Lark, or None if the request has no schema or pattern.

        One of the tokens in `endings` may follow the answer.
        """
        if request.schema:
            answer = f"%json {json.dumps(json.loads(request.schema) | {'x-guidance': JSON_LAYOUT})}"
        elif request.pattern:
            answer = _regex(request.pattern)
        else:
            return None
        if alternatives := " | ".join(f"<[{token}]>" for token in endings):
            answer = f"value ({alternatives})?\nvalue: {answer}"
        if not (thinking := self._thinking) or request.continues:
            return f"start: answer\nanswer: {answer}"
        opening = "thought" if thinking.is_open else f"({self._spelled(thinking.start)} thought)?"
        if thinking.direct:
            opening = f"({self._spelled(thinking.start)} thought | {self._spelled(thinking.direct)})?"
        return f"start: {opening} answer\nanswer: {answer}\n{self._thought_rule(thinking)}"

    def matcher(self, request: Request) -> Matcher | None:
        grammar = self.grammar(request)
        return Matcher(self._tokenizer, grammar) if grammar else None

    def _thought_rule(self, thinking: Thinking) -> str:
        """Any text, up to the end marker. A marker that is itself text ends it where it first occurs."""
        if self._special_token(TAG.findall(thinking.end)[0]):
            return f"thought: /(?s:.*)/ {self._spelled(thinking.end + thinking.gap)}"
        text = _regex(f"(?s:.*){re.escape(thinking.end)}")
        return f"thought: text {self._spelled(thinking.gap)}\ntext[lazy]: {text}"

    def _spelled(self, marker: str) -> str:
        parts = filter(None, re.split(f"({TAG.pattern})", marker))
        return " ".join(self._special_token(part) or json.dumps(part) for part in parts)

    def _special_token(self, text: str) -> str | None:
        """Return how a grammar names the token, if it is one that no text can match."""
        token = self._hf_tokenizer.get_added_vocab().get(text)
        return f"<[{token}]>" if token is not None and self._tokenizer.is_special_token(token) else None

    @cached_property
    def _tokenizer(self) -> Any:
        import llguidance.hf

        return llguidance.hf.from_tokenizer(self._hf_tokenizer, self._vocabulary_size, self._stop_tokens)


def _regex(pattern: str) -> str:
    import llguidance

    return f"/{llguidance.regex_to_lark(pattern, '')}/"
