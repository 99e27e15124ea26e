"""Checks on raters, the lexicon and reworded answers."""

import polars as pl

from calibrant.steps.checks.answers import scores_present
from calibrant.steps.checks.findings import MAX_NULL_SHARE, Finding, commonest_reason

MAX_RATER_ERROR = 0.15
MIN_RATER_CORRELATION = 0.8
MAX_LEXICON_GAP = 0.15


def raters_agree_with_people(hedge_ratings: pl.LazyFrame) -> Finding:
    """Each rater is within 0.15 of the survey's readings, and ranks the hedges as people do."""
    by_models = hedge_ratings.drop_nulls(["sentence", "people_mean"])
    by_hedge = by_models.group_by("rater", "hedge").agg(
        pl.col("rating", "people_mean").mean(), rated=pl.col("rating").count() / pl.len()
    )
    raters = by_hedge.group_by("rater").agg(
        error=(pl.col("rating") - pl.col("people_mean")).abs().mean().fill_null(1),
        correlation=pl.corr("rating", "people_mean", method="spearman").fill_nan(0).fill_null(0),
        rated=pl.col("rated").mean(),
    )
    is_weak = (
        (pl.col("error") > MAX_RATER_ERROR)
        | (pl.col("correlation") < MIN_RATER_CORRELATION)
        | (pl.col("rated") < 1 - MAX_NULL_SHARE)
    )
    lines = [
        f"The rater {rater} is too weak to trust. On the surveyed phrases it is {error:.2f} from people's readings, "
        f"with a rank correlation of {correlation:.2f}, and gave a number {rated:.0%} of the time."
        for rater, error, correlation, rated in raters.filter(is_weak).sort("rater").collect().rows()
    ]
    return "\n".join(lines) or None


def range_covered(hedge_lexicon: pl.LazyFrame) -> Finding:
    """There is a hedge near every confidence from 0 to 1."""
    means = pl.Series([0.0, *hedge_lexicon.collect()["mean"].sort(), 1.0])
    widest = means.diff().arg_max() or 1
    low, high = means[widest - 1], means[widest]
    return f"No hedge reads between {low:.2f} and {high:.2f}." if high - low > MAX_LEXICON_GAP else None


def betas_present(betas: pl.LazyFrame) -> Finding:
    """Each signal covers at least four answers in five."""
    return scores_present(betas.select("reason", method="signal", score="alpha"))


def editor_succeeds(rewrites: pl.LazyFrame) -> Finding:
    """The editor's text is accepted for most answers."""
    edited = rewrites.filter(pl.col("attempts") > 0, strategy="ralc").select("path", "reason").collect()
    replaced = edited.filter(path="template")
    if replaced.height <= edited.height / 2:
        return None
    reason = commonest_reason(replaced)
    return f"A template replaced the editor on {replaced.height:,} of {edited.height:,} rows: {reason}."
