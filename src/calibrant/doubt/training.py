"""The training loop, for PPO and for the exact objective."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from calibrant.doubt.job import Plan
from calibrant.doubt.objectives import Batch, Metrics, adapt_kl_weight, exact_loss, format_loss, ppo_loss, roll_out
from calibrant.doubt.progress import Progress, Step
from calibrant.doubt.reward import rewards, stated
from calibrant.metrics.formulas import values

VALIDATIONS_PER_EPOCH = 2
BRIER_DEVIATION = 0.2  # roughly that of the difference between two checkpoints' squared errors on one row
WARM_UP_SHARE = 0.05  # of all steps
MAX_GRAD_NORM = 1.0
VALUE_LEARNING_RATE = 0.05  # the value head is small and starts at zero, so it needs a higher rate than the adapter


@dataclass(frozen=True)
class Rows:
    """The labels and the split of the policy's prompts. A row is an index into those prompts."""

    correct: Tensor
    reference: Tensor  # the base model's log-probabilities, computed once
    training: list[int]
    validation: list[int]
    steps_per_epoch: int  # the same in every process


def begin(policy: nn.Module, plan: Plan) -> Progress:
    """Return the state of a new training run, with an Adam optimizer over the policy's trainable weights."""
    weights = {name: weight for name, weight in policy.named_parameters() if weight.requires_grad}
    groups = [
        {
            "params": [weight for name, weight in weights.items() if ("value_head" in name) == is_value],
            "is_value": is_value,
        }
        for is_value in (False, True)
    ]
    return Progress(weights, torch.optim.Adam(groups), plan.kl)


def train(policy: nn.Module, rows: Rows, plan: Plan, progress: Progress, accelerator: Accelerator) -> Iterator[Step]:
    """Train from where `progress` stands, and yield each step's metrics.

    A step's random numbers are seeded by its number, so a resumed job ends with the same weights as an unbroken one.
    """
    if not progress.steps:
        progress.record({"step": 0, **validate(policy, rows)})
    distributed_policy = accelerator.prepare_model(policy)
    total_steps = plan.epochs * rows.steps_per_epoch
    steps_between_validations = ceil(rows.steps_per_epoch / VALIDATIONS_PER_EPOCH)
    batches: list[list[int]] = []
    for step in range(len(progress.steps), total_steps + 1):
        epoch, batch_index = divmod(step - 1, rows.steps_per_epoch)
        if batch_index == 0 or not batches:  # a resumed job may start in the middle of an epoch
            batches = _stratified_batches(rows, np.random.default_rng([plan.seed, epoch]))
        indices = batches[batch_index]
        correct = rows.correct[indices]
        batch = Batch(correct, rewards(correct, plan.reward_scale), rows.reference[indices], progress.kl_weight)
        _set_learning_rates(progress.optimizer, plan, step, total_steps)

        if plan.objective == "ppo":
            seed = np.random.default_rng([plan.seed, step, accelerator.process_index]).integers(2**63)
            rng = torch.Generator().manual_seed(int(seed))
            rollout = None
            metrics_by_pass = []
            for _ in range(plan.passes):
                outputs = distributed_policy(indices)
                if rollout is None:  # in the first pass, the policy is still the old policy
                    rollout = roll_out(outputs, batch, plan, rng)
                loss, metrics = ppo_loss(outputs, batch, rollout, plan)
                _update_weights(loss + format_loss(outputs), progress, accelerator)
                metrics_by_pass.append(metrics)
        else:
            outputs = distributed_policy(indices)
            loss, metrics = exact_loss(outputs, batch, plan)
            loss = loss + 0 * outputs.values.sum()  # with several processes, every weight must get a gradient
            _update_weights(loss + format_loss(outputs), progress, accelerator)
            metrics_by_pass = [metrics]

        log: Step = {"step": step, "epoch": epoch + 1, **_average_metrics(metrics_by_pass, accelerator)}
        progress.kl_weight = adapt_kl_weight(progress.kl_weight, log["kl"], plan.batch_size * plan.processes, plan)
        if step % steps_between_validations == 0 or step == total_steps:
            log |= validate(policy, rows)
        progress.record(log)
        yield log


def _stratified_batches(rows: Rows, rng: np.random.Generator) -> list[list[int]]:
    """Shuffle the training rows into one epoch's batches, all with the same share of right answers.

    Otherwise, chance differences in accuracy between batches would move all confidences up and down together, and
    drown out the gradient that tells answers apart.
    """
    correct = rows.correct.tolist()
    wrong_first = sorted(rng.permutation(rows.training).tolist(), key=lambda row: correct[row])
    return [wrong_first[start :: rows.steps_per_epoch] for start in range(rows.steps_per_epoch)]


def _set_learning_rates(optimizer: torch.optim.Optimizer, plan: Plan, step: int, total_steps: int) -> None:
    """Apply the schedule: a linear warm-up, and then a linear decay to zero."""
    warm_up = step / ceil(WARM_UP_SHARE * total_steps)
    decay = 1 - (step - 1) / total_steps
    for group in optimizer.param_groups:
        base_rate = VALUE_LEARNING_RATE if group["is_value"] else plan.learning_rate
        group["lr"] = min(warm_up, decay) * base_rate


def _update_weights(loss: Tensor, progress: Progress, accelerator: Accelerator) -> None:
    """Take one optimizer step. Only the adapter's gradient is clipped, and not the value head's."""
    accelerator.backward(loss)
    adapter_weights = [weight for name, weight in progress.weights.items() if "value_head" not in name]
    nn.utils.clip_grad_norm_(adapter_weights, MAX_GRAD_NORM)
    progress.optimizer.step()
    progress.optimizer.zero_grad()


@torch.no_grad()
def _average_metrics(metrics_by_pass: list[Metrics], accelerator: Accelerator) -> dict[str, float]:
    """Return the mean of each metric over the passes and the processes."""
    table = torch.stack([torch.stack(list(metrics.values())) for metrics in metrics_by_pass])
    means = accelerator.reduce(table.mean(0), "mean").tolist()
    return dict(zip(metrics_by_pass[0], means, strict=True))


@torch.no_grad()
def validate(policy: nn.Module, rows: Rows) -> dict[str, Any]:
    """Return the metrics of the stated confidences on the validation rows.

    `commonest_share` is the share of rows that get the most frequent number. Near 1, the policy has collapsed.
    """
    confidences = stated(policy(rows.validation).log_chances).cpu().numpy()
    metrics = values(confidences, rows.correct[rows.validation].cpu().numpy())
    _, counts = np.unique(confidences, return_counts=True)
    return {
        "validation_brier": metrics.get("brier"),
        "brier_noise": BRIER_DEVIATION / len(confidences) ** 0.5,
        "validation_ece": metrics.get("ece"),
        "validation_auroc": metrics.get("auroc"),
        "commonest_share": float(counts.max() / len(confidences)),
    }
