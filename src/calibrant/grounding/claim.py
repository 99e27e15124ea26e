"""A claim: a part of an answer that can be checked by itself, such as a sentence or a field."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from calibrant.config import Dataset
from calibrant.engines.nli import Pair
from calibrant.grounding.sources import Evidence, Source
from calibrant.grounding.words import Words
from calibrant.judging.wrapping import Span


@dataclass
class Claim:
    """A claim or a field, which is filled in step by step until it is a row of `claim_signals`."""

    text: str | None
    span: Span | None = None
    path: str | None = None  # of a field
    value: Any = None  # of a field
    correct: bool | None = None
    reason: str | None = None
    evidence: str | None = None
    lacking_words: str | None = None
    signals: dict[str, float] = field(default_factory=dict)


class Grounds(NamedTuple):
    """What an answer's claims are checked against, and how."""

    source: Source | None  # the context
    samples: Sequence[str]
    methods: Collection[str]
    dataset: Dataset


@dataclass
class NliQuestion:
    """What is to be put to the NLI model about a claim, and the prefix of the signals that it gives."""

    claim: Claim
    prefix: str
    found: list[tuple[Words, Evidence | None]]  # for each source, the claim in its spelling and any evidence

    @property
    def pairs(self) -> list[Pair]:
        return [(evidence.premise, words.text) for words, evidence in self.found if evidence]
