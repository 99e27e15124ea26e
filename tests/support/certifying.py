"""Thresholds for 10% wrong with 95% confidence, on scores whose true error is known."""

import numpy as np

from calibrant.calibration.thresholds import Outcomes, certify

FITS = 500
CHANCES_OF_ERROR = {
    "calibrated": lambda s: 1 - s,
    "underconfident": lambda s: 0.3 * (1 - s) + 0.02,
    "just_too_bad": lambda s: 0.101 + 0 * s,
    "worse_when_surer": lambda s: 0.05 + 0.1 * (s > 0.5),
}


def simulate(seed, size, chance_of_error, training=None):
    """Scores are uniform, and an answer's chance of being wrong is a function of its score."""
    random = np.random.default_rng(seed)

    def draw(count):
        scores = random.random(count)
        return Outcomes(scores, random.random(count) >= chance_of_error(scores), np.ones(count))

    return certify(draw(training or 2 * size), draw(size), 0.1, 0.95, 3 * size)


def broken_promises(chance_of_error):
    thresholds = [simulate(seed, 1000, chance_of_error).threshold for seed in range(FITS)]
    risks = [chance_of_error(np.linspace(each, 1, 2001)).mean() for each in thresholds if each is not None]
    return sum(risk > 0.1 for risk in risks)


def share_of_best_coverage():
    best = 0.4 ** (1 / 3)  # where the mean of (1 - s) ** 3 reaches 0.1
    found = [simulate(seed, 2000, lambda s: (1 - s) ** 3).threshold for seed in range(FITS)]
    return np.mean([0 if each is None else 1 - each for each in found]) / best
