"""Code shared by the transformers and vLLM engines: batching order, chat templates and length checks."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from calibrant.config import Model
from calibrant.engines.protocol import Batch, Request, group_by_prompt, too_long_reply
from calibrant.engines.token_text import REPLACEMENT_CHAR
from calibrant.errors import CalibrantError

DEFAULT_BATCH_SIZE = 32
DEFAULT_VLLM_BATCH_SIZE = 2048


class Prompt(NamedTuple):
    """A tokenized prompt, and the requests for its samples."""

    samples: list[Request]
    tokens: list[int]


def batch_size(model: Model) -> int:
    """Return how many requests the model's engine works on at once."""
    if model.batch_size:
        return model.batch_size
    return DEFAULT_VLLM_BATCH_SIZE if model.engine == "vllm" else DEFAULT_BATCH_SIZE


def in_batching_order(requests: Iterable[Request], model: Model) -> list[list[Request]]:
    """Group the requests by prompt, and sort the groups so that the engine batches them well.

    vLLM is fastest when prompts with a shared prefix are adjacent, and transformers when those of similar length are.
    """
    if model.engine == "vllm":
        return sorted(group_by_prompt(requests), key=lambda group: group[0].messages)
    return sorted(group_by_prompt(requests), key=lambda group: (group[0].max_tokens, group[0].estimated_prompt_tokens))


class ChatTokenizer:
    """Turns requests into token ids with the model's chat template, and token ids back into text."""

    def __init__(self, tokenizer: Any, model: Model, context_length: int) -> None:
        if not tokenizer.chat_template:
            raise CalibrantError(f"{model.model} has no chat template. Choose an instruction-tuned model.")
        self._tokenizer = tokenizer
        self._context_length = context_length
        self._decode_token = cache(lambda token: tokenizer.decode([token]))
        special_tokens = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._special_token = re.compile("|".join(map(re.escape, special_tokens)) or "(?!)")  # (?!) never matches

    def encode(self, requests: Iterable[Request]) -> tuple[list[Prompt], Batch]:
        """Return the prompts that fit in the context length, and a `too_long` reply for every other request."""
        prompts: list[Prompt] = []
        failures: Batch = []
        for samples in group_by_prompt(requests):
            tokens = self.tokens(samples[0])
            if len(tokens) + samples[0].max_tokens <= self._context_length:
                prompts.append(Prompt(samples, tokens))
            else:
                reply = too_long_reply(len(tokens), samples[0], self._context_length)
                reply = replace(reply, prompt_tokens=len(tokens))
                failures += [(request, reply) for request in samples]
        return prompts, failures

    def decode_each(self, tokens: Iterable[int]) -> list[str]:
        """Return the text of each token on its own."""
        return [self._decode_token(token) for token in tokens]

    def decode_sequence(self, tokens: list[int]) -> list[str]:
        """Return the text of each token in a reply, such that the texts join up to the reply.

        A character that spans several tokens is given to the last of them, as in `token_text.decode_tokens`.
        """
        texts = self.decode_each(tokens)
        for is_fragment, run in groupby(range(len(tokens)), key=lambda index: REPLACEMENT_CHAR in texts[index]):
            if not is_fragment:
                continue
            indices = list(run)
            assigned = ""  # the characters already given to earlier tokens of this run
            for index in indices:
                decoded = self._tokenizer.decode(tokens[indices[0] : index + 1]).rstrip(REPLACEMENT_CHAR)
                texts[index] = decoded[len(assigned) :]
                assigned = max(decoded, assigned, key=len)
        return texts

    def tokens(self, request: Request) -> list[int]:
        """Return the token ids of the request's prompt, with the chat template applied."""
        chat = [{"role": role, "content": self._escape_special_tokens(content)} for role, content in request.messages]
        # The start of the reply is appended afterwards, because a template might strip its trailing white space.
        reply_start = chat.pop()["content"] if request.continues else ""
        if request.hidden:
            text = self._tokenizer.apply_chat_template(chat, tokenize=False, continue_final_message=True)
        else:
            text = self._tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        return list(self._tokenizer.encode(text + reply_start, add_special_tokens=False, verbose=False))

    def _escape_special_tokens(self, content: str) -> str:
        """Break up control tokens such as <|im_end|>, so that a question cannot end its own turn."""
        return self._special_token.sub(lambda match: f"{match[0][0]}\N{ZERO WIDTH SPACE}{match[0][1:]}", content)
