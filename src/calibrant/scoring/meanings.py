"""Which of a question's answers mean the same. The NLI model reads only the pairs that a method asks about."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.scoring.method import MethodInputs
from calibrant.scoring.prompts import Row
from calibrant.scoring.samples import FEWEST_SAMPLES, TOO_FEW, samples_of
from calibrant.tables import ANSWER_KEY

ENTAILMENT, NEUTRAL, CONTRADICTION = range(3)
MOST_SAMPLES = 100  # the pairs grow as their square
TOO_MANY = f"there are more than the limit of {MOST_SAMPLES} samples"


@dataclass(eq=False)
class Spread:
    """An answer and then its samples. Those that differ only in spelling are one text."""

    texts: list[str]  # each after the question
    members: NDArray[np.int64]  # for the answer and each sample, its text
    likelihoods: NDArray[np.float64]  # the samples' mean log-probabilities
    relations: NDArray[np.float64]  # by premise, hypothesis and relation; NaN until it is read

    @classmethod
    def of(cls, row: Row) -> "Spread":
        forms = [row["own"], *row["other"]] if row["own"] else [""] * (1 + len(row["other"]))
        # Each blank stands alone. Beside a blank answer, the samples' agreement with each other says nothing.
        keys = [form or at for at, form in enumerate(forms)]
        spellings: dict[str | int, str] = {}
        for key, text in zip(keys, [row["answer"], *row["sampled"]], strict=True):
            spellings.setdefault(key, text)
        places = {key: at for at, key in enumerate(spellings)}
        relations = np.full((len(places), len(places), 3), np.nan)
        # A label or a blank is at odds with every other text.
        settled = np.array([bool(row["labels"]) or isinstance(key, int) for key in places])
        relations[settled] = relations[:, settled] = np.eye(3)[CONTRADICTION]
        relations[np.diag_indices(len(places))] = np.eye(3)[ENTAILMENT]
        texts = [f"{row['question']} {text}" for text in spellings.values()]
        return cls(texts, np.array([places[key] for key in keys]), np.array(row["likelihood"], float), relations)

    def among_members(self) -> NDArray[np.float64]:
        return self.relations[np.ix_(self.members, self.members)]

    def entails(self, premise: int, hypothesis: int) -> bool:
        return bool(self.relations[premise, hypothesis].argmax() == ENTAILMENT)


Link = tuple[Spread, int, int]  # a premise and a hypothesis, among a spread's texts


class Meanings:
    """All answers' spreads. Each step batches its pairs across questions."""

    def __init__(self, evidence: MethodInputs) -> None:
        self._entailer = evidence.nli_model
        rows = (
            evidence.once(samples_of)
            .filter(pl.col("kind") != "answer_set")
            .group_by(ANSWER_KEY, maintain_order=True)
            .agg(pl.col("question", "answer", "own", "labels").first(), "sampled", "other", "likelihood")
        )
        count = pl.col("sampled").list.len()
        reason = pl.when(count < FEWEST_SAMPLES).then(pl.lit(TOO_FEW)).when(count > MOST_SAMPLES).then(pl.lit(TOO_MANY))
        self.unscored = rows.select(*ANSWER_KEY, reason=reason).drop_nulls("reason")
        self.rows = rows.filter(reason.is_null())
        self.spreads = [*map(Spread.of, self.rows.iter_rows(named=True))]

    def read_all(self) -> None:
        self._read((spread, a, b) for spread in self.spreads for a, b in np.ndindex(spread.relations.shape[:2]))

    def read_against_answers(self) -> None:
        links = [(spread, at) for spread in self.spreads for at in range(len(spread.texts))]
        self._read(link for spread, at in links for link in ((spread, 0, at), (spread, at, 0)))

    @cached_property
    def clusters(self) -> dict[Spread, NDArray[np.int64]]:
        """Each member's meaning. In each round, the first text left gathers those that it entails both ways."""
        found = {spread: np.arange(len(spread.texts)) for spread in self.spreads}
        left = {spread: list(range(len(spread.texts))) for spread in self.spreads}
        while left := {spread: texts for spread, texts in left.items() if len(texts) > 1}:
            links = [(spread, texts[0], other) for spread, texts in left.items() for other in texts[1:]]
            for _direction in range(2):
                self._read(links)
                links = [(spread, second, first) for spread, first, second in links if spread.entails(first, second)]
            for spread, first, other in links:
                found[spread][other] = first
                left[spread].remove(other)
            left = {spread: texts[1:] for spread, texts in left.items()}
        return {spread: meanings[spread.members] for spread, meanings in found.items()}

    def _read(self, links: Iterable[Link]) -> None:
        unread = [(spread, a, b) for spread, a, b in links if np.isnan(spread.relations[a, b, 0])]
        relations = self._entailer.relate([(spread.texts[a], spread.texts[b]) for spread, a, b in unread])
        for (spread, a, b), relation in zip(unread, relations, strict=True):
            spread.relations[a, b] = relation
