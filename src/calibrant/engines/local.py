"""What the two local engines share: turning a chat into tokens that are known to fit."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

from calibrant.config import Model
from calibrant.engines.protocol import Batch, Request, by_prompt, too_long
from calibrant.engines.token_text import LOST
from calibrant.errors import CalibrantError

Prompt = tuple[list[Request], list[int]]  # its samples, and its tokens


def batch_size(model: Model) -> int:
    return model.batch_size or (2048 if model.engine == "vllm" else 32)


def in_batching_order(requests: Iterable[Request], model: Model) -> list[list[Request]]:
    """Each prompt's samples. vLLM wants shared prefixes side by side, and transformers prompts of like length."""
    if model.engine == "vllm":
        return sorted(by_prompt(requests), key=lambda group: group[0].messages)
    return sorted(by_prompt(requests), key=lambda group: (group[0].max_tokens, group[0].rough_tokens))


class ChatTokenizer:
    def __init__(self, tokenizer: Any, model: Model, context_length: int) -> None:
        if not tokenizer.chat_template:
            raise CalibrantError(f"{model.model} has no chat template. Choose an instruction-tuned model.")
        self._tokenizer = tokenizer
        self._context_length = context_length
        self._piece = cache(lambda token: tokenizer.decode([token]))
        special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")

    def encode(self, requests: Iterable[Request]) -> tuple[list[Prompt], Batch]:
        """The prompts that fit, and a failed reply for each other request."""
        fitting: list[Prompt] = []
        refused: Batch = []
        for group in by_prompt(requests):
            tokens = self.tokens(group[0])
            if len(tokens) + group[0].max_tokens <= self._context_length:
                fitting.append((group, tokens))
            else:
                reply = replace(too_long(len(tokens), group[0], self._context_length), prompt_tokens=len(tokens))
                refused += [(request, reply) for request in group]
        return fitting, refused

    def pieces(self, tokens: Iterable[int]) -> list[str]:
        return [*map(self._piece, tokens)]

    def spelling(self, tokens: list[int]) -> list[str]:
        """As `pieces`, for a reply. A character that takes several tokens stands at the last, as in `respell`."""
        pieces = self.pieces(tokens)
        for is_partial, run in groupby(range(len(tokens)), key=lambda at: LOST in pieces[at]):
            if is_partial:
                places, spelled = list(run), ""
                for at in places:
                    whole = self._tokenizer.decode(tokens[places[0] : at + 1]).rstrip(LOST)
                    pieces[at], spelled = whole[len(spelled) :], max(whole, spelled, key=len)
        return pieces

    def tokens(self, request: Request) -> list[int]:
        chat = [{"role": role, "content": self._as_text(content)} for role, content in request.messages]
        # Left to a template, an open turn might lose the white space at its end.
        begun = chat.pop()["content"] if request.continues else ""
        ending = "continue_final_message" if request.hidden else "add_generation_prompt"
        text = self._tokenizer.apply_chat_template(chat, tokenize=False, **{ending: True}) + begun
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _as_text(self, content: str) -> str:
        """Break up control tokens such as <|im_end|>, so that a question cannot end its own turn."""
        return self._special.sub(lambda token: f"{token[0][0]}\N{ZERO WIDTH SPACE}{token[0][1:]}", content)
