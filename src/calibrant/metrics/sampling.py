"""Test whether labelled rows could be a random sample of all rows, by comparing their scores with the others'."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import kolmogorov

from calibrant.metrics.formulas import Floats

FALSE_ALARM_RATE = 0.001
MIN_ROWS = 10  # on each side
MIN_DISTANCE = 0.1  # between the two distributions (Kolmogorov-Smirnov). A smaller difference matters little
# Labelled rows get their probabilities from other fits than the rest. Where those take few values, that alone gives
# a large distance, so their means must differ too.
MIN_PROBABILITY_SHIFT = 0.05
RANGES = 20  # a score's values are cut into so many equally common ranges, each of which should have labels
SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def why_not_random(
    rows: pl.DataFrame, in_sample: pl.Expr, columns: Sequence[str], false_alarm_rate: float = FALSE_ALARM_RATE
) -> str | None:
    """Say how the sample differs from the other rows in one of the score columns, or return None if it does not.

    `rows` also need `group_id` and `weight`. Weights are applied to the sample, and should make it like all the rows.
    """
    significance = false_alarm_rate / max(2 * len(columns), 1)
    rows = rows.select("group_id", "weight", *columns, in_sample=in_sample.fill_null(False))
    for column in columns:
        scored = rows.select("group_id", "weight", "in_sample", column).drop_nulls(column)
        sample = scored.filter("in_sample")
        if min(sample.height, scored.height - sample.height) < MIN_ROWS:
            continue
        values = np.sort(scored[column].to_numpy())
        if problem := _differs(sample, scored, values, column, significance) or _has_gap(
            sample, scored, values, column, significance
        ):
            return problem
    return None


def _differs(
    sample: pl.DataFrame, rows: pl.DataFrame, all_values: Floats, column: str, significance: float
) -> str | None:
    """Compare the sample with the other rows. `all_values` are those of both, sorted."""
    sample = sample.sort(column)
    values, weights = sample[column].to_numpy(), sample["weight"].fill_null(1).to_numpy()
    # Weights stand for all the traffic, the sample included.
    other_values = all_values if np.ptp(weights) else np.delete(all_values, _places_within(values, all_values))
    sample_cdf = np.append(0, np.cumsum(weights) / weights.sum())
    # The two distributions are furthest apart at one of the sample's steps, or just before one.
    distance = max(
        abs(
            sample_cdf[values.searchsorted(values, side)] - other_values.searchsorted(values, side) / len(other_values)
        ).max()
        for side in SIDES
    )
    mean, other_mean = np.average(values, weights=weights), other_values.mean()
    if distance < MIN_DISTANCE or (column == "probability" and abs(mean - other_mean) < MIN_PROBABILITY_SHIFT):
        return None
    others = rows.remove("in_sample")["group_id"]
    sizes = effective_size(sample["group_id"], weights), effective_size(others, np.ones(len(others)))
    if kolmogorov(distance * np.sqrt(np.prod(sizes) / np.sum(sizes))) >= significance:
        return None
    return (
        f"the labelled rows are unlike the others in {column} (it averages {mean:.2f} against {other_mean:.2f}), "
        "so they are no random sample"
    )


def _places_within(some: Floats, values: Floats) -> NDArray[np.intp]:
    """Return a place of its own among the sorted `values` for each of `some` of them, which are sorted too."""
    return values.searchsorted(some) + np.arange(len(some)) - some.searchsorted(some)


def _has_gap(sample: pl.DataFrame, rows: pl.DataFrame, values: Floats, column: str, significance: float) -> str | None:
    """Find a stretch of the score's values that holds many rows and, against the odds, no label at all."""
    if column == "probability":
        return None
    edges = np.concat([[-np.inf], np.unique(sample[column].to_numpy()), [np.inf]])
    starts, ends = np.searchsorted(values, edges[:-1], "right"), np.searchsorted(values, edges[1:], "left")
    widest = int(np.argmax(ends - starts))
    share = (ends[widest] - starts[widest]) / len(values)
    size = effective_size(sample["group_id"], sample["weight"].fill_null(1).to_numpy())
    # The chance that the widest of a random sample's gaps is this wide.
    if share < 1 / RANGES or (size + 1) * (1 - share) ** size >= significance:
        return None
    low, high = values[starts[widest]], values[ends[widest] - 1]
    if rows.filter(pl.col(column).is_between(low, high))["group_id"].n_unique() < MIN_ROWS:
        return None  # that is only a few questions that are often asked
    return f"{share:.0%} of the rows have a {column} from {low:.2f} to {high:.2f}, and none of those has a label"


def effective_size(groups: pl.Series, weights: Floats) -> float:
    """Return how many independent rows of equal weight these rows are worth (Kish's formula, by group)."""
    totals = np.bincount(groups.hash().rank("dense").to_numpy(), weights)
    return float(totals.sum() ** 2 / (totals**2).sum())
