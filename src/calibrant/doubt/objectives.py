"""What is optimised. An episode is one action, so its return is its reward, and gamma and lambda play no part."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from calibrant.doubt.job import Plan

Figures = dict[str, Tensor]


class Outputs(NamedTuple):
    """A policy's word on some answers."""

    log_chances: Tensor  # by answer and action, given that it states a number
    log_number: Tensor  # the log-chance that it does
    values: Tensor  # the return that it expects, if the answer is wrong and if it is right


@dataclass(frozen=True)
class Batch:
    correct: Tensor
    rewards: Tensor  # by answer and action
    reference: Tensor  # the base model's log-chances
    kl_weight: float


@dataclass(frozen=True)
class Rollout:
    """Actions drawn from the policy as it was before the batch's updates. Each is by answer and sample."""

    actions: Tensor
    log_chances: Tensor
    values: Tensor
    returns: Tensor
    advantages: Tensor


def describe(outputs: Outputs, batch: Batch) -> Figures:
    """Exact, since there are so few actions."""
    log_chances, chances = outputs.log_chances, outputs.log_chances.exp()
    return {
        "reward": (chances * batch.rewards).sum(1).mean(),
        "kl": (chances * (log_chances - batch.reference)).sum(1).mean(),
        "entropy": -(chances * log_chances).sum(1).mean(),
        "malformed_share": 1 - outputs.log_number.exp().mean(),
    }


def exact_loss(outputs: Outputs, batch: Batch, plan: Plan) -> tuple[Tensor, Figures]:
    figures = describe(outputs, batch)
    return -(figures["reward"] - batch.kl_weight * figures["kl"] + plan.entropy * figures["entropy"]), figures


@torch.no_grad()
def roll_out(outputs: Outputs, batch: Batch, plan: Plan, random: torch.Generator, whiten: bool = True) -> Rollout:
    """No text is generated: the one pass has given every action's chance."""
    chances = outputs.log_chances.exp()
    actions = torch.multinomial(chances.cpu(), plan.samples, replacement=True, generator=random).to(chances.device)
    log_chances = outputs.log_chances.gather(1, actions)
    # Both are in the reward, so that whitening leaves their weights as the exact objective has them.
    penalty = batch.kl_weight * (log_chances - batch.reference.gather(1, actions)) + plan.entropy * log_chances
    returns, values = batch.rewards.gather(1, actions) - penalty, _values(outputs, batch, plan)
    advantages = returns - values
    if whiten:
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
    return Rollout(actions, log_chances, values, returns, advantages)


def ppo_loss(outputs: Outputs, batch: Batch, rollout: Rollout, plan: Plan) -> tuple[Tensor, Figures]:
    ratios = (outputs.log_chances.gather(1, rollout.actions) - rollout.log_chances).exp()
    clipped_ratios = ratios.clamp(1 - plan.clip, 1 + plan.clip)
    policy_loss = -torch.minimum(ratios * rollout.advantages, clipped_ratios * rollout.advantages).mean()

    values = _values(outputs, batch, plan)
    clipped_values = values.clamp(rollout.values - plan.value_clip, rollout.values + plan.value_clip)
    value_loss = torch.maximum((values - rollout.returns) ** 2, (clipped_values - rollout.returns) ** 2).mean() / 2

    figures = {"clip_share": (ratios != clipped_ratios).float().mean(), "value_loss": value_loss}
    return policy_loss + plan.value_weight * value_loss, describe(outputs, batch) | figures


def format_loss(outputs: Outputs) -> Tensor:
    """In place of a penalty for malformed replies, which rewards whichever number is ahead until it is the only one."""
    return -outputs.log_number.mean()


def adapt_kl_weight(weight: float, kl: float, rows: int, plan: Plan) -> float:
    """The controller of Ziegler et al. (2019), with its horizon of 10,000 rows."""
    return weight * (1 + min(max(kl / plan.kl_target - 1, -0.2), 0.2) * rows / 10_000)


def _values(outputs: Outputs, batch: Batch, plan: Plan) -> Tensor:
    """The label does not depend on the action, so a baseline may use it. That takes most of the noise out."""
    return outputs.values.gather(1, (batch.correct & plan.value_sees_label).long()[:, None])
