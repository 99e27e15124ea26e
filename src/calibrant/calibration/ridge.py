"""Ridge regressions of the same inputs on many sets of rows, solved together.

Cross-fitting takes sixteen. Solved one by one, each would copy the inputs and pass over them many times.
"""

from typing import Any

import numpy as np

from calibrant.calibration.classifiers import Floats

TOLERANCE = 1e-3  # of the residual, relative to its start
MAX_STEPS = 500


def fit_ridges(inputs: Any, targets: Floats, weights: Floats, penalty: float) -> tuple[Floats, Floats]:
    """Return the coefficients, of shape (n_columns, n_fits), and the intercepts, by conjugate gradients.

    `inputs` may be sparse. `targets` and `weights` have the shape (n_rows, n_fits), and a weight of 0 leaves a row out.
    """
    dtype = inputs.dtype
    weights, totals = weights.astype(dtype), weights.sum(axis=0)

    def centred(values: Floats) -> Floats:
        return np.asarray(values - (np.einsum("rf,rf->f", weights, values, dtype=float) / totals).astype(dtype))

    def project(values: Floats) -> Floats:
        return np.asarray(inputs.T @ (weights * centred(values)), float)

    residuals = project(targets.astype(dtype))
    coefficients, directions = np.zeros_like(residuals), residuals.copy()
    sizes = (residuals**2).sum(axis=0)
    small_enough = np.maximum(TOLERANCE**2 * sizes, 1e-12)
    for _ in range(MAX_STEPS):
        # A fit that has converged stays as it is, so that none depends on the others' labels.
        if not (is_open := sizes > small_enough).any():
            break
        images = project(inputs @ directions.astype(dtype)) + penalty * directions
        steps = np.divide(sizes, (directions * images).sum(axis=0), out=np.zeros_like(sizes), where=is_open)
        coefficients += steps * directions
        residuals -= steps * images
        before, sizes = sizes, (residuals**2).sum(axis=0)
        directions = residuals + np.divide(sizes, before, out=np.zeros_like(sizes), where=is_open) * directions
    errors = targets - inputs @ coefficients.astype(dtype)
    return coefficients.astype(dtype), (weights * errors).sum(axis=0) / totals
