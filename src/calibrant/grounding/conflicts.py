"""Finds where a claim flatly conflicts with its evidence: it says the same, but for a value or its polarity."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product

from calibrant.grounding.sources import Evidence
from calibrant.grounding.words import NOT, Words
from calibrant.values.polarity import are_opposites, has_opposite
from calibrant.values.value import Value, are_alike, compare, is_rounded

# The signals that are 0 where a claim flatly conflicts with its evidence.
CONFLICTS = ("no_added_negation", "no_dropped_negation", "no_changed_number", "no_changed_word")
MIN_SHARE = 0.6  # a passage with less of a claim's words may well be about something else
LOOSE_SHARE = 0.4  # which will do if a value has the same word beside it
NEARLY_ALL = 0.8
MIN_WORDS = 3  # a shorter claim is set only against a passage that is short too
MIN_RUN = 2  # the tokens beside two values that must be the same, for one to stand in the other's place
LIKELY_CONTRADICTION, SURE_CONTRADICTION = 0.5, 0.9
EDGE = ""  # stands before a text's first word, and after its last
Gap = tuple[str, str]


def conflict_signals(claim: Words, evidence: Evidence | None, contradiction: float | None = None) -> dict[str, float]:
    """Return the `CONFLICTS`, each 0 where the claim has that conflict.

    The rules find those in which the wording is nearly the same. `contradiction` is the NLI model's probability, if it
    has read the two. Where it is sure, looser wording will do.
    """
    denies = has_other_value = has_other_word = False
    if evidence:
        share = _share(claim, evidence.passages) if len(claim.written) >= MIN_WORDS else 0
        adds_negation = claim.is_negative and not any(passage.is_negative for passage in evidence.passages)
        denies = has_other_polarity(claim, evidence) or (adds_negation and share >= NEARLY_ALL)
        has_other_value = changes_a_value(claim, evidence) or (
            share >= LOOSE_SHARE and _has_replaced(claim, evidence, 1)
        )
        if share >= MIN_SHARE and (contradiction or 0) >= LIKELY_CONTRADICTION:
            denies |= claim.is_negative and not evidence.best.is_negative
        if share >= MIN_SHARE and (contradiction or 0) >= SURE_CONTRADICTION:
            # A long passage often denies something else.
            denies |= (
                not claim.is_negative and evidence.best.is_negative and _share(claim, [evidence.best]) >= NEARLY_ALL
            )
            has_other_value |= _has_replaced(claim, evidence, 0)
            has_other_word = not (denies or has_other_value) and _changes_one_word(claim, evidence.best)
    found = (denies and claim.is_negative, denies and not claim.is_negative, has_other_value, has_other_word)
    return {name: float(not is_found) for name, is_found in zip(CONFLICTS, found, strict=True)}


def changes_a_value(claim: Words, evidence: Evidence) -> bool:
    """Whether the evidence has another value in the very place of one of the claim's."""
    if not claim.values or _share(claim, evidence.passages) < MIN_SHARE:
        return False
    for place, value in _values(claim):
        same, other = -1, -1  # the longest run around a value that may be this one, and around a rival
        for passage in evidence.passages:
            for its_place, its_value in _values(passage):
                run = _run(claim.parts, place, passage.parts, its_place)
                if not _differ(value, its_value):
                    same = max(same, run)
                elif _is_rival(value, its_value) and _share(claim, [passage]) >= MIN_SHARE:
                    other = max(other, max(run, MIN_RUN) if _has_same_digits(value, its_value) else run)
        # If the evidence has the value too, but of something else, the rival must fit nearly the whole claim.
        if other >= MIN_RUN and (same < 0 or other >= max(same + 1, NEARLY_ALL * (len(claim.parts) - 1))):
            return True
    return False


def has_other_polarity(claim: Words, evidence: Evidence) -> bool:
    """Whether a passage has the claim's words, but only one of the two denies them, and no other passage agrees."""
    verdicts = {_is_turned_round(claim, passage) for passage in evidence.passages}
    return True in verdicts and False not in verdicts


def _changes_one_word(claim: Words, passage: Words) -> bool:
    """Whether the passage has all of the claim's words but one, in the same order."""
    return len(claim.written.keys() - passage.written.keys()) == 1 and len(claim.pairs - passage.pairs) <= 2


def _is_turned_round(claim: Words, passage: Words) -> bool | None:
    """Return whether the passage says the reverse of the claim, or None if it says something else."""
    own, theirs = _spelled(claim), _spelled(passage)
    if len(own.keys() & theirs.keys()) < NEARLY_ALL * len(own) - 1:
        return None
    # The opposite of one of the claim's words is read as that word, denied. "Does not go" changes the form of "goes".
    stand_ins: dict[str, tuple[str, ...]] = {}
    for token, its_token in product(sorted(own.keys() - theirs.keys()), sorted(theirs.keys() - own.keys())):
        if are_opposites(own[token], theirs[its_token]):
            stand_ins[its_token] = (NOT, token)
        elif token[:-1] == its_token or its_token[:-1] == token:
            stand_ins[its_token] = (token,)
    its_tokens = [
        each for token in passage.tokens if token == NOT or token in theirs for each in stand_ins.get(token, (token,))
    ]
    shared = own.keys() & set(its_tokens)
    if len(shared) < NEARLY_ALL * len(own) or (len(own) < MIN_WORDS and len(shared) < len(theirs) / 2):
        return None
    stated, denied = _gaps([token for token in claim.tokens if token == NOT or token in own])
    stated_there, denied_there = _gaps(its_tokens)
    only_here, only_there = denied - denied_there, {gap for gap in denied_there - denied if not shared.isdisjoint(gap)}
    if bool(only_here) == bool(only_there):  # "no parking is available" is "parking is not available"
        return False
    return bool((only_here - stated) & stated_there or (only_there - stated_there) & stated) or None


def _spelled(words: Words) -> dict[str, str]:
    """Return how each word that bears on the meaning was written. "Before" and "after" do."""
    return {token: token for token in words.tokens if has_opposite(token)} | words.written


def _gaps(tokens: Sequence[str]) -> tuple[set[Gap], set[Gap]]:
    """Return the pairs of neighbouring words that are stated, and those that have a negation between them."""
    places = [-1, *(place for place, token in enumerate(tokens) if token != NOT), len(tokens)]
    padded = [*tokens, EDGE]
    stated: set[Gap] = set()
    denied: set[Gap] = set()
    for start, end in pairwise(places):
        negations = end - start - 1
        (denied if negations % 2 else stated).add((padded[start], padded[end]))
    return stated, denied


def _values(words: Words) -> Iterator[tuple[int, Value]]:
    return ((place, part) for place, part in enumerate(words.parts) if isinstance(part, Value))


def _run(parts: Sequence[str | Value], place: int, others: Sequence[str | Value], its_place: int) -> int:
    """Return how many of the tokens before and after two values are the same, up to the first that is not."""
    count = 0
    for step in (-1, 1):
        here, there = place + step, its_place + step
        while 0 <= here < len(parts) and 0 <= there < len(others) and _is_same_part(parts[here], others[there]):
            count, here, there = count + 1, here + step, there + step
    return count


def _is_same_part(one: str | Value, other: str | Value) -> bool:
    return one == other or (isinstance(one, Value) and isinstance(other, Value))


def _differ(value: Value, other: Value) -> bool:
    """A claim may round a number, and put "over" for "at least"."""
    if {value.comparison, other.comparison} in ({">", "≥"}, {"<", "≤"}):
        value = replace(value, comparison=other.comparison)
    return compare(value, other) is False and not is_rounded(value, other)


def _has_replaced(claim: Words, evidence: Evidence, min_run: int) -> bool:
    """Whether the evidence lacks a value, and has a rival that the claim lacks, with so many of its neighbours."""
    known = [(passage, *each) for passage in evidence.passages for each in _values(passage)]
    lacking = [each for each in _values(claim) if all(_differ(each[1], other) for *_, other in known)]
    return any(
        _is_rival(value, rival)
        and _run(claim.parts, place, passage.parts, its_place) >= min_run
        and all(_differ(own, rival) for own in claim.values)
        for (place, value), (passage, its_place, rival) in product(lacking, known)
    )


def _is_rival(value: Value, other: Value) -> bool:
    """Whether two different values could be of the same thing. A year is no rival of a count, nor that of a price."""
    if not are_alike(value, other):
        return False
    is_same_sort = value.is_year == other.is_year and bool(value.units) == bool(other.units)
    return is_same_sort or "date" in (value.kind, other.kind) or _has_same_digits(value, other)


def _has_same_digits(one: Value, other: Value) -> bool:
    """Whether only a sign, a scale, a unit or a bound can tell them apart."""
    own, theirs = ([char for char in value.written if char.isdigit()] for value in (one, other))
    return own == theirs


def _share(claim: Words, passages: Sequence[Words]) -> float:
    """Return the share of the claim's words, without its values, that the passages have."""
    words = {part for part in claim.parts if isinstance(part, str) and part in claim.written}
    return sum(any(word in passage.written for passage in passages) for word in words) / len(words) if words else 1
