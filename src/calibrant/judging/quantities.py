"""Finds the numbers and formulas in a text, and decides whether two of them are equal."""

import re
from dataclasses import dataclass
from fractions import Fraction

from calibrant.judging.mathematics import formula_value, same_formula

SCALES = {
    "dozen": 12, "hundred": 100, "thousand": 10**3, "k": 10**3, "lakh": 10**5, "million": 10**6, "mn": 10**6,
    "m": 10**6, "crore": 10**7, "billion": 10**9, "bn": 10**9, "b": 10**9, "trillion": 10**12, "만": 10**4, "억": 10**8,
}  # fmt: skip
# Units that measure the same thing, each with its spellings.
MEASURES = {
    "length": ["mm|millimet(?:er|re)s?", "cm|centimet(?:er|re)s?", "km|kilomet(?:er|re)s?", "m|met(?:er|re)s?",
               "mi|miles?", "ft|foot|feet", "inch(?:es)?", "yd|yards?"],
    "mass": ["mg|milligrams?", "kg|kilos?|kilograms?", "g|grams?", "lbs?|pounds?", "oz|ounces?", "tons?|tonnes?"],
    "time": ["ms|milliseconds?", "secs?|seconds?", "mins?|minutes?", "h|hrs?|hours?", "days?", "weeks?", "months?",
             "yrs?|years?"],
    "speed": ["km/h|kph", "mph", "m/s"],
    "temperature": [r"(?:° ?|degrees? )c(?:elsius)?", r"(?:° ?|degrees? )f(?:ahrenheit)?"],
    "volume": ["ml|millilit(?:er|re)s?", "l|lit(?:er|re)s?", "gal|gallons?"],
}  # fmt: skip
UNITS = [(measure, spellings) for measure, units in MEASURES.items() for spellings in units]
# A unit after a number, perhaps squared or cubed. Each unit has a group of its own, in the order of `UNITS`.
UNIT = re.compile(
    "(?i)[ -]?(?:" + "|".join(f"({spellings})" for _, spellings in UNITS) + r")(?:\^\{?[23]\}?|[23])?(?![a-z/])"
)
# A number, with its sign and currency before it. Its digits are `grouped` (1,000.5), `dotted` (1.000,5), a `version` or
# time of day (1.2.3, 10:30) or `plain`. After them may come an exponent, a fraction (1 1/2, 3/4), an ordinal ending, a
# `scale` in words or `short` (5k), and a percent sign.
NUMBER = re.compile(
    r"(?i)(?<![\d.^_])(?:(?<![\w)%])(?P<sign>-))?(?P<currency>[$€£¥₹] ?-?)?(?:"
    r"(?P<grouped>[1-9]\d{0,2}(?:(?:,\d\d){0,3}(?:,\d{3}){1,20}|(?:[ '’]\d{3}){1,20})(?!\d)(?:\.\d{1,60})?)"
    r"|(?P<dotted>[1-9]\d{0,2}(?:(?:\.\d{3}){2,20}(?:,\d{1,60})?|\.\d{3},\d{1,60}))"
    r"|(?P<version>\d{1,9}(?:\.\d{1,9}){2,9}|\d{1,2}(?::\d\d){1,2})"
    r"|(?P<plain>\d{1,60}(?:\.\d{1,60}|,\d{1,2}(?![\d,]))?|(?<!\w)\.\d{1,60}))(?!\d)"
    r"(?P<exponent>e[-+]?\d{1,3}\b)?"
    r"(?: (?P<numerator>\d{1,3})/(?P<denominator>[1-9]\d{0,2})\b| ?/ ?(?P<divisor>[1-9]\d{0,60})(?![/\d]))?"
    r"(?P<ordinal>(?:st|nd|rd|th)\b)?"
    r"(?:[ -]?(?P<scale>dozen|hundred|thousand|lakh|crore|[mb]illion|trillion|[mb]n|만|억)s?(?![a-z])"
    r"|(?P<short>(?(currency)[kmb]|(?-i:k|[MB])))(?!\w))?"
    r"(?P<percent> ?(?:%|per ?cent\b|por ciento|pour cent|prozent))?"
)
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
# A value with a larger denominator than this is taken for an irrational one, and is compared with a relative slack.
MAX_RATIONAL_DENOMINATOR = 10**9
IRRATIONAL_SLACK = Fraction(1, 10**12)


@dataclass(frozen=True)
class Quantity:
    """A number or a formula in a text."""

    start: int
    end: int
    written: str
    value: Fraction | None  # None for a formula that is no real number, and for a version or a time of day
    is_formula: bool = False
    is_percent: bool = False
    is_ordinal: bool = False
    unit: int | None = None  # an index into `UNITS`
    power: int = 1  # of the unit: 2 for square metres


def find_quantities(text: str) -> list[Quantity]:
    """Return each number or formula of a text, in order. The text must have been through `plain_numerals`."""
    quantities: list[Quantity] = []
    position = 0
    for start, end in _formula_spans(text):
        quantities += _find_numbers(text, position, start)
        quantities.append(Quantity(start, end, text[start:end], formula_value(text[start:end]), is_formula=True))
        position = end
    return quantities + _find_numbers(text, position, len(text))


def is_equal(answer: Quantity, gold: Quantity, tolerance: float = 0, relative: float = 0) -> bool | None:
    """Return whether the answer equals the gold within the tolerances, or None where deciding would take a guess."""
    if _is_version_or_time(answer) or _is_version_or_time(gold):
        return _without_zeros(answer) == _without_zeros(gold)
    if answer.value is None or gold.value is None:
        return same_formula(_as_formula(answer), _as_formula(gold))
    # 50% is right for both 50 and 0.5.
    readings = {answer.value}
    if answer.is_percent != gold.is_percent:
        readings.add(answer.value / 100 if answer.is_percent else answer.value * 100)
    margin = max(Fraction(str(tolerance)), Fraction(str(relative)) * abs(gold.value))
    if (answer.is_formula or gold.is_formula) and gold.value.denominator > MAX_RATIONAL_DENOMINATOR:
        margin += IRRATIONAL_SLACK * abs(gold.value)
    is_close = any(abs(reading - gold.value) <= margin for reading in readings)
    if None not in (answer.unit, gold.unit) and (answer.unit, answer.power) != (gold.unit, gold.power):
        return False if is_close else None  # 8 miles is not 8 km, but it may be 12.9 km
    if not is_close and (_may_be_grouped(answer, gold) or _may_be_grouped(gold, answer) or _is_rounded(answer, gold)):
        return None
    return is_close


def _is_version_or_time(quantity: Quantity) -> bool:
    return quantity.value is None and not quantity.is_formula


def _formula_spans(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each formula in the text."""
    if not MATH_NOTATION.search(text):
        return []
    spans = []
    for run in FORMULA_RUN.finditer(text):
        written = _without_stray_bracket(STRAY_ENDS.sub("", run[0]))
        number = NUMBER.match(written)
        is_unit = bool(number and UNIT.fullmatch(written, number.end()))  # as in 12 m^2
        if MATH_NOTATION.search(written) and not is_unit and re.search(r"[\d\\π∞^]|\w \+ \w", written):
            start = run.start() + run[0].index(written)
            spans.append((start, start + len(written)))
    return spans


def _without_stray_bracket(formula: str) -> str:
    """Return the formula without an unmatched bracket at either end, which belongs to the sentence around it."""
    surplus = formula.count("(") - formula.count(")")
    if surplus > 0:
        return formula.removeprefix("(")
    return formula.removesuffix(")") if surplus < 0 else formula


def _find_numbers(text: str, start: int, end: int) -> list[Quantity]:
    """Return the numbers between two positions of the text, each with its unit."""
    quantities = []
    while number := NUMBER.search(text, start, end):
        unit = UNIT.match(text, number.end(), end)
        start = unit.end() if unit else number.end()
        quantities.append(
            Quantity(
                number.start(),
                start,
                number[0],
                None if number["version"] else _value(number),
                is_percent=bool(number["percent"]),
                is_ordinal=bool(number["ordinal"]),
                unit=unit.lastindex - 1 if unit and unit.lastindex else None,
                power=int(power[0]) if unit and (power := re.search("[23]", unit[0])) else 1,
            )
        )
    return quantities


def _value(number: re.Match[str]) -> Fraction:
    """Return the exact value of a match of `NUMBER`."""
    if number["grouped"]:
        digits = re.sub(r"[, '’]", "", number["grouped"])
    elif number["dotted"]:
        digits = number["dotted"].replace(".", "").replace(",", ".")
    else:
        digits = number["plain"].replace(",", ".")
    value = Fraction(digits + (number["exponent"] or ""))
    if number["numerator"]:
        value += Fraction(int(number["numerator"]), int(number["denominator"]))
    if scale := number["scale"] or number["short"]:
        value *= SCALES.get(scale.lower(), 1)
    if number["divisor"]:
        value /= int(number["divisor"])
    is_negative = bool(number["sign"]) or "-" in (number["currency"] or "")
    return -value if is_negative else value


def _as_formula(quantity: Quantity) -> str:
    return quantity.written if quantity.is_formula else str(quantity.value)


def _without_zeros(quantity: Quantity) -> str:
    """Return the quantity as written, in a form in which the times 09:00 and 9 are equal."""
    return quantity.written.removesuffix(":00").lstrip("0")


def _may_be_grouped(one: Quantity, other: Quantity) -> bool:
    """Return whether one is the other with a full stop for thousands. In much of Europe, 4.000 is four thousand."""
    return bool(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", one.written)) and one.written.replace(".", "") == str(other.value)


def _is_rounded(answer: Quantity, gold: Quantity) -> bool:
    """Return whether one is the other rounded to two or more decimals, as 0.33 is 1/3.

    Only a tolerance can say whether that is close enough.
    """
    for decimal, exact in ((answer, gold), (gold, answer)):
        places = re.fullmatch(r"-?\d*\.(\d{2,})", decimal.written)
        if places and exact.value is not None and (exact.is_formula or "/" in exact.written):
            return round(exact.value, len(places[1])) == decimal.value
    return False
