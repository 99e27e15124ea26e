"""Precondition LoRA during training, by partly whitening its inputs. The settings call this levelling.

At the position where the confidence is stated, every prompt has nearly the same hidden state. Plain LoRA mostly learns
along that one direction, which moves all confidences together. So the inputs' top singular directions are scaled down
to the strength of the rest. That is a linear map, so it is merged into the weights at the end, and the saved adapter
is an ordinary one.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from calibrant.doubt.policy import Policy

N_DIRECTIONS = 32
MAX_ROWS = 384  # from which the directions are estimated
OTHER_TOKEN_WEIGHT = 0.3  # of randomly chosen positions, against 1 for those where the confidence is stated
TARGET_SINGULAR_VALUE = 0.5  # what each of the top directions is scaled to
MIN_SINGULAR_RATIO = 1 / 300  # of the largest singular value. It bounds the scaling if the inputs have low rank


class Preconditioner(nn.Module):
    """A parametrization of a `lora_A` weight that has the same effect as whitening its inputs' top directions."""

    directions: Tensor  # shape (N_DIRECTIONS, n_inputs)
    shrinkage: Tensor  # the share to remove along each direction, to leave it as strong as the last of them
    scale: Tensor

    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        _, singular_values, directions = torch.linalg.svd(inputs, full_matrices=False)
        singular_values = singular_values[:N_DIRECTIONS].clamp(min=MIN_SINGULAR_RATIO * singular_values[0])
        self.register_buffer("directions", directions[:N_DIRECTIONS].contiguous().clone())
        self.register_buffer("shrinkage", 1 - singular_values[-1] / singular_values)
        self.register_buffer("scale", TARGET_SINGULAR_VALUE / singular_values[-1])

    def forward(self, weight: Tensor) -> Tensor:
        excess = (weight @ self.directions.T * self.shrinkage) @ self.directions
        return self.scale * (weight - excess)


@torch.no_grad()
def level_inputs(policy: Policy, rows: Sequence[int]) -> None:
    """Record the inputs of each `lora_A` layer on some rows, and attach a `Preconditioner` to it. No label is read."""
    recorded: dict[nn.Module, list[Tensor]] = {
        module: [] for name, module in policy.named_modules() if name.endswith("lora_A.default")
    }
    rows = rows[:MAX_ROWS]
    rng = torch.Generator().manual_seed(0)

    def record_inputs(module: nn.Module, inputs: tuple[Tensor]) -> None:
        states = inputs[0].flatten(0, -2).float()
        action_positions = policy.action_positions
        other_positions = torch.randint(len(states), action_positions.shape, generator=rng).to(states.device)
        recorded[module] += [states[action_positions].cpu(), OTHER_TOKEN_WEIGHT * states[other_positions].cpu()]

    hooks = [module.register_forward_pre_hook(record_inputs) for module in recorded]
    policy(rows)
    for hook in hooks:
        hook.remove()
    for module, states in recorded.items():
        # Dividing by the square root makes the singular values independent of the number of rows.
        preconditioner = Preconditioner(torch.cat(states) / len(rows) ** 0.5)
        parametrize.register_parametrization(module, "weight", preconditioner.to(policy.value_head.weight.device))


def merge_preconditioners(policy: Policy) -> None:
    """Merge each preconditioner into its weight, which leaves an ordinary LoRA adapter."""
    preconditioned = [module for module in policy.modules() if parametrize.is_parametrized(module)]
    for module in preconditioned:
        parametrize.remove_parametrizations(module, "weight")
