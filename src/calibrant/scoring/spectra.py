"""Formulas for the uncertainty of a set of answers, from their clusters or their similarity graph.

In all of them, a higher value means less sure.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
ECCENTRICITY_EIGENVALUE_LIMIT = 0.9  # eccentricity uses the eigenvectors whose eigenvalues are below this
HEAT_KERNEL_TIME = 0.3  # the t in the kernel exp(-t * Laplacian)


def entropy(log_weights: Sequence[float] | Floats) -> float:
    """Return the entropy of the weights, once they are scaled to sum to 1."""
    logprobs = np.subtract(log_weights, np.logaddexp.reduce(log_weights))
    return float(-(np.exp(logprobs) * logprobs).sum())


def cluster_entropy(clusters: NDArray[np.int64], log_weights: Floats) -> float:
    """Return the semantic entropy: the entropy of the clusters, where each weighs as much as all its members."""
    return entropy([np.logaddexp.reduce(log_weights[clusters == cluster]) for cluster in np.unique(clusters)])


def eigv(similarity: Floats) -> float:
    """Return EigV, a continuous count of clusters: the sum of max(0, 1 - e) over the Laplacian's eigenvalues e."""
    eigenvalues = np.linalg.eigvalsh(_normalised_laplacian(similarity))
    return float(np.maximum(1 - eigenvalues, 0).sum())


def degree(similarity: Floats) -> float:
    """Return Degree: one minus the mean similarity of all pairs."""
    return float(1 - similarity.mean())


def eccentricity(similarity: Floats) -> float:
    """Return Eccentricity: how far the answers lie from their centre in the graph's spectral embedding."""
    eigenvalues, eigenvectors = np.linalg.eigh(_normalised_laplacian(similarity))
    embedding = eigenvectors[:, eigenvalues < ECCENTRICITY_EIGENVALUE_LIMIT]
    return float(np.linalg.norm(embedding - embedding.mean(axis=0)))


def kernel_entropy(weights: Floats) -> float:
    """Return the kernel language entropy: the von Neumann entropy of the graph's heat kernel, scaled to unit trace.

    The kernel's eigenvalues are exp(-t * e) for the Laplacian's eigenvalues e, so the kernel itself is never formed.
    """
    laplacian = np.diag(weights.sum(axis=1)) - weights
    return entropy(-HEAT_KERNEL_TIME * np.linalg.eigvalsh(laplacian))


def _normalised_laplacian(similarity: Floats) -> Floats:
    """Return I - D^(-1/2) W D^(-1/2), for the similarity matrix W and its degree matrix D."""
    inverse_root_degrees = similarity.sum(axis=1) ** -0.5
    normalised = inverse_root_degrees[:, None] * similarity * inverse_root_degrees
    return np.asarray(np.eye(len(similarity)) - normalised)
