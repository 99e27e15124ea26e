"""Each metric of one set of scores, with a 95% interval from a bootstrap over groups."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from calibrant.metrics.formulas import METRICS, Floats, Metric, Tally, ece

RESAMPLES, FEWEST_RESAMPLES = 500, 100
CELLS_IN_ALL = 20_000_000  # past 40,000 rows, intervals are narrow and fewer resamples will do
CELLS_AT_ONCE = 200_000
ENDS = (0.025, 0.975)


class Figure(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None


def measure(
    scores: Floats,
    correct: NDArray[np.bool_],
    groups: NDArray[Any],
    is_probability: bool,
    seed: int,
    weights: Floats | None = None,
) -> dict[str, Figure]:
    """Every metric; and as `ece_floor`, the ECE that these scores would get if they were perfectly calibrated."""
    reasons = {name: _why_not(metric, correct, is_probability) for name, metric in METRICS.items()}
    figures = {name: Figure(reason=reason) for name, reason in reasons.items()}
    figures["ece_floor"] = figures["ece"]
    if not len(scores):
        return figures
    levels, level = np.unique(scores, return_inverse=True)
    group = np.unique(groups, return_inverse=True)[1]
    weights = np.ones(len(scores)) if weights is None else weights / weights.min()
    right, wrong = (csr_array((side * weights, (group, level))) for side in (correct, ~correct))
    whole = Tally(levels, right.sum(0)[None], wrong.sum(0)[None])
    random = np.random.default_rng(seed)
    draws: dict[str, list[Floats]] = {name: [] for name, reason in reasons.items() if not reason}
    floors, rows_at = [], np.bincount(level)
    for size in _batches(len(scores)):
        drawn = _group_weights(right.shape[0], size, random)
        resampled = Tally(levels, np.ascontiguousarray(drawn @ right), np.ascontiguousarray(drawn @ wrong))
        with np.errstate(invalid="ignore"):  # a resample may hold one class only
            for name, values in draws.items():
                values.append(METRICS[name].formula(resampled))
        if is_probability:
            by_chance = random.binomial(rows_at, levels, (size, len(levels))) * whole.counts / rows_at
            floors.append(ece(Tally(levels, by_chance, whole.counts - by_chance)))
    for name, values in draws.items():
        value = float(METRICS[name].formula(whole)[0])
        one_group = right.shape[0] == 1
        figures[name] = Figure(value) if one_group else with_interval(value, np.concat(values), METRICS[name])
    if floors:
        figures["ece_floor"] = Figure(float(np.concat(floors).mean()), *np.quantile(np.concat(floors), ENDS))
    return figures


def mean_with_interval(values: Floats, groups: NDArray[Any], weights: Floats, seed: int) -> tuple[float, float, float]:
    """Of each row's difference between two predictors, this is their paired comparison."""
    group = np.unique(groups, return_inverse=True)[1]
    sums, sizes = np.bincount(group, weights * values), np.bincount(group, weights)
    draws = group_draws(len(sums), len(values), seed)
    low, high = np.quantile(np.concat([drawn @ sums / (drawn @ sizes) for drawn in draws]), ENDS)
    return float(sums.sum() / sizes.sum()), float(low), float(high)


def group_draws(groups: int, rows: int, seed: int) -> Iterator[Floats]:
    random = np.random.default_rng(seed)
    return (_group_weights(groups, size, random) for size in _batches(rows))


def _why_not(metric: Metric, correct: NDArray[np.bool_], is_probability: bool) -> str | None:
    if not len(correct):
        return "no labelled answer in this split has this score"
    if metric.needs_probability and not is_probability:
        return "the score is not a probability"
    if metric.needs_both_classes and correct.min() == correct.max():
        return f"every answer is {'right' if correct[0] else 'wrong'}"
    return None


def _batches(rows: int) -> Iterator[int]:
    resamples = min(max(CELLS_IN_ALL // rows, FEWEST_RESAMPLES), RESAMPLES)
    size = max(CELLS_AT_ONCE // rows, 1)
    return (min(size, resamples - start) for start in range(0, resamples, size))


def _group_weights(groups: int, resamples: int, random: np.random.Generator) -> Floats:
    """How often each resample draws each group."""
    drawn = random.integers(groups, size=(resamples, groups)) + groups * np.arange(resamples)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def with_interval(value: float, draws: Floats, metric: Metric) -> Figure:
    draws = draws[~np.isnan(draws)]
    if metric.grows_with_noise:
        draws = (draws - draws.mean() + value).clip(0, 1)
    return Figure(value, *np.quantile(draws, ENDS))
