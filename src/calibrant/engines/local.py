"""Code shared by the transformers and vLLM engines: batching order, chat templates, length checks and replies."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from calibrant.engines.protocol import (
    OUT_OF_THINKING,
    REPLACEMENT_CHAR,
    Batch,
    Reply,
    Request,
    group_by_prompt,
    rank_alternatives,
    too_long_reply,
)
from calibrant.engines.thinking import find_thinking
from calibrant.errors import CalibrantError, first_line

if TYPE_CHECKING:  # the engines run on a host without pydantic
    from calibrant.config import Model

TopTokens = dict[int, float]  # the log-probabilities of the likeliest tokens at one position
DEFAULT_BATCH_SIZE = 32
# A batch of transformers holds at most `batch_size` times this many tokens, which bounds its KV cache.
TOKENS_PER_ROW = 512
VLLM_MEMORY_SHARE = 0.9  # of a GPU. The rest is for the encoder and the NLI model, which load in the same worker
DEFAULT_VLLM_BATCH_SIZE = 2048


class Prompt(NamedTuple):
    """A tokenized prompt, and the requests for its samples."""

    samples: list[Request]
    tokens: list[int]
    max_tokens: int  # of each reply


def batch_size(model: "Model") -> int:
    """Return how many requests the model's engine works on at once."""
    if model.batch_size:
        return model.batch_size
    return DEFAULT_VLLM_BATCH_SIZE if model.engine == "vllm" else DEFAULT_BATCH_SIZE


def in_batching_order(requests: Iterable[Request], model: "Model") -> list[list[Request]]:
    """Group the requests by prompt, and sort the groups so that the engine batches them well.

    vLLM is fastest when prompts with a shared prefix are adjacent, and transformers when those of similar length are.
    """
    if model.engine == "vllm":
        return sorted(group_by_prompt(requests), key=lambda group: group[0].messages)
    return sorted(group_by_prompt(requests), key=lambda group: (group[0].max_tokens, group[0].estimated_prompt_tokens))


def stop_tokens(tokenizer: Any, configured: int | list[int] | None) -> set[int]:
    """Return the tokens that end a reply: the tokenizer's EOS, and the `eos_token_id` of the generation config."""
    listed = configured if isinstance(configured, list) else [configured]
    return {token for token in (tokenizer.eos_token_id, *listed) if token is not None}


class ChatTokenizer:
    """Turns requests into token ids with the model's chat template, and token ids back into text."""

    def __init__(self, tokenizer: Any, model: "Model", context_length: int) -> None:
        if not tokenizer.chat_template:
            raise CalibrantError(f"{model.model} has no chat template. Choose an instruction-tuned model.")
        self._tokenizer = tokenizer
        self._context_length = context_length
        self._template_arguments = model.template_arguments
        try:
            self.thinking = find_thinking(tokenizer, model.template_arguments)
        except Exception as error:  # a template is a program, and may fail in any way
            raise CalibrantError(f"The chat template of {model.model} fails: {first_line(error)}") from error
        self._decode_token = cache(lambda token: tokenizer.decode([token]))
        special_tokens = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._special_token = re.compile("|".join(map(re.escape, special_tokens)) or "(?!)")  # (?!) never matches

    def encode(self, requests: Iterable[Request]) -> tuple[list[Prompt], Batch]:
        """Return the prompts that fit in the context length, and a `too_long` reply for every other request."""
        prompts: list[Prompt] = []
        failures: Batch = []
        for samples in group_by_prompt(requests):
            tokens = self.tokens(samples[0])
            room, wanted = self._context_length - len(tokens), samples[0].max_tokens
            # An allowance for reasoning is seldom used up, so it may be cut to the room that there is.
            if room >= (min(wanted, self._context_length // 2) if self.thinking else wanted):
                prompts.append(Prompt(samples, tokens, min(wanted, room)))
            else:
                reply = too_long_reply(len(tokens), samples[0], self._context_length)
                reply = replace(reply, prompt_tokens=len(tokens))
                failures += [(request, reply) for request in samples]
        return prompts, failures

    def reply(
        self,
        request: Request,
        prompt: Prompt,
        tokens: list[int],
        logprobs: list[float],
        top_tokens: Sequence[TopTokens],
        is_truncated: bool,
    ) -> Reply:
        """Return the reply that the tokens make. Its text, tokens and log-probabilities start after any reasoning."""
        texts, start, reasoning = self._decode_sequence(tokens), 0, None
        reason = f"cut off at the limit of {prompt.max_tokens} tokens"
        if self.thinking and not request.continues and (found := self.thinking.answer_start(texts)) != 0:
            start, reason = len(tokens) if found is None else found, OUT_OF_THINKING
            reasoning = self.thinking.reasoning_in(self._tokenizer.decode(tokens[:start])) or None
        alternatives = [
            rank_alternatives(zip(self._decode_each(top), top.values(), strict=True)) for top in top_tokens[start:]
        ]
        return Reply(
            text=self._tokenizer.decode(tokens[start:], skip_special_tokens=True),
            tokens=texts[start:] if request.logprobs else None,
            logprobs=logprobs[start:] if request.logprobs else None,
            alternatives=alternatives or None,
            reasoning=reasoning,
            prompt_tokens=len(prompt.tokens),
            completion_tokens=len(tokens),
            status="truncated" if is_truncated else "ok",
            reason=reason if is_truncated else None,
        )

    def _decode_each(self, tokens: Iterable[int]) -> list[str]:
        """Return the text of each token on its own."""
        return [self._decode_token(token) for token in tokens]

    def _decode_sequence(self, tokens: list[int]) -> list[str]:
        """Return the text of each token in a reply, such that the texts join up to the reply.

        A character that spans several tokens is given to the last of them, as in `token_text.decode_tokens`.
        """
        texts = self._decode_each(tokens)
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
        reply_start = (self.thinking.skip if self.thinking else "") + chat.pop()["content"] if request.continues else ""
        ending = "continue_final_message" if request.hidden else "add_generation_prompt"
        text = self._tokenizer.apply_chat_template(chat, tokenize=False, **{ending: True}, **self._template_arguments)
        return list(self._tokenizer.encode(text + reply_start, add_special_tokens=False, verbose=False))

    def _escape_special_tokens(self, content: str) -> str:
        """Break up control tokens such as <|im_end|>, so that a question cannot end its own turn."""
        return self._special_token.sub(lambda match: f"{match[0][0]}\N{ZERO WIDTH SPACE}{match[0][1:]}", content)
