"""The `number` judge, which compares the one number or formula that an answer comes to with the right one."""

import re
from collections.abc import Sequence
from itertools import pairwise

from calibrant.judging.final_answer import read_final_answer
from calibrant.values.formulas import same_formula
from calibrant.values.numerals import foreign_numerals, plain_numerals
from calibrant.values.reading import Asked, find_values
from calibrant.values.value import EXACT, Tolerance, Value, compare

UNCLEAR = "the answer or the gold comes to no one number, or they differ only in unit or rounding"
MAX_READ_CHARS = 2000  # only the end of a longer text is read
# A tuple, an interval, a set, a matrix or an inequality is one answer with several numbers.
COMPOUND = re.compile(
    r"(?:\\left)?(?:[(\[]|\\\{)[^,]+,.*(?:[)\]]|\\\})|\\begin\{.*|[^<>\s][^<>]*(?:[<>≤≥]|\\[lg]eq?\b).*"
)
# Three letters in a row that are not part of a LaTeX command.
PROSE = re.compile(r"(?<![\\{a-zA-Z])[a-zA-Z]{3}")
SENTENCE_BREAK = re.compile(r"(?<=[.!?。])\s+|\n")
UP_TO_LAST_EQUALS = re.compile(r"(?s).*(?:(?<![<>!])[=≈]|\\approx|\bequals\b)")
NEGATED = re.compile(r"(?i)(?:\bnot|n['’]t|≠|\\neq|不是)(?: be| equal(?: to)?)?\s*$")
# What stands between two numbers that are offered together, as in "3 or 4" and "3-4".
ALTERNATIVE = re.compile(r"(?i)\s*(?:,? ?(?:or|and|to)(?: maybe| perhaps)?|[-–,或])\s*")
# A number after these words says what the answer is about, as in "for the 4 tickets" and "after 3 days".
CIRCUMSTANCE = re.compile(r"(?i)\b(?:for|after|in|over|across|on|per|each|all|the|these|those|her|his|their) $")


def judge_number(answer: str, gold: Sequence[str], question: str, tolerance: Tolerance = EXACT) -> bool | None:
    """Return whether the answer's number is near an accepted one, or None if either side has no single number."""
    accepted = [read_final_answer(text).text or text for text in gold]  # a gold may be a worked solution
    verdicts = {_compare(answer, text, question, tolerance) for text in accepted}
    if True in verdicts:
        return True
    return False if False in verdicts else None


def is_compound(text: str) -> bool:
    """Return whether the text is a formula with several numbers that is one answer, such as an interval."""
    return bool(COMPOUND.fullmatch(text.strip("$ "))) and not PROSE.search(text) and bool(re.search(r"\d", text))


def conclusion(text: str, question: str = "") -> Value | None:
    """Return the value that a text comes to, or None if it has none or several equally likely ones.

    It is taken from the last sentence that has one, after any equals sign. If several are left there, those of the
    question are dropped, and then those that only describe the circumstances.
    """
    plain = plain_numerals(text[-MAX_READ_CHARS:])
    if not re.search(r"\d", plain):
        plain = foreign_numerals(plain)
    last = next((sentence for sentence in reversed(SENTENCE_BREAK.split(plain)) if _values(sentence)), "")
    if working := UP_TO_LAST_EQUALS.match(last):
        last = last[working.end() :]
    candidates = [value for value in _values(last) if not NEGATED.search(last[: value.start])]
    if _are_different(candidates):
        in_question = {value.figures for value in _values(plain_numerals(question[-MAX_READ_CHARS:]))}
        for first, second in pairwise(candidates):
            offers_both = ALTERNATIVE.fullmatch(last, first.end, second.start) is not None
            if offers_both and _are_different([first, second]) and not {first.figures, second.figures} <= in_question:
                return None
        candidates = [value for value in candidates if value.figures not in in_question]
    if _are_different(candidates):
        candidates = [each for each in candidates if not (each.comparison or CIRCUMSTANCE.search(last[: each.start]))]
    return candidates[0] if candidates and not _are_different(candidates) else None


def _values(text: str) -> list[Value]:
    return [value for value in find_values(text, Asked(amount=True), formulas=True) if not value.is_word]


def _are_different(values: Sequence[Value]) -> bool:
    return any(not compare(other, values[0]) for other in values[1:])


def _compare(answer: str, gold: str, question: str, tolerance: Tolerance) -> bool | None:
    """Return whether the answer comes to the same value as one gold, or None if that is unclear."""
    if is_compound(gold):
        return None if PROSE.search(answer) else same_formula(answer, gold)
    given, wanted = conclusion(answer, question), conclusion(gold)
    if not (given and wanted):
        return True if answer.strip() == gold.strip() else None
    return compare(given, wanted, tolerance)
