"""Levelling LoRA's inputs while it trains.

Where the number is stated, every prompt's state is nearly the same vector. Plain LoRA mostly learns along that
vector, which moves all confidences together. So its few strongest directions are scaled down to the strength of
the rest. That is a linear map, and is folded into the weights in the end: the adapter is an ordinary one.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from calibrant.doubt.policy import Policy

DIRECTIONS, MOST_ROWS = 32, 384
OTHER_TOKENS = 0.3  # their weight, beside the places where the number is stated
STRENGTH, WEAKEST = 0.5, 1 / 300


class Leveller(nn.Module):
    directions: Tensor
    excess: Tensor
    scale: Tensor

    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        _, strengths, directions = torch.linalg.svd(inputs, full_matrices=False)
        strengths = strengths[:DIRECTIONS].clamp(min=WEAKEST * strengths[0])
        self.register_buffer("directions", directions[:DIRECTIONS].contiguous().clone())
        self.register_buffer("excess", 1 - strengths[-1] / strengths)
        self.register_buffer("scale", STRENGTH / strengths[-1])

    def forward(self, weight: Tensor) -> Tensor:
        return self.scale * (weight - (weight @ self.directions.T * self.excess) @ self.directions)


@torch.no_grad()
def level_inputs(policy: Policy, rows: Sequence[int]) -> None:
    """No label is read."""
    seen: dict[nn.Module, list[Tensor]] = {
        each: [] for name, each in policy.named_modules() if name.endswith("lora_A.default")
    }
    rows, random = rows[:MOST_ROWS], torch.Generator().manual_seed(0)

    def note(module: nn.Module, inputs: tuple[Tensor]) -> None:
        (states,) = inputs[0].float()
        others = torch.randint(len(states), policy.stating_places.shape, generator=random).to(states.device)
        seen[module] += [states[policy.stating_places].cpu(), OTHER_TOKENS * states[others].cpu()]

    hooks = [module.register_forward_pre_hook(note) for module in seen]
    policy(rows)
    for hook in hooks:
        hook.remove()
    for module, states in seen.items():
        leveller = Leveller(torch.cat(states) / len(rows) ** 0.5)
        parametrize.register_parametrization(module, "weight", leveller.to(policy.value_head.weight.device))


def fold_levellers(policy: Policy) -> None:
    for module in list(filter(parametrize.is_parametrized, policy.modules())):
        parametrize.remove_parametrizations(module, "weight")
