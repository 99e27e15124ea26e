"""Findings on training and on hedging."""

import polars as pl

from calibrant.steps.checks.findings import NULL_SHARE, Finding, commonest, null_scores

COLLAPSED_SHARE = 0.95
RATER_ERROR, RATER_AGREEMENT, WIDEST_GAP = 0.15, 0.8, 0.15


def collapsed(runs: pl.LazyFrame) -> Finding:
    collapsed = runs.filter("in_use", pl.col("commonest_share") >= COLLAPSED_SHARE).collect()
    remedy = "Train for more epochs or on more labels, or raise doubt.entropy."
    return (
        f"The trained policy has collapsed: it states one number for nearly all answers. {remedy}"
        if collapsed.height
        else None
    )


def diverged(steps: pl.LazyFrame) -> Finding:
    count = steps.filter(pl.col("run") == pl.col("run").max(), ~pl.col("reward").is_finite()).collect().height
    return f"The reward was not a number on {count:,} steps. Lower doubt.learning_rate." if count else None


def weak_raters(ratings: pl.LazyFrame) -> Finding:
    models = ratings.drop_nulls(["sentence", "people_mean"])
    means = models.group_by("rater", "hedge").agg(
        pl.col("rating", "people_mean").mean(), read=pl.col("rating").count() / pl.len()
    )
    raters = means.group_by("rater").agg(
        error=(pl.col("rating") - pl.col("people_mean")).abs().mean().fill_null(1),
        agreement=pl.corr("rating", "people_mean", method="spearman").fill_nan(0).fill_null(0),
        read=pl.col("read").mean(),
    )
    weak = (pl.col("error") > RATER_ERROR) | (pl.col("agreement") < RATER_AGREEMENT) | (pl.col("read") < 1 - NULL_SHARE)
    lines = [
        f"The rater {rater} is too weak to trust. On the surveyed phrases it is {error:.2f} from people's readings, "
        f"with a rank correlation of {agreement:.2f}, and gave a number {read:.0%} of the time."
        for rater, error, agreement, read in raters.filter(weak).sort("rater").collect().rows()
    ]
    return "\n".join(lines) or None


def gaps(lexicon: pl.LazyFrame) -> Finding:
    means = pl.Series([0.0, *lexicon.collect()["mean"].sort(), 1.0])
    at = means.diff().arg_max() or 1
    return (
        f"No hedge reads between {means[at - 1]:.2f} and {means[at]:.2f}."
        if means[at] - means[at - 1] > WIDEST_GAP
        else None
    )


def missing_betas(betas: pl.LazyFrame) -> Finding:
    return null_scores(betas.select("reason", method="signal", score="alpha"))


def editor_fails(rewrites: pl.LazyFrame) -> Finding:
    tried = rewrites.filter(pl.col("attempts") > 0, strategy="ralc").select("path", "reason").collect()
    if (fallen := tried.filter(path="template")).height <= tried.height / 2:
        return None
    return f"A template replaced the editor on {fallen.height:,} of {tried.height:,} rows: {commonest(fallen)}."
