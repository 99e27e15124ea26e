"""The logarithmic reward. It is a proper score, so the best bet is the true chance of being right."""

import math

import torch

CONFIDENCES = torch.arange(11) / 10
LEAST, MOST = 0.001, 0.999
LOW, HIGH = math.log(LEAST) / 2, math.log(MOST)
BONUS_IF_RIGHT = 0.25


def rewards(correct: torch.Tensor, scale: float) -> torch.Tensor:
    """For each answer, the reward of every action."""
    chance, right = CONFIDENCES.to(correct.device).clamp(LEAST, MOST), correct[:, None]
    log_score = torch.where(right, chance, 1 - chance).log()
    return scale * ((log_score - LOW) / (HIGH - LOW) + BONUS_IF_RIGHT * right)


def stated(log_chances: torch.Tensor) -> torch.Tensor:
    """The confidence that counts: the likeliest number."""
    return log_chances.argmax(1).double() / 10
