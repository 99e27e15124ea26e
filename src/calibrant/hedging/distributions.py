"""RALC's metrics, for a confidence that is a Beta distribution over how sure a text's readers are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import betainc, digamma

from calibrant.metrics.formulas import BINS, METRICS, Floats
from calibrant.metrics.intervals import MetricResult, bootstrap_draws, mean_with_interval, with_interval


def faithfulness_divergence(alpha: Floats, beta: Floats, correct: NDArray[np.bool_]) -> Floats:
    """Return each row's Faithfulness Divergence: how surprised a reader with this Beta is to learn the truth.

    It is not a proper scoring rule, so never choose a model by it alone.
    """
    concentration = alpha + beta
    true_side = np.where(correct, alpha, beta)  # the parameter that stands for the outcome that came true
    divergence = np.log(concentration / true_side) + digamma(true_side + 1) - digamma(concentration + 1)
    return np.asarray(concentration * divergence)


def calibration_gaps(alpha: Floats, beta: Floats, correct: NDArray[np.bool_]) -> Floats:
    """Return the terms of the generalised ECE, in the shape (rows, bins).

    For a confidence S and a label y, the term is `P(S in bin) * y - E[S; S in bin]`.
    """
    edges = np.linspace(0, 1, BINS + 1)
    alpha, beta = alpha[:, None], beta[:, None]
    mass_in_bin = np.diff(betainc(alpha, beta, edges))
    expectation_in_bin = alpha / (alpha + beta) * np.diff(betainc(alpha + 1, beta, edges))
    return np.asarray(mass_in_bin * correct[:, None] - expectation_in_bin)


def measure_betas(
    alpha: Floats, beta: Floats, correct: NDArray[np.bool_], groups: NDArray[Any], weights: Floats, seed: int
) -> dict[str, MetricResult]:
    """Return the generalised ECE and the mean Faithfulness Divergence, each with its bootstrap interval."""
    _, group_index = np.unique(groups, return_inverse=True)
    membership = csr_array((weights, (group_index, np.arange(len(groups)))))  # shape (groups, rows)
    group_gaps = membership @ calibration_gaps(alpha, beta, correct)
    group_weights = membership.sum(axis=1)
    group_count = len(group_weights)

    def generalised_ece(draws: Floats) -> Floats:
        return np.asarray(np.abs(draws @ group_gaps).sum(axis=1) / (draws @ group_weights))

    every_group_once = np.ones((1, group_count))
    observed_ece = float(generalised_ece(every_group_once)[0])
    resampled_eces = np.concat([generalised_ece(draws) for draws in bootstrap_draws(group_count, len(groups), seed)])
    divergences = faithfulness_divergence(alpha, beta, correct)
    return {
        "generalised_ece": with_interval(observed_ece, resampled_eces, METRICS["ece"]),
        "faithfulness_divergence": MetricResult(*mean_with_interval(divergences, groups, weights, seed)),
    }
