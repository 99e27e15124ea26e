"""Formulas, parsed and compared by Math-Verify. What it cannot settle quickly is None."""

import re
import threading
from fractions import Fraction
from functools import lru_cache
from typing import Any

LONGEST_FORMULA = 300  # characters
LARGEST_EXPONENT = 1000  # and factorial
SECONDS = 5
DIGITS = 30  # of an irrational value
LATEX = str.maketrans({"×": r"\times ", "·": r"\cdot ", "÷": r"\div ", "π": r"\pi ", "±": r"\pm ", "∞": r"\infty "})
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
    """The value of a formula that is a real number."""
    import sympy

    parsed = _parse(formula)
    if not (isinstance(parsed, sympy.Expr) and parsed.is_number):
        return None
    value = parsed.doit()
    if not value.is_Rational:
        value = value.evalf(DIGITS)
    return Fraction(str(value)) if value.is_Number and value.is_finite and abs(value) < 10**LARGEST_EXPONENT else None


def same_formula(answer: str, gold: str) -> bool | None:
    """Whether two formulas are equal. None if either cannot be read."""
    from math_verify import verify
    from math_verify.errors import TimeoutException

    if answer.replace(" ", "") == gold.replace(" ", ""):
        return True
    said, wanted = _parse(answer), _parse(gold)
    if said is None or wanted is None:
        return None
    try:
        return bool(verify(wanted, said, timeout_seconds=_time_limit(), raise_on_error=True))
    except (Exception, TimeoutException):  # SymPy raises errors of every kind
        return None


@lru_cache(maxsize=2**14)
def _parse(formula: str) -> Any:
    from math_verify import LatexExtractionConfig, parse  # it takes half a second to import

    # The parser takes a repeating decimal for a product.
    if len(formula) > LONGEST_FORMULA or r"\overline" in formula:
        return None
    latex = formula.translate(LATEX).replace("$", "")
    for pattern, replacement in REWRITES:
        latex = pattern.sub(replacement, latex)
    # LaTeX alone: its reader of plain expressions would hand the text to Python's eval.
    found = parse(f"${latex}$", [LatexExtractionConfig()], "no_fallback", parsing_timeout=_time_limit())
    return found[0] if found and not _is_huge(found[0]) else None


def _is_huge(parsed: Any) -> bool:
    """Whether working it out could take all the memory, as 10^{10^{10}} would."""
    import sympy

    growing = (sympy.Pow, sympy.exp, sympy.factorial)
    growth = 1.0
    for node in sympy.postorder_traversal(parsed):
        if isinstance(node, sympy.Sum | sympy.Product | sympy.Integral):
            return True
        if isinstance(node, growing) and (size := node.args[-1]).is_number:
            magnitude = abs(size.evalf(5))
            growth *= max(float(magnitude), 1) if magnitude.is_Number else LARGEST_EXPONENT
            if not magnitude.is_Number or magnitude > LARGEST_EXPONENT or growth > LARGEST_EXPONENT**2:
                return True
    return False


def _time_limit() -> Any:
    """Math-Verify keeps time with a signal, which only the main thread may set."""
    return SECONDS if threading.current_thread() is threading.main_thread() else None
