"""The state of a training run, and its checkpoint. That is one safetensors file, so nothing is pickled."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from calibrant._internal.files import atomic_write

Step = dict[str, Any]  # a row of `ppo_steps`


@dataclass
class Progress:
    """Everything needed to resume training, and the best weights so far."""

    weights: dict[str, nn.Parameter]  # the trainable ones
    optimizer: torch.optim.Optimizer
    kl_weight: float
    steps: list[Step] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best(self) -> Step:
        """The latest validated step whose Brier score is within chance of the lowest.

        On few rows, the lowest itself is often a lucky step, from when the learning rate was still high.
        """
        validated = [step for step in self.steps if "validation_brier" in step]
        lowest = min(step["validation_brier"] for step in validated)
        return [step for step in validated if step["validation_brier"] <= lowest + step.get("brier_noise", 0)][-1]

    def record(self, step: Step) -> None:
        """Log a step, and keep a copy of the weights if it is the best so far."""
        self.steps.append(step)
        if "validation_brier" in step and self.best is step:
            self.best_weights = {name: weight.detach().clone() for name, weight in self.weights.items()}

    @torch.no_grad()
    def take_best(self) -> None:
        """Load the best step's weights into the policy."""
        for name, weight in self.weights.items():
            weight.copy_(self.best_weights[name])

    def save(self, path: Path) -> None:
        """Write the checkpoint. Its tensors are named `now/<weight>`, `best/<weight>` and `<Adam's state>/<weight>`."""
        tensors: dict[str, Tensor] = {}
        for name, weight in self.weights.items():
            parts = {"now": weight, "best": self.best_weights[name], **self.optimizer.state.get(weight, {})}
            tensors |= {f"{part}/{name}": tensor.detach().cpu() for part, tensor in parts.items()}
        with atomic_write(path) as draft:
            draft.write_bytes(save(tensors, {"state": json.dumps([self.kl_weight, self.steps])}))

    @torch.no_grad()
    def restore(self, path: Path) -> None:
        """Load a checkpoint that `save` wrote."""
        with safe_open(path, "pt") as file:
            self.kl_weight, self.steps = json.loads(file.metadata()["state"])
            saved: dict[str, dict[str, Tensor]] = {name: {} for name in self.weights}
            for key in file.keys():  # noqa: SIM118  # it is not a dict
                part, name = key.split("/")
                saved[name][part] = file.get_tensor(key)
        for name, weight in self.weights.items():
            weight.copy_(saved[name].pop("now"))
            self.best_weights[name] = saved[name].pop("best")
        # What remains is Adam's state, which it keys by each weight's index.
        optimizer_state = {index: parts for index, parts in enumerate(saved.values()) if parts}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": optimizer_state})
