"""Where an answer mentions a term of the gold: in any spelling, more loosely, or not at all."""

from enum import IntEnum
from typing import NamedTuple

import regex
from rapidfuzz.distance import DamerauLevenshtein

from calibrant.judging.dates import Parts
from calibrant.judging.quantities import Quantity, is_equal
from calibrant.judging.terms import Passage, Term, fold


class Likeness(IntEnum):
    DIFFERENT = 0
    DOUBTFUL = 1  # it may be the same, or not
    COARSER = 2  # a date with fewer parts
    SAME = 3


YEARS = range(1000, 2100)
SHORTEST_MISSPELT = 8  # letters. Shorter words one letter apart are other words, as Iran and Iraq are
ROOT_LENGTH = 7  # letters in common, as Manchuria and Manchurian have
LATIN_ENDING = regex.compile(r"(?<=\w{6})(?:on|um|us|a|i)$")  # mitochondrion, mitochondria
# In a script without spaces, a short word may be part of a longer one. These stand between words.
PARTICLES = frozenset("是为為在的了于於叫和与與或即有称稱做作由从到就应该选市省县縣国國州区區府県都先生氏様")
SUFFIXES = regex.compile(r"[市省县縣国國州区區都府県山河川语語시도]|先生")
SHORTEST_UNMISTAKABLE = 3  # characters
SCRIPTS = [regex.compile(rf"[{script}]") for script in (r"\p{Han}", r"\p{Katakana}ー", r"\p{Hangul}")]


class Mentions(NamedTuple):
    likeness: Likeness
    terms: list[Term]  # those of a passage that are so alike

    @property
    def is_same(self) -> bool:
        return self.likeness is Likeness.SAME


def find_mentions(wanted: Term, passage: Passage) -> Mentions:
    """The passage's terms that are most like the wanted one."""
    if not (wanted.is_fact or wanted.is_unspaced) and (same := passage.by_key.get(wanted.key.lower())):
        return Mentions(Likeness.SAME, same)
    if not (wanted.is_fact or wanted.is_unspaced or len(wanted.written) >= SHORTEST_MISSPELT):
        return Mentions(Likeness.DIFFERENT, [])
    found = [(_likeness(wanted, said), said) for said in passage.content]
    best = max((likeness for likeness, _ in found), default=Likeness.DIFFERENT)
    return Mentions(best, [said for likeness, said in found if likeness is best is not Likeness.DIFFERENT])


def is_same_kind(one: Term, other: Term) -> bool:
    """Two dates, two numbers, two names or two plain words."""
    return _kind(one) == _kind(other)


def is_year(term: Term) -> bool:
    return bool(term.quantity and term.written.isdigit() and int(term.written) in YEARS and term.quantity.unit is None)


def spelled_together(wanted: list[Term], answer: Passage) -> list[Term]:
    """The answer's terms that spell all the wanted ones with other breaks or as initials: Spider-Man, B-12, the USA."""
    letters = "".join(fold(term.written) for term in wanted)
    if any(term.is_unspaced or term.date for term in wanted) or not regex.search(r"\p{L}", letters):
        return []
    for first in range(len(answer.content)):
        spelled = ""
        for last, term in enumerate(answer.content[first : first + len(wanted) + 2], first):
            spelled += fold(term.written)
            if not letters.startswith(spelled):
                break
            if spelled == letters and last - first + 1 != len(wanted):
                return answer.content[first : last + 1]
    for term in answer.content:
        if _abbreviates(term, wanted):
            return [term]
    if len(wanted) == 1 and wanted[0].written.isupper():
        size = len(letters)
        runs = (answer.content[at : at + count] for count in (size, size - 1) for at in range(len(answer.content)))
        return next((run for run in runs if _abbreviates(wanted[0], run)), [])
    return []


def _abbreviates(acronym: Term, words: list[Term]) -> bool:
    if not (acronym.written.isupper() and len(words) > 1 and all(word.is_name for word in words)):
        return False
    initials, letters = "".join(fold(word.written[0]) for word in words), fold(acronym.written)
    return letters == initials or {letters, initials} == {"us", "usa"}


def _kind(term: Term) -> str:
    if term.date or is_year(term):
        return "date"
    if term.quantity:
        return "number"
    return "name" if term.is_name else "word"


def _likeness(wanted: Term, said: Term) -> Likeness:
    if wanted.is_unspaced or said.is_unspaced:
        return _of_runs(wanted.key, said.key) if wanted.is_unspaced and said.is_unspaced else Likeness.DIFFERENT
    if wanted.key and said.key:
        return _of_words(wanted, said)
    if wanted.date or said.date:
        return _of_dates(_as_dates(wanted), _as_dates(said))
    if wanted.quantity and said.quantity:
        return _of_quantities(wanted.quantity, said.quantity)
    return Likeness.DIFFERENT


def _of_words(wanted: Term, said: Term) -> Likeness:
    if wanted.key == said.key.lower():
        return Likeness.SAME
    if len(said.written) < SHORTEST_MISSPELT or not wanted.written.isalpha():
        return Likeness.DIFFERENT
    shares_root = len(wanted.key) >= ROOT_LENGTH and wanted.key[:ROOT_LENGTH] == said.key[:ROOT_LENGTH]
    if shares_root and not wanted.is_name and LATIN_ENDING.sub("", wanted.key) == LATIN_ENDING.sub("", said.key):
        return Likeness.SAME
    is_near = DamerauLevenshtein.distance(fold(wanted.written), fold(said.written), score_cutoff=1) <= 1
    return Likeness.DOUBTFUL if is_near or shares_root else Likeness.DIFFERENT


def _of_runs(wanted: str, said: str) -> Likeness:
    """By containment, where the word's edges can be told."""
    best = Likeness.DIFFERENT
    for found in regex.finditer(regex.escape(wanted), said):
        before, after = said[max(found.start() - 1, 0) : found.start()], said[found.end() : found.end() + 1]
        if _is_edge(wanted, wanted[0], before) and (_is_edge(wanted, wanted[-1], after) or _is_korean(wanted)):
            return Likeness.SAME
        best = Likeness.DOUBTFUL
    core = regex.sub(f"(?:{SUFFIXES.pattern})$", "", wanted)
    if not best and core != wanted and len(core) > 1:
        return _of_runs(core, said)
    pairs = {wanted[at : at + 2] for at in range(len(wanted) - 1)}
    if not best and len(wanted) > 2 and 2 * sum(pair in said for pair in pairs) >= len(pairs):
        return Likeness.DOUBTFUL
    return best


def _is_edge(word: str, letter: str, neighbour: str) -> bool:
    script = next((script for script in SCRIPTS if script.match(letter)), None)
    if not (script and script.match(neighbour)):
        return True
    is_han = script is SCRIPTS[0]
    return is_han and (neighbour in PARTICLES or len(word) >= SHORTEST_UNMISTAKABLE)


def _is_korean(word: str) -> bool:
    """Its particles are written onto the end of a word."""
    return len(word) > 1 and bool(SCRIPTS[-1].match(word[-1]))


def _of_quantities(wanted: Quantity, said: Quantity) -> Likeness:
    equal = is_equal(said, wanted)
    if equal is False and _has_footnote(said, wanted):
        return Likeness.DOUBTFUL
    return {True: Likeness.SAME, None: Likeness.DOUBTFUL, False: Likeness.DIFFERENT}[equal]


def _has_footnote(said: Quantity, wanted: Quantity) -> bool:
    is_a_year = wanted.written.isdigit() and int(wanted.written) in YEARS
    return is_a_year and bool(regex.fullmatch(rf"{wanted.written}[1-9]{{1,4}}", said.written))


def _as_dates(term: Term) -> frozenset[Parts]:
    if term.date:
        return term.date.readings
    if term.quantity and regex.fullmatch(r"\d{3,4}|(?:1\d|20)\d\d[1-9]{1,4}", term.written):
        return frozenset({(int(term.written[:4]), None, None)})
    return frozenset()


def _of_dates(wanted: frozenset[Parts], said: frozenset[Parts]) -> Likeness:
    if wanted and wanted == said and len(wanted) == 1:
        return Likeness.SAME
    found = {_of_parts(one, other) for one in wanted for other in said}
    if len(found) > 1:
        return Likeness.DOUBTFUL  # it depends on whether the day or the month comes first
    return found.pop() if found else Likeness.DIFFERENT


def _of_parts(wanted: Parts, said: Parts) -> Likeness:
    shared = [one == other for one, other in zip(wanted, said, strict=True) if one and other]
    if not (shared and all(shared)):
        return Likeness.DIFFERENT
    return Likeness.SAME if len(shared) == sum(map(bool, wanted)) else Likeness.COARSER
