"""The `match` judge: whether an open answer gives one of the accepted ones, in whatever words surround it."""

from collections.abc import Sequence

import regex

from calibrant.judging.comparison import RIGHT, WRONG, Comparison, Verdict
from calibrant.judging.labels import read_label
from calibrant.judging.numbers import UNCLEAR, is_compound, judge_number
from calibrant.judging.numerals import foreign_numerals
from calibrant.judging.terms import read_passage

LONGEST_ANSWER, LONGEST_GOLD, LONGEST_QUESTION = 20_000, 2000, 2000  # characters
TRUTHS = {"yes": "True", "true": "True", "no": "False", "false": "False"}
LETTERS = list("ABCDEFGHIJ")
LETTERED_OPTIONS = regex.compile(r"(?s)(?<!\w)A[.):] .*?(?<!\w)B[.):] ")
ASIDE = regex.compile(r"(?<=\w) \([^()]*\)")  # as in Mercury (planet)
CALCULATION = regex.compile(r"[\d)}a-z] ?= ?[-$\\\d]")


def match(answer: str, gold: Sequence[str], question: str = "") -> Verdict:
    """Right if any accepted answer is given. Otherwise unclear if any may be, and else wrong."""
    if answer in gold:
        return RIGHT
    if len(answer) > LONGEST_ANSWER or max(map(len, gold)) > LONGEST_GOLD:
        return Verdict(None, f"match reads answers of {LONGEST_ANSWER:,} characters, and gold of {LONGEST_GOLD:,}")
    verdict = WRONG
    for accepted in gold:
        found = _against(answer, accepted, gold, question[-LONGEST_QUESTION:])
        if found.correct:
            return found
        if found.correct is None:
            verdict = found
    return verdict


def _against(answer: str, accepted: str, gold: Sequence[str], question: str) -> Verdict:
    if truth := TRUTHS.get(accepted.lower().strip(". ")):
        return _by_label(read_label(answer, ["True", "False"]), truth, "the answer says neither yes nor no")
    if accepted in LETTERS and LETTERED_OPTIONS.search(question):
        return _by_label(read_label(answer, LETTERS), accepted, "the answer names no one option")
    wanted = read_passage(ASIDE.sub("", accepted))
    is_a_number = len(wanted.content) == 1 and wanted.content[0].quantity
    # A calculation passes through other numbers on its way, and only its result counts.
    if is_compound(accepted) or (is_a_number and CALCULATION.search(answer)) or "\n####" in accepted:
        return Verdict(judge_number(answer, [accepted], question), UNCLEAR)
    if not wanted.content:  # such as The Who, or the symbol In
        is_same = answer.casefold().strip(". ") == accepted.casefold()
        return Verdict(is_same or bool(regex.search(rf"(?<=\w\W+){regex.escape(accepted)}(?!\w)", answer)))
    if is_a_number and not regex.search(r"\d", answer):
        answer = foreign_numerals(answer)
    return Comparison(read_passage(answer), wanted, question, gold).verdict()


def _by_label(said: str | None, right: str, unclear: str) -> Verdict:
    return Verdict(said == right) if said else Verdict(None, unclear)
