"""The `number` judge: the one number or formula that an answer comes to, against the right one."""

import re
from collections.abc import Sequence
from itertools import pairwise

from calibrant.judging.final_answer import read_final_answer
from calibrant.judging.mathematics import same_formula
from calibrant.judging.numerals import foreign_numerals, plain_numerals
from calibrant.judging.quantities import Quantity, find_quantities, is_equal

UNCLEAR = "the answer or the gold comes to no one number, or they differ only in unit or rounding"
LONGEST_READ = 2000  # characters, at the end of a text
# A tuple, an interval, a set, a matrix or an inequality is one answer with several numbers.
COMPOUND = re.compile(r"(?:\\left)?(?:[(\[]|\\\{)[^,]+,.*(?:[)\]]|\\\})|\\begin\{.*|[^<>]*(?:[<>≤≥]|\\[lg]eq?\b).*")
PROSE = re.compile(r"(?<![\\{a-zA-Z])[a-zA-Z]{3}")
SENTENCE_BREAK = re.compile(r"(?<=[.!?。])\s+|\n")
RESULT = re.compile(r"(?s).*(?:[=≈]|\\approx|\bequals\b)")
NEGATED = re.compile(r"(?i)(?:\bnot|n['’]t|≠|\\neq|不是)(?: be| equal(?: to)?)?\s*$")
BOUNDED = re.compile(r"(?i)(?:\b(?:more|less|fewer|greater) than|\bat (?:least|most)|[<>≤≥])\s*$")
ALTERNATIVE = re.compile(r"(?i)\s*(?:,? ?(?:or|and|to)(?: maybe| perhaps)?|[-–,或])\s*")
# "For the 4 tickets" and "after 3 days" say what the answer is about.
CIRCUMSTANCE = re.compile(r"(?i)\b(?:for|after|in|over|across|on|per|each|all|the|these|those|her|his|their) $")


def judge_number(
    answer: str, gold: Sequence[str], question: str, tolerance: float = 0, relative: float = 0
) -> bool | None:
    """Whether the answer's number is near an accepted one. None if either side has no one number."""
    accepted = [read_final_answer(text).text or text for text in gold]  # a gold may be a worked solution
    verdicts = {_compare(answer, text, question, tolerance, relative) for text in accepted}
    if True in verdicts:
        return True
    return False if False in verdicts else None


def is_compound(text: str) -> bool:
    return bool(COMPOUND.fullmatch(text.strip("$ "))) and not PROSE.search(text) and bool(re.search(r"\d", text))


def conclusion(text: str, question: str = "") -> Quantity | None:
    """The number or formula that a text comes to. None if it has none, or several with an equal claim."""
    plain = plain_numerals(text[-LONGEST_READ:])
    if not re.search(r"\d", plain):
        plain = foreign_numerals(plain)
    given = {each.value for each in find_quantities(plain_numerals(question[-LONGEST_READ:]))}
    sentences = [sentence for sentence in SENTENCE_BREAK.split(plain) if find_quantities(sentence)]
    if not sentences:
        return None
    last = sentences[-1]
    if result := RESULT.match(last):
        last = last[result.end() :]
    found = [each for each in find_quantities(last) if not NEGATED.search(last[: each.start])]
    for pair in pairwise(found):
        is_choice = ALTERNATIVE.fullmatch(last, pair[0].end, pair[1].start) and _differ(pair)
        if is_choice and not {each.value for each in pair} <= given:
            return None
    if _differ(found):
        found = [each for each in found if each.value not in given]
    if _differ(found):
        found = [each for each in found if not CIRCUMSTANCE.search(last[: each.start])]
    if not found or _differ(found) or BOUNDED.search(last[: found[0].start]):
        return None
    return found[0]


def _differ(quantities: Sequence[Quantity]) -> bool:
    return any(not is_equal(each, quantities[0]) for each in quantities[1:])


def _compare(answer: str, gold: str, question: str, tolerance: float, relative: float) -> bool | None:
    if is_compound(gold):
        return None if PROSE.search(answer) else same_formula(answer, gold)
    said, wanted = conclusion(answer, question), conclusion(gold)
    if not (said and wanted):
        return True if answer.strip() == gold.strip() else None
    return is_equal(said, wanted, tolerance, relative)
