"""Lay several prompts out for one pass: packed into one sequence where the network allows it, and otherwise padded."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


class Layout(NamedTuple):
    arguments: dict[str, Tensor]  # for the network
    starts: list[int]  # of each prompt's own tokens, in the flattened batch


def packed(prefix: list[int], suffixes: Sequence[list[int]], dtype: torch.dtype, device: torch.device) -> Layout:
    """The prefix that all prompts share, and then each one's own suffix. An attention mask keeps them apart."""
    segments = [prefix, *suffixes]
    # Each suffix is numbered as if it came straight after the prefix.
    positions = list(range(len(prefix)))
    for suffix in suffixes:
        positions += range(len(prefix), len(prefix) + len(suffix))
    # Each token attends to the prefix, which is segment 0, and to the earlier tokens of its own segment.
    segment_ids = torch.tensor([index for index, segment in enumerate(segments) for _ in segment], device=device)
    is_seen = ((segment_ids[:, None] == segment_ids) | (segment_ids == 0)).tril()
    # Plain attention adds its mask to the scores, so this cannot be a mask of booleans.
    mask = torch.zeros_like(is_seen, dtype=dtype).masked_fill(~is_seen, torch.finfo(dtype).min)
    arguments = {
        "input_ids": torch.tensor([[token for segment in segments for token in segment]], device=device),
        "attention_mask": mask[None, None],
        "position_ids": torch.tensor([positions], device=device),
    }
    return Layout(arguments, list(accumulate(map(len, segments)))[:-1])


def padded(prompts: Sequence[list[int]], device: torch.device) -> Layout:
    """A row for each prompt. The padding comes after it, where no causal layer of any kind can see it."""
    tokens = pad_sequence([torch.tensor(prompt) for prompt in prompts], batch_first=True).to(device)
    return Layout({"input_ids": tokens}, list(range(0, tokens.numel(), tokens.shape[1])))


def can_pack(config: Any, longest_prompt: int) -> bool:
    """Whether every layer obeys a pack's mask. A recurrent one ignores it, and it would override a sliding window."""
    return all(
        type(layer).__name__ in ("DynamicLayer", "DummyLayer")  # the second has no keys of its own
        or (
            type(layer) is transformers.cache_utils.DynamicSlidingWindowLayer and layer.sliding_window >= longest_prompt
        )
        for layer in transformers.DynamicCache(config=config).layers
    )
