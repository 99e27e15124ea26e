"""Builds the lexicon, which has a frame and a Beta distribution for each hedge.

A frame is a sentence that uses the hedge, such as "It is likely that {claim}.". The shipped lexicon is anchored in a
survey of people's readings. A project can add its own hedges and ratings to it.
"""

from functools import cache
from importlib.resources import files

import numpy as np
import polars as pl

from calibrant.hedging.betas import CONCENTRATION, MEAN, MIN_MEAN, fit_beta, with_moments
from calibrant.hedging.tables import HEDGE_LEXICON

NO_HEDGE = "(no hedge)"  # the lexicon's entry for a plain assertion
OWN_RATER = "your readers"  # the `rater` of the ratings in the user's own file
CLAIM = "{claim}"  # the place in a frame where the statement goes
RATING = pl.col("rating")


def shipped_file(name: str) -> pl.DataFrame:
    """Read one of the CSV files in `data/`, whose README says where each comes from."""
    return pl.read_csv((files("calibrant.hedging") / "data" / name).read_bytes())


@cache
def shipped_lexicon() -> pl.DataFrame:
    return extend(shipped_file("hedges.csv"), shipped_file("survey.csv"))


def extend(hedges: pl.DataFrame, survey: pl.DataFrame) -> pl.DataFrame:
    """Return a lexicon that extends the survey's few phrases to all the hedges.

    A surveyed hedge gets the Beta of people's readings. Any other gets a language model's estimate of readers' mean and
    standard deviation, corrected by how that model erred on the surveyed hedges. The correction is a straight line
    between the logits of the means, and one factor for the standard deviations.
    """
    rows = hedges.join(survey, on="surveyed_as", how="left", maintain_order="left")
    surveyed = rows.drop_nulls("alpha")

    model_logit = _logit((RATING / 100).clip(MIN_MEAN, 1 - MIN_MEAN))  # the file has percentages
    logits = surveyed.select(model=model_logit, people=_logit(MEAN))
    slope, intercept = np.polyfit(logits["model"], logits["people"], deg=1)
    corrected_mean = 1 / (1 + (-intercept - slope * model_logit).exp())

    model_std = pl.col("spread") / 100
    people_std = (MEAN * (1 - MEAN) / (CONCENTRATION + 1)).sqrt()
    std_factor = surveyed.select((people_std / model_std).log().mean().exp()).item()  # a geometric mean
    estimated = with_moments(corrected_mean, (std_factor * model_std) ** 2)

    rows = rows.with_columns(
        source=pl.when(pl.col("alpha").is_null()).then(pl.lit("model-labelled")).otherwise(pl.lit("people")),
        alpha=pl.coalesce("alpha", estimated["alpha"]),
        beta=pl.coalesce("beta", estimated["beta"]),
    )
    return HEDGE_LEXICON.conform(rows.with_columns(mean=MEAN))


def all_hedges(own: pl.DataFrame) -> pl.DataFrame:
    """Return the shipped lexicon together with the user's `own` hedges, which have no Beta yet if they are new.

    A frame of the user's replaces the shipped one. A hedge that has no frame follows the claim, in brackets.
    """
    frames = own.group_by("hedge", maintain_order=True).agg(pl.col("frame").drop_nulls().first())
    default_frame = pl.lit(f"{CLAIM} (") + pl.col("hedge") + ")."
    hedges = shipped_lexicon().update(frames, on="hedge", how="full")
    return hedges.with_columns(pl.col("frame").fill_null(default_frame))


def fit_lexicon(hedges: pl.DataFrame, ratings: pl.DataFrame, raters_decide: bool) -> pl.DataFrame:
    """Return the hedges with Betas fitted to their ratings. A hedge that still has no Beta is left out.

    The ratings of the user's own readers replace all others. Those of the rater models replace the shipped Betas if
    `raters_decide`, and otherwise count only for hedges that have none.
    """
    by_people = _fit_ratings(ratings.filter(rater=OWN_RATER), source="people")
    by_models = _fit_ratings(ratings.remove(rater=OWN_RATER), source="model-labelled")
    if not raters_decide:
        by_models = by_models.join(hedges.drop_nulls("alpha"), on="hedge", how="anti")
    lexicon = hedges.update(by_models, on="hedge").update(by_people, on="hedge")
    return lexicon.drop_nulls("alpha").with_columns(mean=MEAN)


def _fit_ratings(ratings: pl.DataFrame, source: str) -> pl.DataFrame:
    betas = ratings.drop_nulls("rating").group_by("hedge").agg(**fit_beta(RATING), ratings=pl.len())
    return betas.with_columns(source=pl.lit(source))


def _logit(probability: pl.Expr) -> pl.Expr:
    return (probability / (1 - probability)).log()
