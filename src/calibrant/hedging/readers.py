"""How sure a text sounds: to an ensemble of raters, or by the hedges that the lexicon finds in it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import polars as pl

from calibrant.engines.protocol import Ask, Reply
from calibrant.hedging.betas import fit_to
from calibrant.hedging.lexicon import PLAIN, shipped_file
from calibrant.hedging.phrases import Finder, fill
from calibrant.hedging.prompts import request
from calibrant.scoring.method import Scored
from calibrant.scoring.numbers import read_confidence
from calibrant.tables import INTEGER, NUMBER, TEXT

RATINGS = {"text": TEXT, "rater": TEXT, "sample": INTEGER, "rating": NUMBER, "reason": TEXT}
# From rows of `text`, `original` and `question`, to the `alpha` and `beta` of each, in order.
Reader = Callable[[pl.DataFrame], pl.DataFrame]


class Ensemble(NamedTuple):
    """Raters see the text alone: never the label, and never the confidence that it should have."""

    raters: Mapping[str, Ask]
    samples: int

    def rate(self, texts: pl.Series) -> pl.DataFrame:
        asked = [(text, sample) for text in texts.unique(maintain_order=True) for sample in range(self.samples)]
        form = {"max_tokens": 8, "temperature": 1.0, "pattern": "(100|[1-9]?[0-9])"}
        requests = [request("rate", {"text": text}, sample=sample, **form) for text, sample in asked]
        rows = [
            (text, rater, sample, *_rating(reply))
            for rater, ask in self.raters.items()
            for (text, sample), reply in zip(asked, ask(requests, f"Rating with {rater}"), strict=True)
        ]
        return pl.DataFrame(rows, RATINGS, orient="row")

    def read(self, rows: pl.DataFrame) -> pl.DataFrame:
        betas = self.rate(rows["text"]).group_by("text").agg(**fit_to(pl.col("rating")))
        return rows.select("text").join(betas, on="text", how="left", maintain_order="left").drop("text")

    def rate_hedges(self, hedges: pl.DataFrame, sentences: int) -> pl.DataFrame:
        """Each in statements that nobody can check, so that only the hedge is there to be judged."""
        placed = hedges.select("hedge", "frame").join(shipped_file("statements.csv").head(sentences), how="cross")
        texts = pl.Series("text", [fill(*row) for row in placed.select("frame", "statement").rows()], TEXT)
        return placed.with_columns(texts).join(self.rate(texts), on="text").rename({"text": "sentence"})


def lexicon_reader(lexicon: pl.DataFrame) -> Reader:
    """Of several hedges, the least sure one counts. A text with none is a plain assertion."""
    finder, means = Finder(lexicon["hedge"]), dict(lexicon.select("hedge", "mean").rows())

    def read(rows: pl.DataFrame) -> pl.DataFrame:
        found = (finder.added(*row) or [PLAIN] for row in rows.select("text", "original", "question").iter_rows())
        hedges = pl.DataFrame({"hedge": [min(each, key=means.__getitem__) for each in found]}, {"hedge": TEXT})
        return hedges.join(lexicon, on="hedge", how="left", maintain_order="left").select("alpha", "beta")

    return read


def _rating(reply: Reply) -> Scored:
    if reply.text is None or reply.status == "refused":
        return None, reply.reason
    return read_confidence(reply.text, 100, cut_off=reply.status == "truncated")
