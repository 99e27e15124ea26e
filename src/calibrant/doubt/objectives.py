"""The training losses: PPO, and the exact expected reward.

An episode is a single action, which is to state a number from 0 to 10. So its return is its reward, and neither a
discount factor nor GAE plays a part.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from calibrant.doubt.job import Plan

Metrics = dict[str, Tensor]  # by their column in `ppo_steps`

# The adaptive KL controller of Ziegler et al. (2019).
KL_HORIZON = 10_000  # rows
MAX_KL_ERROR = 0.2


class Outputs(NamedTuple):
    """The policy's outputs for a batch of answers."""

    log_chances: Tensor  # (n_answers, 11): the log-probability of each action, given that a number is stated
    log_well_formed: Tensor  # (n_answers,): the log-probability that a number is stated at all
    values: Tensor  # (n_answers, 2): the expected return if the answer is wrong, and if it is right


@dataclass(frozen=True)
class Batch:
    """What the losses need to know about a batch of answers, apart from the policy's outputs."""

    correct: Tensor  # (n_answers,)
    rewards: Tensor  # (n_answers, 11): the reward of each action
    reference_logprobs: Tensor  # (n_answers, 11): the base model's log-probability of each action
    kl_weight: float


@dataclass(frozen=True)
class Rollout:
    """Actions sampled from the old policy, which is the policy as it was before this batch's updates."""

    actions: Tensor  # (n_answers, n_samples), like the other fields except `values`
    logprobs: Tensor
    values: Tensor  # (n_answers, 1)
    returns: Tensor
    advantages: Tensor


def policy_metrics(outputs: Outputs, batch: Batch) -> Metrics:
    """Return the expected reward, KL divergence and entropy. With only 11 actions, they are computed exactly."""
    logprobs = outputs.log_chances
    probs = logprobs.exp()
    return {
        "reward": (probs * batch.rewards).sum(1).mean(),
        "kl": (probs * (logprobs - batch.reference_logprobs)).sum(1).mean(),
        "entropy": -(probs * logprobs).sum(1).mean(),
        "malformed_share": 1 - outputs.log_well_formed.exp().mean(),
    }


def exact_loss(outputs: Outputs, batch: Batch, plan: Plan) -> tuple[Tensor, Metrics]:
    """Return the negative of the objective that PPO estimates by sampling, and the metrics to log."""
    metrics = policy_metrics(outputs, batch)
    objective = metrics["reward"] - batch.kl_weight * metrics["kl"] + plan.entropy * metrics["entropy"]
    return -objective, metrics


@torch.no_grad()
def roll_out(outputs: Outputs, batch: Batch, plan: Plan, random: torch.Generator, whiten: bool = True) -> Rollout:
    """Sample `plan.samples` actions for each answer, and compute their returns and advantages.

    No text is generated, because one forward pass has already given the probability of every action.
    """
    probs = outputs.log_chances.exp()
    actions = torch.multinomial(probs.cpu(), plan.samples, replacement=True, generator=random).to(probs.device)
    logprobs = outputs.log_chances.gather(1, actions)
    # The KL and entropy terms go into the return and not into the loss. Whitening then scales them together with the
    # reward, so they keep the relative weights that they have in the exact objective.
    log_ratio_to_reference = logprobs - batch.reference_logprobs.gather(1, actions)
    penalty = batch.kl_weight * log_ratio_to_reference + plan.entropy * logprobs
    returns = batch.rewards.gather(1, actions) - penalty
    values = _baseline_values(outputs, batch, plan)
    advantages = returns - values
    if whiten:
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
    return Rollout(actions, logprobs, values, returns, advantages)


def ppo_loss(outputs: Outputs, batch: Batch, rollout: Rollout, plan: Plan) -> tuple[Tensor, Metrics]:
    """Return PPO's clipped surrogate loss plus its clipped value loss, and the metrics to log."""
    new_logprobs = outputs.log_chances.gather(1, rollout.actions)
    ratios = (new_logprobs - rollout.logprobs).exp()
    clipped_ratios = ratios.clamp(1 - plan.clip, 1 + plan.clip)
    policy_loss = -torch.minimum(ratios * rollout.advantages, clipped_ratios * rollout.advantages).mean()

    values = _baseline_values(outputs, batch, plan)
    clipped_values = values.clamp(rollout.values - plan.value_clip, rollout.values + plan.value_clip)
    value_loss = torch.maximum((values - rollout.returns) ** 2, (clipped_values - rollout.returns) ** 2).mean() / 2

    ppo_metrics = {"clip_share": (ratios != clipped_ratios).float().mean(), "value_loss": value_loss}
    return policy_loss + plan.value_weight * value_loss, policy_metrics(outputs, batch) | ppo_metrics


def format_loss(outputs: Outputs) -> Tensor:
    """Return the negative log-probability of stating a number at all.

    This replaces the paper's penalty for malformed replies. That penalty reinforces whichever number is already the
    most likely, until the policy states no other.
    """
    return -outputs.log_well_formed.mean()


def adapt_kl_weight(weight: float, kl: float, n_rows: int, plan: Plan) -> float:
    """Return the KL weight after a step on `n_rows` rows: higher if the KL was above its target, and else lower."""
    error = min(max(kl / plan.kl_target - 1, -MAX_KL_ERROR), MAX_KL_ERROR)
    return weight * (1 + error * n_rows / KL_HORIZON)


def _baseline_values(outputs: Outputs, batch: Batch, plan: Plan) -> Tensor:
    """Return the value head's output for each answer's label, or its first output if it may not see the label.

    The label does not depend on the action, so a baseline may use it without bias. That removes most of the variance.
    """
    column = batch.correct if plan.value_sees_label else torch.zeros_like(batch.correct)
    return outputs.values.gather(1, column.long()[:, None])
