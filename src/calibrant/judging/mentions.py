"""Finds where an answer mentions a term of the gold, and how closely."""

from dataclasses import replace
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple

import regex
from rapidfuzz.distance import DamerauLevenshtein

from calibrant.judging.terms import Passage, Term, fold
from calibrant.values.value import Tolerance, Value, compare


class Likeness(IntEnum):
    """How alike two terms are, from least to most."""

    DIFFERENT = 0
    DOUBTFUL = 1  # it may be the same, or not
    COARSER = 2  # the same date, with fewer of its parts
    SAME = 3


FOOTNOTED_YEAR = regex.compile(r"((?:1\d|20)\d\d)[1-9]{1,4}")  # 19541 may be 1954 with a footnote's number
NEAR_A_BOUND = Tolerance(relative=0.5)
MIN_MISSPELT_LETTERS = 8  # shorter words that are one letter apart are different words, such as Iran and Iraq
ROOT_LENGTH = 7  # words that share so many first letters may be forms of one, such as Manchuria and Manchurian
# The endings by which two forms of one word differ: mitochondrion and mitochondria, Himalayas and Himalayan.
ENDING = regex.compile(r"(?<=\w{6})(?:on|um|us|a|i|an|al|ern|per)$")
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
    return bool(term.value and term.value.is_year)


def spelled_together(gold_terms: list[Term], answer: Passage) -> list[Term]:
    """Return the answer's terms that spell the whole gold with other breaks, or as an acronym or its expansion.

    Examples are "Spiderman" for "Spider-Man", and "USA" for "United States".
    """
    letters = "".join(fold(term.written) for term in gold_terms)
    if any(term.is_unspaced or term.is_date for term in gold_terms) or not regex.search(r"\p{L}", letters):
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
    if term.is_date or is_year(term):
        return "date"
    if term.value:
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
    if target.value and candidate.value:
        return _compare_values(target.value, candidate.value)
    return Likeness.DIFFERENT


def _compare_words(target: Term, candidate: Term) -> Likeness:
    """Return SAME for the same stem, and DOUBTFUL for long words that share a root or are one typo apart."""
    if target.key == candidate.key.lower():
        return Likeness.SAME
    if len(candidate.written) < MIN_MISSPELT_LETTERS or not target.written.isalpha():
        return Likeness.DIFFERENT
    shares_root = len(target.key) >= ROOT_LENGTH and target.key[:ROOT_LENGTH] == candidate.key[:ROOT_LENGTH]
    if shares_root and ENDING.sub("", target.key) == ENDING.sub("", candidate.key):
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


def _compare_values(target: Value, candidate: Value) -> Likeness:
    """Return how closely a value gives the target. A fuller date gives it, and a less full one is coarser."""
    if footnoted := FOOTNOTED_YEAR.fullmatch(candidate.written):
        year = replace(candidate, written=footnoted[1], readings=(Fraction(footnoted[1]),))
        if target.kind == "date" or year.written == target.written:
            return min(_compare_values(target, year), Likeness.COARSER if target.kind == "date" else Likeness.DOUBTFUL)
    same = compare(candidate, target)
    if same is not None:
        return Likeness.SAME if same else Likeness.DIFFERENT
    if candidate.comparison != target.comparison:
        # People take "over 90" for 90, and the reverse. 95 may be what "over 90" stands for, but 900 is not.
        unbounded = _compare_values(target, replace(candidate, comparison=target.comparison))
        is_near = compare(replace(candidate, comparison=target.comparison), target, NEAR_A_BOUND) and not target.is_year
        return max(unbounded, Likeness.DOUBTFUL if is_near else Likeness.DIFFERENT)
    if candidate.says_all_of(target):
        return Likeness.SAME
    return Likeness.COARSER if target.says_all_of(candidate) else Likeness.DOUBTFUL
