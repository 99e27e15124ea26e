"""Metrics of a confidence that is a Beta distribution, as a text's readers hold it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import betainc, digamma

from calibrant.metrics.formulas import BINS, METRICS, Floats
from calibrant.metrics.intervals import Figure, group_draws, mean_with_interval, with_interval


def faithfulness_divergence(alpha: Floats, beta: Floats, correct: NDArray[np.bool_]) -> Floats:
    """Each reader's surprise at the truth. It is no proper score, so never choose by it alone."""
    concentration, backing = alpha + beta, np.where(correct, alpha, beta)
    return np.asarray(
        concentration * (np.log(concentration / backing) + digamma(backing + 1) - digamma(concentration + 1))
    )


def calibration_gaps(alpha: Floats, beta: Floats, correct: NDArray[np.bool_]) -> Floats:
    """By row and bin: the chance that the confidence falls in the bin, times the label, less its mean there."""
    edges, a, b = np.linspace(0, 1, BINS + 1), alpha[:, None], beta[:, None]
    return np.asarray(
        np.diff(betainc(a, b, edges)) * correct[:, None] - a / (a + b) * np.diff(betainc(a + 1, b, edges))
    )


def measure_betas(
    alpha: Floats, beta: Floats, correct: NDArray[np.bool_], groups: NDArray[Any], weights: Floats, seed: int
) -> dict[str, Figure]:
    members = csr_array((weights, (np.unique(groups, return_inverse=True)[1], np.arange(len(groups)))))
    gaps, sizes = members @ calibration_gaps(alpha, beta, correct), members.sum(1)

    def generalised_ece(drawn: Floats) -> Floats:
        return np.asarray(np.abs(drawn @ gaps).sum(1) / (drawn @ sizes))

    draws = np.concat([*map(generalised_ece, group_draws(len(sizes), len(groups), seed))])
    surprises = faithfulness_divergence(alpha, beta, correct)
    return {
        "generalised_ece": with_interval(float(generalised_ece(np.ones((1, len(sizes))))[0]), draws, METRICS["ece"]),
        "faithfulness_divergence": Figure(*mean_with_interval(surprises, groups, weights, seed)),
    }
