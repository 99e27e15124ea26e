"""What the two local engines share: turning a chat into tokens that are known to fit."""

import re
from collections.abc import Sequence
from typing import Any

from calibrant.engines.protocol import Batch, Reply, Request, by_prompt
from calibrant.errors import CalibrantError
from calibrant.settings import Model


def batch_size(model: Model) -> int:
    return model.batch_size or (512 if model.engine == "vllm" else 32)


class ChatTokenizer:
    def __init__(self, tokenizer: Any, model: Model, context_length: int) -> None:
        if not tokenizer.chat_template:
            raise CalibrantError(f"{model.model} has no chat template. Choose an instruction-tuned model.")
        self._tokenizer = tokenizer
        self._context_length = context_length
        special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")

    def encode(self, requests: Sequence[Request]) -> tuple[list[tuple[Request, list[int]]], Batch]:
        """The requests that fit, with their tokens; and a failed reply for each that does not."""
        fitting: list[tuple[Request, list[int]]] = []
        too_long: Batch = []
        for group in by_prompt(requests):
            tokens = self.tokens(group[0])
            if len(tokens) + group[0].max_tokens <= self._context_length:
                fitting += [(request, tokens) for request in group]
                continue
            reason = (
                f"{len(tokens)} prompt tokens and {group[0].max_tokens} for the reply "
                f"exceed the model's {self._context_length}"
            )
            reply = Reply(prompt_tokens=len(tokens), status="too_long", reason=reason)
            too_long += [(request, reply) for request in group]
        return fitting, too_long

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        return [self._tokenizer.decode([token]) for token in tokens]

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
