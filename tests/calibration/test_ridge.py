import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from calibrant.calibration.ridge import fit_ridges


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(3))
def test_each_fit_is_scikit_learns(form, seed):
    random = np.random.default_rng(seed)
    inputs = (random.random((200, 30)) * (random.random((200, 30)) < 0.3)).astype(np.float32)
    targets, weights = (random.random((200, 4)) < 0.6).astype(np.float32), random.choice([0, 0.5, 1], (200, 4))
    targets[:, 3] = 1  # labels that are all alike leave nothing to solve
    coefficients, intercepts = fit_ridges(form(inputs), targets, weights, 3)
    for fit in range(4):
        expected = Ridge(3).fit(inputs, targets[:, fit], weights[:, fit])
        assert coefficients[:, fit] == pytest.approx(expected.coef_, abs=3e-3)
        assert intercepts[fit] == pytest.approx(expected.intercept_, abs=3e-3)
