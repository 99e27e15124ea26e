"""The training loop, for PPO and for the exact objective."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from calibrant.doubt.job import Plan
from calibrant.doubt.objectives import Batch, adapt_kl_weight, exact_loss, format_loss, ppo_loss, roll_out
from calibrant.doubt.progress import Progress, Step
from calibrant.doubt.reward import rewards, stated
from calibrant.metrics.formulas import values

VALIDATIONS_PER_EPOCH = 2
WARM_UP = 0.05  # of the steps
LONGEST_GRADIENT = 1.0
VALUE_LEARNING_RATE = 0.05  # the head is small and starts from nothing, whatever suits the adapter


@dataclass(frozen=True)
class Rows:
    """By their places among the policy's prompts."""

    correct: Tensor
    reference: Tensor  # the base model's log-chances, computed once
    training: list[int]
    validation: list[int]
    steps_per_epoch: int  # the same in every process


def begin(policy: nn.Module, plan: Plan) -> Progress:
    weights = {name: weight for name, weight in policy.named_parameters() if weight.requires_grad}
    groups = [{"params": [weight], "is_value": "value_head" in name} for name, weight in weights.items()]
    return Progress(weights, torch.optim.Adam(groups), plan.kl)


def train(policy: nn.Module, rows: Rows, plan: Plan, progress: Progress, accelerator: Accelerator) -> Iterator[Step]:
    """Carries on from `progress`. A step's randomness comes from its number, so a resumed job goes the same way."""
    if not progress.steps:
        progress.record({"step": 0, **validate(policy, rows)})
    shared, total = accelerator.prepare_model(policy), plan.epochs * rows.steps_per_epoch
    deal = lru_cache(1)(lambda epoch: _deal(rows, np.random.default_rng([plan.seed, epoch])))
    for step in range(len(progress.steps), total + 1):
        epoch, turn = divmod(step - 1, rows.steps_per_epoch)
        chosen = deal(epoch)[turn :: rows.steps_per_epoch]
        batch = Batch(
            rows.correct[chosen],
            rewards(rows.correct[chosen], plan.reward_scale),
            rows.reference[chosen],
            progress.kl_weight,
        )
        pace = min(step / ceil(WARM_UP * total), 1 - (step - 1) / total)
        for group in progress.optimizer.param_groups:
            group["lr"] = pace * (VALUE_LEARNING_RATE if group["is_value"] else plan.learning_rate)

        rollout, seen = None, []
        for _ in range(plan.passes if plan.objective == "ppo" else 1):
            outputs = shared(chosen)
            if plan.objective == "ppo":
                # The first pass is also the old policy's.
                random = np.random.default_rng([plan.seed, step, accelerator.process_index]).integers(2**63)
                rollout = rollout or roll_out(outputs, batch, plan, torch.Generator().manual_seed(int(random)))
                loss, figures = ppo_loss(outputs, batch, rollout, plan)
            else:
                loss, figures = exact_loss(outputs, batch, plan)
                loss = loss + 0 * outputs.values.sum()  # with several processes, every weight needs a gradient
            accelerator.backward(loss + format_loss(outputs))
            adapter = (weight for name, weight in progress.weights.items() if "value_head" not in name)
            nn.utils.clip_grad_norm_(adapter, LONGEST_GRADIENT)
            progress.optimizer.step()
            progress.optimizer.zero_grad()
            seen.append(torch.stack(list(figures.values())).detach())

        means = accelerator.reduce(torch.stack(seen).mean(0), "mean").tolist()
        line: Step = {"step": step, "epoch": epoch + 1, **dict(zip(figures, means, strict=True))}
        progress.kl_weight = adapt_kl_weight(progress.kl_weight, line["kl"], plan.batch_size * plan.processes, plan)
        if step % ceil(rows.steps_per_epoch / VALIDATIONS_PER_EPOCH) == 0 or step == total:
            line |= validate(policy, rows)
        progress.record(line)
        yield line


def _deal(rows: Rows, random: np.random.Generator) -> list[int]:
    """Shuffled, with the wrong answers first. Batches dealt from it in turn have the same accuracy.

    Else chance differences in accuracy would swing all confidences together, and drown what tells answers apart.
    """
    return sorted(random.permutation(rows.training).tolist(), key=rows.correct.tolist().__getitem__)


@torch.no_grad()
def validate(policy: nn.Module, rows: Rows) -> dict[str, Any]:
    said = stated(policy(rows.validation).log_chances).cpu().numpy()
    figures = values(said, rows.correct[rows.validation].cpu().numpy())
    commonest = np.unique(said, return_counts=True)[1].max() / len(said)
    return {f"validation_{name}": figures.get(name) for name in ("brier", "ece", "auroc")} | {
        "commonest_share": float(commonest)
    }
