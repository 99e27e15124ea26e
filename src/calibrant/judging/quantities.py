"""The numbers and formulas in a text, and whether two are the same."""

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
UNIT = re.compile(
    "(?i)[ -]?(?:" + "|".join(f"({spellings})" for _, spellings in UNITS) + r")(?:\^\{?[23]\}?|[23])?(?![a-z/])"
)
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
# A run of digits, operators, brackets, commands and single letters is a formula if it has a sign of one.
ATOM = (
    r"\\[a-zA-Z]+|\\\\|\d+(?:[.,]\d+)*|[-+*/^_){}√π±×·÷∞&]"
    r"|(?<!\d )\("  # "7 (3 + 4)" is a number and its working
    r"|(?<![a-zA-Z'’])(?:sqrt|pi|log|ln|sin|cos|tan|[a-zA-Z]|[a-z]{2}(?=\^))(?![a-zA-Z'’])"
)
RUN = re.compile(rf"(?:{ATOM})(?: {{0,2}}(?:{ATOM}))*+")
SIGN = re.compile(
    r"\\[a-zA-Z]|[√π±∞]|sqrt|\d ?pi|[\w)}] ?[\^×·÷*] ?[-\w({]|[\w)}] ?\+ ?[\w({]|\d ?x ?\d"
    r"|\b\d*[a-z] - \d|\d - \d*[a-z]\b"
)
STRAY_ENDS = re.compile(r"^(?:[aAI] (?=[\d\\])|[*/^_)}&+ ]+)|(?: [aAI]|[-+*/^_({& ]+)$")
IRRATIONAL_SLACK = Fraction(1, 10**12)


@dataclass(frozen=True)
class Quantity:
    start: int
    end: int
    written: str
    value: Fraction | None  # None for a formula that is no real number, and for a version or a time of day
    is_formula: bool = False
    is_percent: bool = False
    is_ordinal: bool = False
    unit: int | None = None  # a place in `UNITS`


def find_quantities(text: str) -> list[Quantity]:
    """Each number or formula of a text that has been through `plain_numerals`, in order."""
    found: list[Quantity] = []
    at = 0
    for start, end in _formulas(text):
        found += _numbers(text, at, start)
        found.append(Quantity(start, end, text[start:end], formula_value(text[start:end]), is_formula=True))
        at = end
    return found + _numbers(text, at, len(text))


def is_equal(said: Quantity, wanted: Quantity, tolerance: float = 0, relative: float = 0) -> bool | None:
    """Whether a quantity is the wanted one, within the tolerances. None where that would take a guess."""
    if said.value is None or wanted.value is None:
        if (said.is_formula or said.value is not None) and (wanted.is_formula or wanted.value is not None):
            return same_formula(_as_formula(said), _as_formula(wanted))
        return _clock(said) == _clock(wanted)
    # 50% is right for both 50 and 0.5.
    readings = {said.value, said.value * Fraction(100) ** (wanted.is_percent - said.is_percent)}
    margin = max(Fraction(str(tolerance)), Fraction(str(relative)) * abs(wanted.value))
    if said.is_formula or wanted.is_formula:
        margin += IRRATIONAL_SLACK * abs(wanted.value) * (wanted.value.denominator > 10**9)
    is_close = any(abs(reading - wanted.value) <= margin for reading in readings)
    if None not in (said.unit, wanted.unit) and said.unit != wanted.unit:
        return False if is_close else None  # 8 miles may be 12.9 km
    if not is_close and (_may_be_grouped(said, wanted) or _may_be_grouped(wanted, said) or _is_rounded(said, wanted)):
        return None
    return is_close


def _formulas(text: str) -> list[tuple[int, int]]:
    spans = []
    for run in RUN.finditer(text) if SIGN.search(text) else ():
        written = _unbracketed(STRAY_ENDS.sub("", run[0]))
        is_unit = (number := NUMBER.match(written)) and UNIT.fullmatch(written, number.end())  # as in 12 m^2
        if SIGN.search(written) and not is_unit and re.search(r"[\d\\π∞^]|\w \+ \w", written):
            start = run.start() + run[0].index(written)
            spans.append((start, start + len(written)))
    return spans


def _unbracketed(formula: str) -> str:
    """Without a bracket that belongs to the sentence around it."""
    surplus = formula.count("(") - formula.count(")")
    if surplus > 0:
        return formula.removeprefix("(")
    return formula.removesuffix(")") if surplus < 0 else formula


def _numbers(text: str, start: int, end: int) -> list[Quantity]:
    found = []
    while number := NUMBER.search(text, start, end):
        unit = UNIT.match(text, number.end(), end)
        start = unit.end() if unit else number.end()
        found.append(
            Quantity(
                number.start(),
                start,
                number[0],
                None if number["version"] else _value(number),
                is_percent=bool(number["percent"]),
                is_ordinal=bool(number["ordinal"]),
                unit=unit.lastindex - 1 if unit and unit.lastindex else None,
            )
        )
    return found


def _value(number: re.Match[str]) -> Fraction:
    if number["grouped"]:
        digits = re.sub(r"[, '’]", "", number["grouped"])
    elif number["dotted"]:
        digits = number["dotted"].replace(".", "").replace(",", ".")
    else:
        digits = number["plain"].replace(",", ".")
    value = Fraction(digits + (number["exponent"] or ""))
    if number["numerator"]:
        value += Fraction(int(number["numerator"]), int(number["denominator"]))
    value *= Fraction(SCALES.get((number["scale"] or number["short"] or "").lower(), 1), int(number["divisor"] or 1))
    return -value if number["sign"] or "-" in (number["currency"] or "") else value


def _as_formula(quantity: Quantity) -> str:
    return quantity.written if quantity.is_formula else str(quantity.value)


def _clock(quantity: Quantity) -> str:
    return quantity.written.removesuffix(":00").lstrip("0")


def _may_be_grouped(one: Quantity, other: Quantity) -> bool:
    """In much of Europe, 4.000 is four thousand."""
    return bool(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", one.written)) and one.written.replace(".", "") == str(other.value)


def _is_rounded(said: Quantity, wanted: Quantity) -> bool:
    """Whether one is the other to two or more decimals, as 0.33 is 1/3. Only a tolerance can say if that will do."""
    for decimal, exact in ((said, wanted), (wanted, said)):
        places = re.fullmatch(r"-?\d*\.(\d{2,})", decimal.written)
        if places and exact.value is not None and (exact.is_formula or "/" in exact.written):
            return round(exact.value, len(places[1])) == decimal.value
    return False
