"""The free signals of a claim: how much of its wording a source has. Higher means better supported."""

from collections.abc import Collection, Container, Iterator, Sequence
from statistics import fmean
from typing import Any

from calibrant.grounding.sources import Evidence, Source
from calibrant.grounding.words import NOT, Words

MIN_SHARE_TO_CONFLICT = 0.6  # a passage with less of a claim's words may well be about something else
NEGATION_REACH = 5  # tokens


def overlap_signals(claim: Words, source: Source, evidence: Evidence | None) -> dict[str, float]:
    """Return the signals by name."""
    words = claim.written.keys()
    covered = evidence.covered if evidence else frozenset()
    best = evidence.best.written if evidence else {}
    return {
        "words_found": _share(words, source.places),
        "words_lacking": -_lacking(words, source.places),
        "longest_gap": -_longest_gap(claim, source),
        "pairs_found": _share(claim.pairs, source.pairs),
        "triples_found": _share(claim.triples, source.triples),
        "numbers_lacking": -_lacking(claim.numbers, source.places),
        "names_lacking": -_lacking(claim.names, source.places),
        "words_in_evidence": _share(words, covered),
        "words_in_one_passage": _share(words, best),
        "same_numbers": float(not (evidence and _has_other_number(claim, evidence))),
        "same_polarity": float(not (evidence and _has_other_polarity(claim, evidence.best))),
    }


def sample_signals(claim: Words, question: Words, samples: Sequence[Source]) -> dict[str, float]:
    """Return in what share of the samples the claim's words, and its names and numbers, turn up.

    Every sample repeats the question's words, so those are left out.
    """
    shares = {
        token: fmean(token in sample.places for sample in samples)
        for token in claim.written
        if token not in question.written
    }
    signals = {"samples_rarest_word": min(shares.values(), default=1)}
    if facts := [shares[token] for token in (claim.names | claim.numbers) & shares.keys()]:
        signals |= {"samples_rarest_fact": min(facts), "samples_facts_found": fmean(sorted(facts))}
    return signals


def lacking_words(claim: Words, source: Source) -> str:
    """Return the claim's words that the source lacks. Some, such as "overall", turn out to be harmless."""
    return " ".join(written for token, written in claim.written.items() if token not in source.places)


def _lacking(items: Collection[Any], found: Container[Any]) -> int:
    return sum(item not in found for item in items)


def _share(items: Collection[Any], found: Container[Any]) -> float:
    return 1 - _lacking(items, found) / len(items) if items else 1.0


def _longest_gap(claim: Words, source: Source) -> int:
    """Return the most content words in a row that the source lacks."""
    longest = run = 0
    for token in claim.content:
        run = 0 if token in source.places else run + 1
        longest = max(longest, run)
    return longest


def _has_other_number(claim: Words, evidence: Evidence) -> bool:
    """Whether the evidence says much the same as the claim, but lacks one of its numbers."""
    is_close = _share(claim.written.keys() - claim.numbers, evidence.covered) >= MIN_SHARE_TO_CONFLICT
    return is_close and not claim.numbers <= evidence.covered


def _has_other_polarity(claim: Words, passage: Words) -> bool:
    """Whether the two say much the same, but one denies a word that the other has and does not deny."""
    if max(_share(claim.written, passage.written), _share(passage.written, claim.written)) < MIN_SHARE_TO_CONFLICT:
        return False
    for one, other in ((claim, passage), (passage, claim)):
        denied_by_other = {token for denied in _denials(other) for token in denied}
        for denied in _denials(one):
            if denied and denied[0] in other.written and denied_by_other.isdisjoint(denied):
                return True
    return False


def _denials(words: Words) -> Iterator[list[str]]:
    """Yield the words that each negation is about: the next few, or in "Parking: no" the one before."""
    for position, token in enumerate(words.tokens):
        if token != NOT:
            continue
        following = words.tokens[position + 1 : position + 1 + NEGATION_REACH]
        yield [token for token in following if token in words.written] if following else words.content[-1:]
