"""Finds formulas, and parses and compares them with Math-Verify. Whatever it cannot settle quickly is None."""

import logging
import re
import threading
from fractions import Fraction
from functools import lru_cache
from typing import Any

from calibrant.values.digits import DIGITS
from calibrant.values.units import read_unit

# A run of digits, operators, brackets, commands and single letters is a formula if it has `MATH_NOTATION` in it.
FORMULA_TOKEN = (
    r"\\[a-zA-Z]+|\\\\|\d+(?:[.,]\d+)*|[-+*/^_){}√π±×·÷∞&]"
    r"|(?<!\d )\("  # "7 (3 + 4)" is a number and its working
    r"|(?<![a-zA-Z'’])(?:sqrt|pi|log|ln|sin|cos|tan|[a-zA-Z]|[a-z]{2}(?=\^))(?![a-zA-Z'’])"
)
FORMULA_RUN = re.compile(rf"(?:{FORMULA_TOKEN})(?: {{0,2}}(?:{FORMULA_TOKEN}))*+")
# What tells a formula from a bare number: a LaTeX command, a root, pi, or an operator between two operands.
MATH_NOTATION = re.compile(
    r"\\[a-zA-Z]|[√π±∞]|sqrt|\d ?pi|[\w)}] ?[\^×·÷*] ?[-\w({]|[\w)}] ?\+ ?[\w({]|\d ?x ?\d"
    r"|\b\d*[a-z] - \d|\d - \d*[a-z]\b"
)
# What a run picks up from the sentence around it: the words "a" and "I", and dangling operators.
STRAY_ENDS = re.compile(r"^(?:[aAI] (?=[\d\\])|[*/^_)}&+ ]+)|(?: [aAI]|[-+*/^_({& ]+)$")
MAX_FORMULA_CHARS = 300
MAX_EXPONENT = 1000  # also the largest argument of a factorial
TIMEOUT_SECONDS = 5
IRRATIONAL_DIGITS = 30  # the precision to which an irrational value is computed
SYMBOLS_TO_LATEX = str.maketrans(
    {"×": r"\times ", "·": r"\cdot ", "÷": r"\div ", "π": r"\pi ", "±": r"\pm ", "∞": r"\infty "}
)
# These turn plain-text notation into LaTeX: roots, pi, "3 x 4", negative exponents and thousands separators.
REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"√ ?(\d+(?:\.\d+)?|\w)|√\(([^()]*)\)", r"\\sqrt{\1\2}"),
        (r"(?<![\\a-z])pi\b", r"\\pi"),
        (r"(?<=\d) ?x ?(?=\d)", r"\\times "),
        (r"\^\(?(-\d+)\)?", r"^{\1}"),
        (r"(?<=\d),(?=\d{3}(?!\d))", ""),
    )
]

# Math-Verify warns when it has no time limit, as in a server's threads. That is by design: see `_time_limit`.
for _logger in map(logging.getLogger, ("math_verify.parser", "math_verify.grader")):
    _logger.addFilter(lambda record: not str(record.msg).startswith("Timeout is disabled"))


def find_formulas(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each formula in the text."""
    if not MATH_NOTATION.search(text):
        return []
    spans = []
    for run in FORMULA_RUN.finditer(text):
        written = _without_stray_bracket(STRAY_ENDS.sub("", run[0]))
        number = re.match(DIGITS, written)
        is_unit = bool(number and read_unit(written, number.end())[1] == len(written))  # as in 12 m^2
        if MATH_NOTATION.search(written) and not is_unit and re.search(r"[\d\\π∞^]|\w \+ \w", written):
            start = run.start() + run[0].index(written)
            spans.append((start, start + len(written)))
    return spans


def formula_value(formula: str) -> Fraction | None:
    """Return the value of a formula, or None if it is not a finite real number."""
    import sympy

    parsed = _parse(formula)
    if not (isinstance(parsed, sympy.Expr) and parsed.is_number):
        return None
    value = parsed.doit()
    if not value.is_Rational:
        value = value.evalf(IRRATIONAL_DIGITS)
    return Fraction(str(value)) if value.is_Number and value.is_finite and abs(value) < 10**MAX_EXPONENT else None


def same_formula(answer: str, gold: str) -> bool | None:
    """Return whether two formulas are equal, or None if either cannot be read."""
    from math_verify import verify
    from math_verify.errors import TimeoutException

    if answer.replace(" ", "") == gold.replace(" ", ""):
        return True
    parsed_answer, parsed_gold = _parse(answer), _parse(gold)
    if parsed_answer is None or parsed_gold is None:
        return None
    try:
        return bool(verify(parsed_gold, parsed_answer, timeout_seconds=_time_limit(), raise_on_error=True))
    except (Exception, TimeoutException):  # SymPy raises errors of every kind
        return None


def _without_stray_bracket(formula: str) -> str:
    """Return the formula without an unmatched bracket at either end, which belongs to the sentence around it."""
    surplus = formula.count("(") - formula.count(")")
    if surplus > 0:
        return formula.removeprefix("(")
    return formula.removesuffix(")") if surplus < 0 else formula


@lru_cache(maxsize=2**14)
def _parse(formula: str) -> Any:
    """Return the formula as a SymPy object, or None if it cannot be parsed or is too costly to evaluate."""
    from math_verify import LatexExtractionConfig, parse  # it takes half a second to import

    # The parser takes a repeating decimal for a product.
    if len(formula) > MAX_FORMULA_CHARS or r"\overline" in formula:
        return None
    latex = formula.translate(SYMBOLS_TO_LATEX).replace("$", "")
    for pattern, replacement in REWRITES:
        latex = pattern.sub(replacement, latex)
    # Only the LaTeX parser is used, since the one for plain expressions would pass the text to Python's eval.
    parsed = parse(f"${latex}$", [LatexExtractionConfig()], "no_fallback", parsing_timeout=_time_limit())
    return parsed[0] if parsed and not _is_huge(parsed[0]) else None


def _is_huge(parsed: Any) -> bool:
    """Return whether evaluating the formula could take all the memory, as 10^{10^{10}} would."""
    import sympy

    growing = (sympy.Pow, sympy.exp, sympy.factorial)
    growth = 1.0  # the product of all exponents, since nested powers multiply
    for node in sympy.postorder_traversal(parsed):
        if isinstance(node, sympy.Sum | sympy.Product | sympy.Integral):
            return True
        if isinstance(node, growing) and (size := node.args[-1]).is_number:
            magnitude = abs(size.evalf(5))
            if not magnitude.is_Number:
                return True
            growth *= max(float(magnitude), 1)
            if magnitude > MAX_EXPONENT or growth > MAX_EXPONENT**2:
                return True
    return False


def _time_limit() -> Any:
    """Return the timeout, or None off the main thread: Math-Verify uses a signal, which only that thread may set."""
    return TIMEOUT_SECONDS if threading.current_thread() is threading.main_thread() else None
