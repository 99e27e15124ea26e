import numpy as np
import pytest

from calibrant.metrics.sequences import confidence_sequence, find_breach

RUNS, LABELS = 300, 1200


@pytest.mark.parametrize("error", [0.02, 0.1, 0.5])
def test_the_interval_holds_at_every_look_at_once(error):
    n = np.tile(np.arange(0, LABELS + 1, 20), RUNS).astype(float)
    draws = np.random.default_rng(0).binomial(20, error, (RUNS, LABELS // 20))
    low, high = confidence_sequence(np.pad(draws.cumsum(axis=1), ((0, 0), (1, 0))).ravel().astype(float), n)
    assert ((low > error) | (high < error)).reshape(RUNS, -1).any(axis=1).mean() <= 0.05
    assert (low[0], high[0]) == (0, 1)
    assert (high - low)[n == LABELS].mean() < 0.12


def test_an_error_at_its_target_seldom_rings_and_a_doubled_one_does_after_any_past():
    draws = np.random.default_rng(0).random((RUNS, LABELS))
    assert np.mean([find_breach(each < 0.1, 0.1, 0.05) is not None for each in draws]) <= 0.05
    began, shown = np.array([find_breach(each < np.repeat([0.05, 0.25], 600), 0.1, 0.05) for each in draws]).T
    assert abs(np.median(began) - 600) < 10
    assert np.median(shown) < 750
