"""Parses and compares formulas with Math-Verify. Whatever it cannot settle quickly is None."""

import re
import threading
from fractions import Fraction
from functools import lru_cache
from typing import Any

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
