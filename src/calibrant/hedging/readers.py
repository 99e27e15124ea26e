"""Estimates how sure a text sounds, as a Beta: from the ratings of several models, or from the hedges in the text."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import polars as pl

from calibrant.engines.protocol import Ask, Reply, Request
from calibrant.hedging.betas import fit_beta
from calibrant.hedging.lexicon import NO_HEDGE, shipped_file
from calibrant.hedging.phrases import HedgeFinder, fill_frame
from calibrant.hedging.prompts import render_chat
from calibrant.scoring.method import ScoreOrReason
from calibrant.scoring.numbers import read_confidence
from calibrant.tables import INTEGER, NUMBER, TEXT

RATINGS_SCHEMA = {"text": TEXT, "rater": TEXT, "sample": INTEGER, "rating": NUMBER, "reason": TEXT}
RATING_PATTERN = "(100|[1-9]?[0-9])"  # a whole number from 0 to 100
# A reader takes rows of `text`, `original` (the answer) and `question`. It returns each text's `alpha` and `beta`.
Reader = Callable[[pl.DataFrame], pl.DataFrame]


class RaterEnsemble(NamedTuple):
    """The models that rate how sure a text sounds. They see the text alone: never its label or target confidence."""

    raters: Mapping[str, Ask]
    samples: int  # ratings of each text by each rater

    def rate(self, texts: pl.Series) -> pl.DataFrame:
        """Return a row for each distinct text, rater and sample, with a rating from 0 to 1 or the reason for none."""
        keys = [(text, sample) for text in texts.unique(maintain_order=True) for sample in range(self.samples)]
        requests = [_rating_request(text, sample) for text, sample in keys]
        rows = []
        for rater, ask in self.raters.items():
            replies = ask(requests, f"Rating with {rater}")
            for (text, sample), reply in zip(keys, replies, strict=True):
                rating, reason = _read_rating(reply)
                rows.append((text, rater, sample, rating, reason))
        return pl.DataFrame(rows, RATINGS_SCHEMA, orient="row")

    def read(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the `alpha` and `beta` fitted to all ratings of each row's `text`. This is a `Reader`."""
        betas = self.rate(rows["text"]).group_by("text").agg(**fit_beta(pl.col("rating")))
        return rows.select("text").join(betas, on="text", how="left", maintain_order="left").drop("text")

    def rate_hedges(self, hedges: pl.DataFrame, sentences: int) -> pl.DataFrame:
        """Return ratings of each hedge in that many sentences.

        The sentences make claims that nobody can check, so that a rater has only the hedge to go by.
        """
        statements = shipped_file("statements.csv").head(sentences)
        rows = hedges.select("hedge", "frame").join(statements, how="cross")
        filled = [fill_frame(frame, statement) for frame, statement in rows.select("frame", "statement").iter_rows()]
        texts = pl.Series("text", filled, TEXT)
        return rows.with_columns(texts).join(self.rate(texts), on="text").rename({"text": "sentence"})


def lexicon_reader(lexicon: pl.DataFrame) -> Reader:
    """Return a reader that needs no model: it gives a text the lexicon's Beta for the hedge that it finds there.

    Of several hedges, the least sure one counts. A text with none is a plain assertion.
    """
    finder = HedgeFinder(lexicon["hedge"])
    means = dict(lexicon.select("hedge", "mean").rows())

    def least_sure_hedge(text: str, answer: str, question: str) -> str:
        return min(finder.find_added(text, answer, question), key=lambda hedge: means[hedge], default=NO_HEDGE)

    def read(rows: pl.DataFrame) -> pl.DataFrame:
        hedges = [least_sure_hedge(*row) for row in rows.select("text", "original", "question").iter_rows()]
        keys = pl.DataFrame({"hedge": hedges}, {"hedge": TEXT})
        return keys.join(lexicon, on="hedge", how="left", maintain_order="left").select("alpha", "beta")

    return read


def _rating_request(text: str, sample: int) -> Request:
    chat = render_chat("rate", {"text": text})
    return Request(chat, max_tokens=8, temperature=1.0, sample=sample, pattern=RATING_PATTERN)


def _read_rating(reply: Reply) -> ScoreOrReason:
    if reply.text is None or reply.status == "refused":
        return None, reply.reason
    return read_confidence(reply.text, scale=100, cut_off=reply.status == "truncated")
