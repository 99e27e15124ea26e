"""The reward: a logarithmic scoring rule. It is proper, so stating the true probability earns the most on average."""

import math

import torch

CONFIDENCES = torch.arange(11) / 10  # what the actions 0 to 10 stand for
# Confidences are clipped to this range, so that the logarithm is finite.
MIN_CONFIDENCE = 0.001
MAX_CONFIDENCE = 0.999
# The paper's authors rescale the log score so that these two values become 0 and 1, and add a bonus.
LOG_SCORE_AT_0 = math.log(MIN_CONFIDENCE) / 2
LOG_SCORE_AT_1 = math.log(MAX_CONFIDENCE)
BONUS_IF_RIGHT = 0.25


def rewards(correct: torch.Tensor, scale: float) -> torch.Tensor:
    """Return the reward of every action for each answer, of shape (n_answers, 11)."""
    confidences = CONFIDENCES.to(correct.device).clamp(MIN_CONFIDENCE, MAX_CONFIDENCE)
    is_right = correct[:, None]
    log_score = torch.where(is_right, confidences, 1 - confidences).log()
    rescaled = (log_score - LOG_SCORE_AT_0) / (LOG_SCORE_AT_1 - LOG_SCORE_AT_0)
    bonus = torch.where(is_right, BONUS_IF_RIGHT, 0.0)
    return scale * (rescaled + bonus)


def stated(log_chances: torch.Tensor) -> torch.Tensor:
    """Return the confidence that the policy states for each answer: its most likely number, divided by 10."""
    return log_chances.argmax(1).double() / 10
