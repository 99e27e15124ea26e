"""The `match` judge, which decides whether an open answer gives an accepted one, in whatever words surround it."""

from collections.abc import Sequence

import regex

from calibrant.judging.comparison import RIGHT, WRONG, Comparison, Verdict
from calibrant.judging.labels import read_label
from calibrant.judging.negation import is_negative
from calibrant.judging.numbers import UNCLEAR, is_compound, judge_number
from calibrant.judging.terms import read_passage
from calibrant.values.code import RELATION, REWRITTEN, compare_code, is_code
from calibrant.values.numerals import foreign_numerals
from calibrant.values.reading import Asked
from calibrant.values.texts import LETTER_LIST, letter_set

MAX_ANSWER_CHARS = 20_000
MAX_GOLD_CHARS = 2000
MAX_QUESTION_CHARS = 2000  # only the end of a longer question is read
BOOLEAN_LABELS = {"yes": "True", "true": "True", "no": "False", "false": "False"}
LETTERS = list("ABCDEFGHIJ")
# A question that lists its options in its own text, as in "A) ... B) ...".
LETTERED_OPTIONS = regex.compile(r"(?s)(?<!\w)A[.):] .*?(?<!\w)B[.):] ")
ASIDE = regex.compile(r"(?<=\w) \([^()]*\)")  # as in Mercury (planet)
BRACKETED_NUMBER = regex.compile(r"^\(([\d.,]+)\)$")
# An equals sign between two values.
CALCULATION = regex.compile(r"[\d)}a-z] ?= ?[-$\\\d]")


def match(answer: str, gold: Sequence[str], question: str = "") -> Verdict:
    """Return right if the answer gives any accepted one, otherwise unclear if it may give one, and otherwise wrong."""
    if answer in gold:
        return RIGHT
    if len(answer) > MAX_ANSWER_CHARS or max(map(len, gold)) > MAX_GOLD_CHARS:
        return Verdict(None, f"match reads answers of {MAX_ANSWER_CHARS:,} characters, and gold of {MAX_GOLD_CHARS:,}")
    verdict = WRONG
    for accepted in gold:
        result = _match_one(answer, accepted, gold, question[-MAX_QUESTION_CHARS:])
        if result.correct:
            return result
        if result.correct is None:
            verdict = result
    return verdict


def _match_one(answer: str, accepted: str, gold: Sequence[str], question: str) -> Verdict:
    """Return the verdict against one `accepted` answer. `gold` has all of them."""
    if truth := BOOLEAN_LABELS.get(accepted.lower().strip(". ")):
        return _by_label(read_label(answer, ["True", "False"]), truth, "the answer says neither yes nor no")
    if accepted in LETTERS and LETTERED_OPTIONS.search(question):
        return _by_label(read_label(answer, LETTERS), accepted, "the answer names no one option")
    if letters := letter_set(accepted) or (LETTERED_OPTIONS.search(question) and _run_of_letters(accepted)):
        return _by_letters(answer, letters)
    if _is_judged_as_code(answer, accepted):
        return Verdict(compare_code(answer, accepted), REWRITTEN)
    asked = Asked.by(question)
    gold_passage = read_passage(ASIDE.sub("", accepted), asked)
    is_a_number = len(gold_passage.content) == 1 and gold_passage.content[0].is_quantity
    # A calculation passes through other numbers on its way, and only its result counts.
    is_calculation = is_a_number and bool(CALCULATION.search(answer))
    is_worked_solution = "\n####" in accepted  # as GSM8K writes its gold
    if is_compound(accepted) or is_calculation or is_worked_solution:
        return Verdict(judge_number(answer, [accepted], question), UNCLEAR)
    if not gold_passage.content:
        # The gold has only function words, as "The Who" has. Its case must match, after some other word.
        is_same = answer.casefold().strip(". ") == accepted.casefold()
        return Verdict(is_same or bool(regex.search(rf"(?<=\w\W+){regex.escape(accepted)}(?!\w)", answer)))
    if is_a_number and not accepted.startswith(("-", "−", "(")):
        answer = BRACKETED_NUMBER.sub(r"\1", answer)  # a reply's brackets are no accountant's minus, as a field's are
    if is_a_number and not regex.search(r"\d", answer):
        answer = foreign_numerals(answer)
    return Comparison(read_passage(answer, asked), gold_passage, question, gold).verdict()


def _by_label(label: str | None, right_label: str, reason_if_none: str) -> Verdict:
    return Verdict(label == right_label) if label else Verdict(None, reason_if_none)


def _is_judged_as_code(answer: str, accepted: str) -> bool:
    """An interval or an inequality is mathematics, and "pH < 7" may be answered in words."""
    if regex.fullmatch(r"(?s)'.*'", accepted) and regex.fullmatch(r"(?s)(['\"]).*\1", answer):  # a program's output
        return True
    if is_compound(accepted) and not regex.fullmatch(r"\[.*,.*,.*\]", accepted):
        return False
    is_bound = RELATION.fullmatch(accepted) and accepted[-1].isdigit()
    return is_code(accepted) and not (is_bound and not RELATION.search(answer))


def _by_letters(answer: str, wanted: frozenset[str]) -> Verdict:
    """Judge whether the answer gives the whole set of letters, and no other."""
    given = {letter_set(found) for found in LETTER_LIST.findall(answer)} or {_run_of_letters(answer)}
    if given == {frozenset()} and (letter := read_label(answer, LETTERS)):
        given = {frozenset(letter)}
    chosen = given.pop()
    others = set(regex.findall(r"\b[B-HJ]\b|\b[AI]\b(?! [a-z])", answer)) - chosen
    if given or others or not chosen or is_negative(read_passage(answer)):
        return Verdict(None, "the answer gives no one set of letters")
    return Verdict(chosen == wanted)


def _run_of_letters(text: str) -> frozenset[str]:
    """Return the letters of a text such as "ABD"."""
    return frozenset(text.strip(" .")) if regex.fullmatch(r"[A-J]{2,}\.?", text.strip()) else frozenset()
