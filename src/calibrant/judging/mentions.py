"""Finds where an answer mentions a term of the gold, and how closely."""

from enum import IntEnum
from typing import NamedTuple

import regex
from rapidfuzz.distance import DamerauLevenshtein

from calibrant.judging.dates import DateParts
from calibrant.judging.quantities import Quantity, is_equal
from calibrant.judging.terms import Passage, Term, fold


class Likeness(IntEnum):
    """How alike two terms are, from least to most."""

    DIFFERENT = 0
    DOUBTFUL = 1  # it may be the same, or not
    COARSER = 2  # the same date, with fewer of its parts
    SAME = 3


YEARS = range(1000, 2100)
MIN_MISSPELT_LETTERS = 8  # shorter words that are one letter apart are different words, such as Iran and Iraq
ROOT_LENGTH = 7  # words that share so many first letters may be forms of one, such as Manchuria and Manchurian
LATIN_ENDING = regex.compile(r"(?<=\w{6})(?:on|um|us|a|i)$")  # mitochondrion, mitochondria
# In a script without spaces, a short word may be part of a longer one. These characters stand between words.
PARTICLES = frozenset("是为為在的了于於叫和与與或即有称稱做作由从到就应该选市省县縣国國州区區府県都先生氏様")
# Endings such as "city", "river" or "Mr", which an answer may leave off.
SUFFIXES = regex.compile(r"[市省县縣国國州区區都府県山河川语語시도]|先生")
MIN_UNAMBIGUOUS_CHARS = 3  # a Han word of this length is unlikely to be part of another
HAN = regex.compile(r"\p{Han}")
KATAKANA = regex.compile(r"[\p{Katakana}ー]")
HANGUL = regex.compile(r"\p{Hangul}")


class Mentions(NamedTuple):
    """The terms of a passage that are most like some term, and how alike they are."""

    likeness: Likeness
    terms: list[Term]

    @property
    def is_same(self) -> bool:
        return self.likeness is Likeness.SAME


def find_mentions(target: Term, passage: Passage) -> Mentions:
    """Return the passage's terms that are most like the target. There are none if all are different from it."""
    is_ordinary_word = not (target.is_fact or target.is_unspaced)
    if is_ordinary_word:
        if same_stem := passage.by_key.get(target.key.lower()):
            return Mentions(Likeness.SAME, same_stem)
        if len(target.written) < MIN_MISSPELT_LETTERS:
            return Mentions(Likeness.DIFFERENT, [])
    compared = [(_likeness(target, term), term) for term in passage.content]
    best = max((likeness for likeness, _ in compared), default=Likeness.DIFFERENT)
    if best is Likeness.DIFFERENT:
        return Mentions(best, [])
    return Mentions(best, [term for likeness, term in compared if likeness is best])


def is_same_kind(one: Term, other: Term) -> bool:
    """Return whether the terms are two dates, two numbers, two names or two ordinary words."""
    return _kind(one) == _kind(other)


def is_year(term: Term) -> bool:
    return bool(term.quantity and term.written.isdigit() and int(term.written) in YEARS and term.quantity.unit is None)


def spelled_together(gold_terms: list[Term], answer: Passage) -> list[Term]:
    """Return the answer's terms that spell the whole gold with other breaks, or as an acronym or its expansion.

    Examples are "Spiderman" for "Spider-Man", and "USA" for "United States".
    """
    letters = "".join(fold(term.written) for term in gold_terms)
    if any(term.is_unspaced or term.date for term in gold_terms) or not regex.search(r"\p{L}", letters):
        return []
    max_terms = len(gold_terms) + 2  # the answer may break the gold in two more places
    for first in range(len(answer.content)):
        spelled = ""
        for count, term in enumerate(answer.content[first : first + max_terms], 1):
            spelled += fold(term.written)
            if not letters.startswith(spelled):
                break
            if spelled == letters and count != len(gold_terms):
                return answer.content[first : first + count]
    for term in answer.content:
        if _abbreviates(term, gold_terms):
            return [term]
    if len(gold_terms) == 1 and gold_terms[0].written.isupper():
        for count in (len(letters), len(letters) - 1):  # "United States" has one word fewer than USA has letters
            for first in range(len(answer.content)):
                words = answer.content[first : first + count]
                if _abbreviates(gold_terms[0], words):
                    return words
    return []


def _abbreviates(acronym: Term, words: list[Term]) -> bool:
    """Return whether the acronym spells the initials of the words. "US" and "USA" count as the same."""
    if not (acronym.written.isupper() and len(words) > 1 and all(word.is_name for word in words)):
        return False
    initials = "".join(fold(word.written[0]) for word in words)
    letters = fold(acronym.written)
    return letters == initials or {letters, initials} == {"us", "usa"}


def _kind(term: Term) -> str:
    if term.date or is_year(term):
        return "date"
    if term.quantity:
        return "number"
    return "name" if term.is_name else "word"


def _likeness(target: Term, candidate: Term) -> Likeness:
    """Return how alike two terms are, by the comparison that suits their kind."""
    if target.is_unspaced and candidate.is_unspaced:
        return _compare_unspaced(target.key, candidate.key)
    if target.is_unspaced or candidate.is_unspaced:
        return Likeness.DIFFERENT
    if target.key and candidate.key:
        return _compare_words(target, candidate)
    if target.date or candidate.date:
        return _compare_dates(_as_dates(target), _as_dates(candidate))
    if target.quantity and candidate.quantity:
        return _compare_quantities(target.quantity, candidate.quantity)
    return Likeness.DIFFERENT


def _compare_words(target: Term, candidate: Term) -> Likeness:
    """Return SAME for the same stem, and DOUBTFUL for long words that share a root or are one typo apart."""
    if target.key == candidate.key.lower():
        return Likeness.SAME
    if len(candidate.written) < MIN_MISSPELT_LETTERS or not target.written.isalpha():
        return Likeness.DIFFERENT
    shares_root = len(target.key) >= ROOT_LENGTH and target.key[:ROOT_LENGTH] == candidate.key[:ROOT_LENGTH]
    if shares_root and not target.is_name and LATIN_ENDING.sub("", target.key) == LATIN_ENDING.sub("", candidate.key):
        return Likeness.SAME
    is_near = DamerauLevenshtein.distance(fold(target.written), fold(candidate.written), score_cutoff=1) <= 1
    return Likeness.DOUBTFUL if is_near or shares_root else Likeness.DIFFERENT


def _compare_unspaced(word: str, run: str) -> Likeness:
    """Return how closely a run of a script without spaces holds a word. It is SAME only between word boundaries."""
    occurrences = list(regex.finditer(regex.escape(word), run))
    for match in occurrences:
        before = run[max(match.start() - 1, 0) : match.start()]
        after = run[match.end() : match.end() + 1]
        # Korean writes its particles onto the end of a word, so anything may follow one.
        ends_there = _is_word_boundary(word, word[-1], after) or _is_korean(word)
        if ends_there and _is_word_boundary(word, word[0], before):
            return Likeness.SAME
    if occurrences:
        return Likeness.DOUBTFUL
    without_suffix = regex.sub(f"(?:{SUFFIXES.pattern})$", "", word)
    if without_suffix != word and len(without_suffix) > 1:
        return _compare_unspaced(without_suffix, run)
    bigrams = {word[start : start + 2] for start in range(len(word) - 1)}
    shared = sum(bigram in run for bigram in bigrams)
    return Likeness.DOUBTFUL if len(word) > 2 and shared >= len(bigrams) / 2 else Likeness.DIFFERENT


def _is_word_boundary(word: str, edge: str, neighbour: str) -> bool:
    """Return whether the word ends between its first or last character, `edge`, and the character next to that."""
    if HAN.match(edge):
        return not HAN.match(neighbour) or neighbour in PARTICLES or len(word) >= MIN_UNAMBIGUOUS_CHARS
    for script in (KATAKANA, HANGUL):
        if script.match(edge):
            return not script.match(neighbour)
    return True


def _is_korean(word: str) -> bool:
    return len(word) > 1 and bool(HANGUL.match(word[-1]))


def _compare_quantities(target: Quantity, candidate: Quantity) -> Likeness:
    equal = is_equal(candidate, target)
    if equal:
        return Likeness.SAME
    if equal is None or _has_footnote(candidate, target):
        return Likeness.DOUBTFUL
    return Likeness.DIFFERENT


def _has_footnote(candidate: Quantity, target: Quantity) -> bool:
    """Return whether the candidate may be the target year with a footnote's number stuck to it, as 19541 may."""
    is_a_year = target.written.isdigit() and int(target.written) in YEARS
    return is_a_year and bool(regex.fullmatch(rf"{target.written}[1-9]{{1,4}}", candidate.written))


def _as_dates(term: Term) -> frozenset[DateParts]:
    """Return the dates that a term can stand for. A number counts as a year, even with a footnote's number after it."""
    if term.date:
        return term.date.readings
    if term.quantity and regex.fullmatch(r"\d{3,4}|(?:1\d|20)\d\d[1-9]{1,4}", term.written):
        return frozenset({(int(term.written[:4]), None, None)})
    return frozenset()


def _compare_dates(target: frozenset[DateParts], candidate: frozenset[DateParts]) -> Likeness:
    """Return how alike two dates are, given the possible readings of each."""
    if target and target == candidate and len(target) == 1:
        return Likeness.SAME
    likenesses = {_compare_date_parts(one, other) for one in target for other in candidate}
    if len(likenesses) > 1:
        return Likeness.DOUBTFUL  # it depends on whether the day or the month comes first
    return likenesses.pop() if likenesses else Likeness.DIFFERENT


def _compare_date_parts(target: DateParts, candidate: DateParts) -> Likeness:
    """Return SAME if the candidate has all of the target's parts, and COARSER if it has only some and none differs."""
    agreements = [one == other for one, other in zip(target, candidate, strict=True) if one and other]
    if not (agreements and all(agreements)):
        return Likeness.DIFFERENT
    target_parts = [part for part in target if part]
    return Likeness.SAME if len(agreements) == len(target_parts) else Likeness.COARSER
