"""Put a project's raters, editor and lexicon to work: rate hedges, fit the lexicon and reword answers."""

from dataclasses import dataclass

import polars as pl

from calibrant.config import Model, Task
from calibrant.config.project import Project
from calibrant.engines.model_pool import ModelPool
from calibrant.engines.protocol import Ask
from calibrant.hedging.lexicon import OWN_RATER, all_hedges, fit_lexicon, shipped_lexicon
from calibrant.hedging.own_hedges import read_own_hedges
from calibrant.hedging.readers import RaterEnsemble, lexicon_reader
from calibrant.hedging.rewriting import Rewriter
from calibrant.hedging.tables import HEDGE_RATINGS, REWRITES
from calibrant.tables import ANSWER_KEY


@dataclass
class Hedger:
    project: Project
    model_pool: ModelPool

    def rate_hedges(self) -> pl.DataFrame:
        """Return the rows of `hedge_ratings`: the ratings from the user's own file, and those of the rater models."""
        settings = self.project.settings.hedging
        own_hedges = self._own_hedges()
        by_readers = own_hedges.drop_nulls("rating").with_columns(
            rater=pl.lit(OWN_RATER), sample=pl.int_range(pl.len()).over("hedge")
        )
        to_rate = all_hedges(own_hedges)
        if settings.lexicon == "shipped":
            # The surveyed hedges are rated too, to check the raters against people.
            unrated = pl.col("alpha").is_null() & ~pl.col("hedge").is_in(by_readers["hedge"].implode())
            to_rate = to_rate.filter(unrated | pl.col("source").eq_missing("people"))
        by_models = self.raters().rate_hedges(to_rate, settings.sentences)
        ratings = pl.concat([HEDGE_RATINGS.conform(by_readers), HEDGE_RATINGS.conform(by_models)])
        survey = shipped_lexicon().filter(source="people").select("hedge", people_mean="mean")
        return ratings.update(survey, on="hedge")

    def fit_lexicon(self, ratings: pl.DataFrame) -> tuple[pl.DataFrame, str | None]:
        """Return the rows of `hedge_lexicon`, and a note on any hedges that had to be left out."""
        hedges = all_hedges(self._own_hedges())
        lexicon = fit_lexicon(hedges, ratings, self.project.settings.hedging.lexicon == "raters")
        unrated = ", ".join(hedges.join(lexicon, on="hedge", how="anti")["hedge"].sort())
        note = f"Left out of the lexicon until they have a rating or a rater: {unrated}." if unrated else None
        return lexicon, note

    def rewrite(self, answers: pl.DataFrame, betas: pl.DataFrame, lexicon: pl.DataFrame, task: Task) -> pl.DataFrame:
        """Return the rows of `rewrites`. `answers` must have their examples' columns too."""
        settings = self.project.settings.hedging
        targets = betas.filter(signal=settings.signal).select(*ANSWER_KEY, alpha="scaled_alpha", beta="scaled_beta")
        rows = answers.join(targets, on=ANSWER_KEY, how="left").sort(ANSWER_KEY)
        rewriter = self.rewriter(lexicon, task)
        reader = "raters" if settings.raters else "lexicon"
        parts = [
            rewriter.rewrite(rows, strategy).with_columns(signal=pl.lit(settings.signal), reader=pl.lit(reader))
            for strategy in settings.chosen_strategies
        ]
        return pl.concat(map(REWRITES.conform, parts))

    def rewriter(self, lexicon: pl.DataFrame, task: Task) -> Rewriter:
        settings = self.project.settings.hedging
        reader = self.raters().read if settings.raters else lexicon_reader(lexicon)
        editor = self._ask(settings.editor) if settings.editor else None
        return Rewriter(lexicon, settings, reader, editor, task)

    def raters(self) -> RaterEnsemble:
        settings = self.project.settings.hedging
        raters: dict[str, Ask] = {}
        for position, rater in enumerate(settings.raters, 1):
            name = rater if isinstance(rater, str) else rater.model
            if name in raters:
                name = f"{name} ({position})"
            raters[name] = self._ask(rater)
        return RaterEnsemble(raters, settings.ratings)

    def _own_hedges(self) -> pl.DataFrame:
        return read_own_hedges(self.project.root, self.project.settings.hedging.hedges)

    def _ask(self, model: Model | str) -> Ask:
        return self.model_pool.client(self.project.settings.resolve_model(model)).ask
