"""Estimate how much more often B is right than A. Where their answers are the same, that takes no label."""

from math import ceil
from typing import NamedTuple

import numpy as np
import polars as pl

from calibrant._internal.column_hashes import uniform
from calibrant.metrics.accuracy import MAX_UNCLEAR_SHARE
from calibrant.metrics.audit import drawn_in_order
from calibrant.metrics.prediction_powered import Z_95, Sample, best_coefficient, estimate_accuracy, wilson_interval
from calibrant.metrics.sampling import why_not_random
from calibrant.metrics.summary import commonest_slices

SALT = "compare"
MIN_LABELS = 5  # of differing pairs, unless those are all
DIFFERS = pl.col("said_a").ne_missing(pl.col("said_b"))
IS_LABELLED = pl.col("correct_a").is_not_null() & pl.col("correct_b").is_not_null()
# As in `accuracy`, a refusal or a failed call is no answer, unless it has a label.
IS_ANSWERED = pl.all_horizontal(
    (pl.col(f"status_{side}") == "ok") | pl.col(f"correct_{side}").is_not_null() for side in "ab"
)


class Difference(NamedTuple):
    """B's accuracy less A's, on traffic like these questions. With no estimate, the ends are the most it can be."""

    difference: float | None
    low: float
    high: float
    n: int  # the questions that both answered
    differing: int  # those with different answers
    labels: int  # those of them whose labels are a random sample
    labels_to_settle: int | None = (
        None  # about how many more would tell which is better. None if these questions cannot
    )
    reason: str | None = None


class Comparison(NamedTuple):
    whole: Difference
    categories: dict[str, Difference]
    carried_over: int  # labels that come from the same answer elsewhere
    left_out: int  # questions that one of the two did not answer


def in_review_order(pairs: pl.DataFrame) -> pl.DataFrame:
    """Return the pairs that need a label to be compared, in a random order that never changes."""
    differing = pairs.filter(IS_ANSWERED, DIFFERS).with_columns(pair_id=pl.format("{}/{}", "key", "turn"))
    return differing.sort(uniform(differing["pair_id"], SALT))


def compare(pairs: pl.DataFrame) -> Comparison:
    answered, differing = pairs.filter(IS_ANSWERED), _with_sample(in_review_order(pairs))
    coefficient, doubt = (
        best_coefficient(_as_sample(differing)) if differing["in_sample"].any() else 0,
        _why_unfair(differing),
    )
    categories = {
        name: _estimate(differing.filter(category=name), answered.filter(category=name).height, coefficient, doubt)
        for name in commonest_slices(answered["category"])
    }
    carried_over = answered["source_a"].count() + answered["source_b"].count()
    whole = _estimate(differing, answered.height, coefficient, doubt)
    return Comparison(whole, categories, carried_over, pairs.height - answered.height)


def _with_sample(differing: pl.DataFrame) -> pl.DataFrame:
    """Mark the random sample: the pairs that both have random labels for, and those that the review has reached."""
    labelled = differing.filter(IS_LABELLED)["pair_id"]
    reached = labelled.filter(drawn_in_order(labelled, SALT, pl.Series([SALT] * len(labelled), dtype=pl.String)))
    is_reached = pl.col("pair_id").is_in(reached.implode()) | IS_LABELLED.cum_min()
    # Between 0 and 1, as an accuracy is, so that its estimator serves.
    return differing.with_columns(
        in_sample=is_reached | (pl.col("is_random_a") & pl.col("is_random_b")),
        is_reached=is_reached,
        outcome=(1 + pl.col("correct_b").cast(pl.Int8) - pl.col("correct_a").cast(pl.Int8)) / 2,
        expected=((1 + pl.col("probability_b").fill_null(0.5) - pl.col("probability_a").fill_null(0.5)) / 2),
    )


def _why_unfair(differing: pl.DataFrame) -> str | None:
    sample = differing.filter("in_sample")
    if sample.is_empty() or sample["is_reached"].all():
        return None
    n_unclear = differing.filter(~IS_LABELLED, pl.col("unclear_a") | pl.col("unclear_b")).height
    if n_unclear > MAX_UNCLEAR_SHARE * (n_unclear + sample.height):
        return f"the judge could not tell for {n_unclear:,} of the questions on which they differ"
    rows = differing.with_columns(group_id="key", weight=pl.lit(None, pl.Float64), probability="expected")
    return why_not_random(rows, pl.col("in_sample"), ["probability"])


def _as_sample(differing: pl.DataFrame) -> Sample:
    outcomes, weights = differing["outcome"].fill_null(0), differing["in_sample"].cast(pl.Float64)
    groups = differing["key"].rank("dense") - 1
    return Sample(differing["expected"].to_numpy(), outcomes.to_numpy(), weights.to_numpy(), groups.to_numpy())


def _estimate(differing: pl.DataFrame, n: int, coefficient: float, doubt: str | None) -> Difference:
    m, labels = differing.height, int(differing["in_sample"].sum())
    most_differing = wilson_interval(m / n, n)[1] if n else 1
    if not m:
        return Difference(
            0 if n else None,
            -most_differing,
            most_differing,
            n,
            0,
            0,
            reason=None if n else "no question has both answers",
        )
    if doubt or labels < min(MIN_LABELS, m):
        reason = doubt or f"too few of the {m:,} questions on which they differ have random labels"
        return Difference(None, -most_differing, most_differing, n, m, labels, min(m - labels, 30), reason)
    found = estimate_accuracy(_as_sample(differing), coefficient)
    share, mean = m / n, 2 * found.estimate - 1
    # The share of questions on which they differ is a sample's too.
    of_share = Z_95 * abs(mean) * np.sqrt(share * (1 - share) / n)
    below, above = (
        float(np.hypot(2 * share * gap, of_share)) for gap in (found.estimate - found.low, found.high - found.estimate)
    )
    difference, margin = share * mean, below if mean > 0 else above
    needed = ceil(labels * (margin / difference) ** 2) if difference else np.inf
    to_settle = 0 if margin < abs(difference) else int(needed) - labels if labels < needed <= m else None
    return Difference(difference, max(difference - below, -1), min(difference + above, 1), n, m, labels, to_settle)
