"""A source is a text that claims are checked against: a context, or a sample. It is indexed once for them all."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from calibrant.grounding.passages import texts_of
from calibrant.grounding.sentences import split_sentences
from calibrant.grounding.words import Words
from calibrant.values.value import Value, compare

MAX_PASSAGE_CHARS = 400  # a longer sentence is cut into pieces
MAX_EVIDENCE_CHARS = 500
MAX_EVIDENCE_PASSAGES = 5
MIN_GAIN = 0.1  # the share of a claim's weight that a further passage must cover, to join the evidence
# So many passages are looked at for each word. That keeps the time for a claim apart from the length of the source.
MAX_PASSAGES_PER_WORD = 50
PIECE = re.compile(rf"\S.{{0,{MAX_PASSAGE_CHARS}}}(?!\S)|\S{{1,{MAX_PASSAGE_CHARS}}}", re.DOTALL)
MAX_KEYS_SHOWN = 2


class Evidence(NamedTuple):
    text: str  # the passages, in the source's order
    passages: list[Words]  # in the same order
    best: Words  # the one that covers the most of the claim
    covered: frozenset[str]  # the claim's tokens that any of them has

    @property
    def premise(self) -> str:
        """The text for the NLI model: without citations, and with numbers in digits as the claim has them."""
        return " ".join(passage.text for passage in self.passages)


class Source:
    """The passages of a text, a JSON list of passages, or any other JSON, with an index from word to passage."""

    def __init__(self, text: str) -> None:
        self.passages = list(dict.fromkeys(_passages(text)))
        self.words = [Words(passage) for passage in self.passages]
        self.places: dict[str, list[int]] = defaultdict(list)
        for index, words in enumerate(self.words):
            for token in words.written:
                self.places[token].append(index)
        self.places = dict(self.places)

    @cached_property
    def pairs(self) -> set[tuple[str, ...]]:
        return set(chain.from_iterable(words.pairs for words in self.words))

    @cached_property
    def triples(self) -> set[tuple[str, ...]]:
        return set(chain.from_iterable(words.triples for words in self.words))

    def weight(self, token: str) -> float:
        """Return how much a token tells passages apart: its inverse document frequency."""
        return math.log(1 + len(self.passages) / len(self.places.get(token, [0])))

    def gains(self, weights: dict[str, float]) -> Counter[int]:
        """Return, by passage, the total weight of those of the tokens that it has."""
        gains: Counter[int] = Counter()
        for token, weight in weights.items():
            gains.update(dict.fromkeys(self.places[token][:MAX_PASSAGES_PER_WORD], weight))
        return gains

    def look_up(self, claim: Words) -> tuple[Words, Evidence | None]:
        """Return the claim and its evidence. Its values are spelled as that has them, so a spelling costs nothing."""
        evidence = self.evidence(claim)
        if not evidence:
            return claim, None
        text = claim.text
        for value in reversed(claim.values):
            spellings = [each for passage in evidence.passages for each in _spellings_in(passage, value)]
            if spellings and text[value.start : value.end] not in spellings:
                text = text[: value.start] + spellings[0] + text[value.end :]
        if text == claim.text:
            return claim, evidence
        respelled = Words(text)
        return respelled, self.evidence(respelled)

    def evidence(self, claim: Words) -> Evidence | None:
        """Return the few passages that together cover the most of the claim, or None if none shares a word with it."""
        weights = {token: self.weight(token) for token in claim.written if token in self.places}
        least_gain = MIN_GAIN * sum(weights.values())
        chosen: list[int] = []
        covered: set[str] = set()
        room = MAX_EVIDENCE_CHARS
        while len(chosen) < MAX_EVIDENCE_PASSAGES and (
            uncovered := [token for token in weights if token not in covered]
        ):
            gains = self.gains({token: weights[token] for token in uncovered})
            # Of passages that cover as much, the shortest is taken.
            index = max(gains, key=lambda index: (round(gains[index], 6), -len(self.passages[index]), -index))
            if chosen and (gains[index] < least_gain or len(self.passages[index]) > room):
                break
            chosen.append(index)
            covered.update(token for token in uncovered if token in self.words[index].written)
            room -= len(self.passages[index])
        if not chosen:
            return None
        text = " ".join(self.passages[index] for index in sorted(chosen))
        return Evidence(
            text, [self.words[index] for index in sorted(chosen)], self.words[chosen[0]], frozenset(covered)
        )


def _passages(source: str) -> Iterator[str]:
    """Yield the passages of a source: its sentences, and its JSON in words such as "Outdoor seating: no."."""
    for keys, text in texts_of(source):
        sentences = [piece for span in split_sentences(text) for piece in PIECE.findall(span.of(text))]
        if keys and len(sentences) == 1:
            yield f"{' '.join(keys[-MAX_KEYS_SHOWN:]).capitalize()}: {sentences[0].removesuffix('.')}."
        else:
            yield from sentences


def _spellings_in(passage: Words, value: Value) -> Iterator[str]:
    """Yield the ways in which a passage writes a value. "12" may be 12 km, but to write it so would add to it."""
    for other in passage.values:
        if bool(value.units) == bool(other.units) and compare(value, other):
            yield passage.text[other.start : other.end]
