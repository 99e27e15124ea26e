"""The lexicon: the one that ships, anchored in people's readings, and a project's own on top of it."""

from functools import cache
from importlib.resources import files

import numpy as np
import polars as pl

from calibrant.hedging.betas import CONCENTRATION, LEAST_MEAN, MEAN, fit_to, with_moments
from calibrant.tables import HEDGE_LEXICON

PLAIN = "(no hedge)"
OWN_RATER = "your readers"
CLAIM = "{claim}"
RATING = pl.col("rating")


def shipped_file(name: str) -> pl.DataFrame:
    """data/README.md says where each comes from."""
    return pl.read_csv((files("calibrant.hedging") / "data" / name).read_bytes())


@cache
def shipped_lexicon() -> pl.DataFrame:
    return extend(shipped_file("hedges.csv"), shipped_file("survey.csv"))


def extend(hedges: pl.DataFrame, survey: pl.DataFrame) -> pl.DataFrame:
    """A surveyed hedge has people's Beta. Any other has a model's rating, corrected by how it erred on those.

    The correction is a straight line between the logits of the means, and one factor for the deviations.
    """
    rows = hedges.join(survey, on="surveyed_as", how="left", maintain_order="left")
    rated, deviation = _logit((RATING / 100).clip(LEAST_MEAN, 1 - LEAST_MEAN)), pl.col("spread") / 100
    known = rows.drop_nulls("alpha")
    slope, intercept = np.polyfit(known.select(rated).to_series(), known.select(_logit(MEAN)).to_series(), deg=1)
    widening = known.select(((MEAN * (1 - MEAN) / (CONCENTRATION + 1)).sqrt() / deviation).log().mean().exp()).item()
    guessed = with_moments(1 / (1 + (-intercept - slope * rated).exp()), (widening * deviation) ** 2)
    source = pl.when(pl.col("alpha").is_null()).then(pl.lit("model-labelled")).otherwise(pl.lit("people"))
    rows = rows.with_columns(source=source, **{name: pl.coalesce(name, guess) for name, guess in guessed.items()})
    return HEDGE_LEXICON.conform(rows.with_columns(mean=MEAN))


def all_hedges(own: pl.DataFrame) -> pl.DataFrame:
    """The shipped entries and the user's hedges, whose frames win. A hedge without one is put in brackets."""
    frames = own.group_by("hedge", maintain_order=True).agg(pl.col("frame").drop_nulls().first())
    in_brackets = pl.lit(f"{CLAIM} (") + pl.col("hedge") + ")."
    return shipped_lexicon().update(frames, on="hedge", how="full").with_columns(pl.col("frame").fill_null(in_brackets))


def fit_lexicon(hedges: pl.DataFrame, ratings: pl.DataFrame, raters_decide: bool) -> pl.DataFrame:
    """The user's own readers come first. The raters come before what ships if they decide, and else after it."""

    def fitted(rows: pl.DataFrame, source: str) -> pl.DataFrame:
        betas = rows.drop_nulls("rating").group_by("hedge").agg(**fit_to(RATING), ratings=pl.len())
        return betas.with_columns(source=pl.lit(source))

    own, rated = (
        fitted(ratings.filter(rater=OWN_RATER), "people"),
        fitted(ratings.remove(rater=OWN_RATER), "model-labelled"),
    )
    if not raters_decide:
        rated = rated.join(hedges.drop_nulls("alpha"), on="hedge", how="anti")
    lexicon = hedges.update(rated, on="hedge").update(own, on="hedge")
    return lexicon.drop_nulls("alpha").with_columns(mean=MEAN)


def _logit(share: pl.Expr) -> pl.Expr:
    return (share / (1 - share)).log()
