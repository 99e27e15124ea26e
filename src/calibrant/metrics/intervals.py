"""The metrics of one set of scores, each with a 95% bootstrap interval.

The bootstrap resamples whole groups of rows, since the rows of one group are not independent.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from calibrant.metrics.formulas import BINS, METRICS, MIN_OF_EACH_CLASS, Floats, Metric, ScoreCounts, ece

MAX_RESAMPLES = 500
MIN_RESAMPLES = 100
# These two limit rows times resamples. The first lowers the number of resamples past 40,000 rows, where intervals are
# narrow anyway. The second limits the memory that one batch of resamples takes.
MAX_TOTAL_CELLS = 20_000_000
MAX_BATCH_CELLS = 200_000
INTERVAL_QUANTILES = (0.025, 0.975)


class MetricResult(NamedTuple):
    """A metric's value and the ends of its interval, or the reason why it is undefined."""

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
) -> dict[str, MetricResult]:
    """Return every metric of the scores, by name.

    The result also has `ece_floor`: the ECE that these scores would get by chance if they were perfectly calibrated.
    """
    reasons = {name: _why_undefined(metric, correct, is_probability) for name, metric in METRICS.items()}
    results = {name: MetricResult(reason=reason) for name, reason in reasons.items()}
    results["ece_floor"] = MetricResult(reason=reasons["ece"])
    if not len(scores):
        return results

    distinct_scores, score_index = np.unique(scores, return_inverse=True)
    _, group_index = np.unique(groups, return_inverse=True)
    weights = np.ones(len(scores)) if weights is None else weights / weights.min()
    # Both have the shape (groups, distinct scores), so a resample's counts are one matrix product away.
    right = csr_array((correct * weights, (group_index, score_index)))
    wrong = csr_array((~correct * weights, (group_index, score_index)))
    group_count = right.shape[0]
    observed = ScoreCounts(distinct_scores, right.sum(axis=0)[None], wrong.sum(axis=0)[None])
    rows_per_score = np.bincount(score_index)

    rng = np.random.default_rng(seed)
    resampled_values: dict[str, list[Floats]] = {name: [] for name, reason in reasons.items() if not reason}
    simulated_eces = []
    for batch_size in _batch_sizes(len(scores)):
        draws = _draw_groups(group_count, batch_size, rng)
        resampled = ScoreCounts(
            distinct_scores, np.ascontiguousarray(draws @ right), np.ascontiguousarray(draws @ wrong)
        )
        with np.errstate(invalid="ignore"):  # a resample may hold one class only
            for name, batches in resampled_values.items():
                batches.append(METRICS[name].formula(resampled))
        if is_probability:
            simulated_eces.append(_ece_if_calibrated(observed, rows_per_score, batch_size, rng))

    for name, batches in resampled_values.items():
        value = float(METRICS[name].formula(observed)[0])
        if group_count == 1:  # every resample is the same, so there is no interval
            results[name] = MetricResult(value)
        else:
            results[name] = with_interval(value, np.concat(batches), METRICS[name])
    if simulated_eces:
        eces = np.concat(simulated_eces)
        if 1 < group_count < len(scores):
            eces = max(eces, _ece_by_luck_of_groups(scores, correct, group_index, weights, rng), key=np.mean)
        results["ece_floor"] = MetricResult(float(eces.mean()), *np.quantile(eces, INTERVAL_QUANTILES))
    return results


def mean_with_interval(values: Floats, groups: NDArray[Any], weights: Floats, seed: int) -> tuple[float, float, float]:
    """Return the weighted mean of the values, and the low and high ends of its interval.

    For a paired comparison of two predictors, pass the difference between them on each row.
    """
    _, group_index = np.unique(groups, return_inverse=True)
    group_sums = np.bincount(group_index, weights=weights * values)
    group_weights = np.bincount(group_index, weights=weights)
    batches = bootstrap_draws(len(group_sums), len(values), seed)
    means = np.concat([draws @ group_sums / (draws @ group_weights) for draws in batches])
    low, high = np.quantile(means, INTERVAL_QUANTILES)
    return float(group_sums.sum() / group_weights.sum()), float(low), float(high)


def bootstrap_draws(group_count: int, row_count: int, seed: int) -> Iterator[Floats]:
    """Yield batches of resamples. Each batch says how often each of its resamples draws each group."""
    rng = np.random.default_rng(seed)
    for batch_size in _batch_sizes(row_count):
        yield _draw_groups(group_count, batch_size, rng)


def with_interval(value: float, resampled_values: Floats, metric: Metric) -> MetricResult:
    """Return the value with the percentile interval of its resamples. Those where it is undefined are left out."""
    defined = resampled_values[~np.isnan(resampled_values)]
    if metric.grows_with_noise:
        # The resamples overestimate such a metric, so they are centred on the observed value.
        defined = (defined - defined.mean() + value).clip(0, 1)
    return MetricResult(value, *np.quantile(defined, INTERVAL_QUANTILES))


def _why_undefined(metric: Metric, correct: NDArray[np.bool_], is_probability: bool) -> str | None:
    """Return the reason why the metric has no value on these rows, or None if it has one."""
    if not len(correct):
        return "no labelled answer in this split has this score"
    if metric.needs_probability and not is_probability:
        return "the score is not a probability"
    if metric.needs_both_classes and correct.min() == correct.max():
        return f"every answer is {'right' if correct[0] else 'wrong'}"
    if metric.needs_both_classes and min(correct.sum(), (~correct).sum()) < MIN_OF_EACH_CLASS:
        return f"fewer than {MIN_OF_EACH_CLASS} answers are {'wrong' if correct.mean() >= 0.5 else 'right'}"
    return None


def _batch_sizes(row_count: int) -> Iterator[int]:
    """Yield the number of resamples in each batch."""
    resamples = min(max(MAX_TOTAL_CELLS // row_count, MIN_RESAMPLES), MAX_RESAMPLES)
    batch_size = max(MAX_BATCH_CELLS // row_count, 1)
    for start in range(0, resamples, batch_size):
        yield min(batch_size, resamples - start)


def _draw_groups(group_count: int, resamples: int, rng: np.random.Generator) -> Floats:
    """Return how often each resample draws each group, in the shape (resamples, groups)."""
    # Every resample gets its own range of group numbers, so that one bincount serves them all.
    offsets = group_count * np.arange(resamples)[:, None]
    drawn = rng.integers(group_count, size=(resamples, group_count)) + offsets
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def _ece_if_calibrated(
    observed: ScoreCounts, rows_per_score: NDArray[np.intp], simulations: int, rng: np.random.Generator
) -> Floats:
    """Return the ECE of simulated labels, where each answer is right with exactly the probability of its score."""
    shape = simulations, len(observed.scores)
    has_ties = rows_per_score.max() > 1  # binomial draws are five times as slow
    right_rows = (
        rng.binomial(rows_per_score, observed.scores, shape) if has_ties else rng.random(shape) < observed.scores
    )
    right = right_rows * observed.total / rows_per_score  # from rows to weighted counts
    return ece(ScoreCounts(observed.scores, right, observed.total - right))


def _ece_by_luck_of_groups(
    scores: Floats, correct: NDArray[np.bool_], group_index: NDArray[np.intp], weights: Floats, rng: np.random.Generator
) -> Floats:
    """Return the ECEs that the choice of groups alone would give, by a wild bootstrap of their errors.

    The fields of one document are right or wrong together, so 2,000 fields of 20 documents are far fewer than 2,000
    draws. The gap that all groups share in a bin is taken out first, or a real bias would raise its own floor.
    """
    bins = np.floor(np.round(scores * BINS, 9)).clip(max=BINS - 1).astype(int)
    errors = weights * (correct - scores)
    shared_gaps = np.bincount(bins, errors)[bins] / np.bincount(bins, weights)[bins]
    by_group = csr_array((errors - weights * shared_gaps, (group_index, bins)))
    group_count = by_group.shape[0]
    signs = (rng.choice((-1.0, 1.0), (batch_size, group_count)) for batch_size in _batch_sizes(len(scores)))
    gaps = np.concat([np.abs(batch @ by_group).sum(axis=1) for batch in signs])
    return np.asarray(gaps * np.sqrt(group_count / (group_count - 1)) / weights.sum())
