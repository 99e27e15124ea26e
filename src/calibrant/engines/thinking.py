"""How a local model marks its reasoning, which its tokenizer and chat template show."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

TAG = re.compile(r"<[^<>]+>|\[[^\[\]]+\]")


@dataclass(frozen=True)
class Thinking:
    """The markers around a model's reasoning."""

    start: str
    end: str
    gap: str = ""  # what the model writes between the end and its answer
    direct: str = ""  # what it writes before an answer that has no reasoning
    is_open: bool = False  # the chat template writes `start` itself, so every reply begins as reasoning

    @property
    def skip(self) -> str:
        """What to add to a prompt so that the answer comes at once."""
        return self.end + self.gap if self.is_open else self.direct

    def answer_start(self, tokens: Sequence[str]) -> int | None:
        """Return the index of the answer's first token, or None if the reasoning never ends."""
        text = "".join(tokens)
        opening = text.lstrip()
        if self.is_open or opening.startswith(self.start) or (TAG.match(opening) and self.start.startswith(opening)):
            marker = self.end
        elif self.direct and opening.startswith(self.direct):
            marker = self.direct
        else:
            return 0
        if marker not in text:
            return None
        first_character = len(text) - len(text.partition(marker)[2].lstrip())
        return sum(end <= first_character for end in accumulate(map(len, tokens)))

    def reasoning_in(self, text: str) -> str:
        """Return the text that came before the answer, without its markers."""
        reasoning = text.strip().removeprefix(self.start).partition(self.end)[0]
        return reasoning.removeprefix(self.direct).strip()


KNOWN = (
    Thinking("<think>", "</think>", gap="\n\n"),  # DeepSeek-R1, Qwen3 and most others
    Thinking("[THINK]", "[/THINK]"),  # Mistral
    Thinking("<seed:think>", "</seed:think>"),
    Thinking("<|channel>thought", "<channel|>"),  # Gemma 4
    Thinking(  # gpt-oss
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
        direct="<|channel|>final<|message|>",
    ),
)


def find_thinking(tokenizer: Any, template_arguments: Mapping[str, Any]) -> Thinking | None:
    """Return the model's markers, or None if it has none or these arguments turn its reasoning off."""
    question = "What?"
    chat = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True, **template_arguments)
    reply_opening = prompt.rpartition(question)[2]
    added_tokens = {token.content for token in tokenizer.added_tokens_decoder.values()}
    for known in KNOWN:
        if set(TAG.findall(known.start + known.end)) <= added_tokens or known.end in str(tokenizer.chat_template):
            return None if known.end in reply_opening else replace(known, is_open=known.start in reply_opening)
    return None
