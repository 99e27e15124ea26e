"""Finds the values in a text: numbers with their signs, bounds, scales and units; ratios, times, dates and codes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple

from calibrant.values.dates import find_dates
from calibrant.values.digits import DIGITS, read_digits
from calibrant.values.formulas import find_formulas
from calibrant.values.units import NO_UNIT, PERCENT, Units, currency, read_unit, scales
from calibrant.values.value import HOUR, Value

# The words before a value that make it a bound, by its comparison.
BOUNDS = {
    "≥": r"at least|minimum of|>=|≥|\\geq?|al menos|au moins|mindestens|pelo menos|almeno|minstens|не менее",
    "≤": r"at most|up to|maximum of|<=|≤|\\leq?|como máximo|au plus|höchstens|no máximo|al massimo|hoogstens|не более",
    ">": r"(?:more|greater|higher|larger|longer|older|later) than|over|above|exceed(?:s|ed|ing)?|in excess of"
    r"|(?<![-=])>|más de|plus de|mehr als|mais de|più di|meer dan|более|(?P<after>after)",
    "<": r"(?:less|fewer|lower|smaller|shorter|younger|earlier) than|under|below|<|menos de|moins de|weniger als"
    r"|meno di|minder dan|менее|(?P<before>before|prior to)",
    "≠": r"≠|!=|\\neq?",
}
OPPOSITE_BOUNDS = {">": "≤", "<": "≥", "≥": "<", "≤": ">", "≠": ""}
ROUGH = r"about|around|roughly|approximately|approx\.?|nearly|almost|circa|ca?\.|~|≈"
LEAD = re.compile(
    r"(?i)(?P<negation>(?:\b(?:no|not|never|cannot)|n['’]t) (?:[a-z]+ ){0,2}?)?"
    rf"(?:\b|(?![^\W\d]))(?P<words>{'|'.join(BOUNDS.values())}|(?P<rough>{ROUGH})) ?$"
)
LAST_LEAD_CHARS = set("tfoqesnrdgh>=≥<≤≠~≈.yxuiае")  # one quick test that spares most values the search
LEAD_CHARS = 40  # how far before a value those words are looked for
TRAIL = re.compile(
    r"(?i)(?:(?P<least>\+(?![ ]?[\w(])|\+(?= [a-z]{2})| (?:or|and) (?:more|above|over|older|higher|later))"
    r"| (?:or|and) (?:less|fewer|below|under|younger|lower|earlier))(?![\w+]| than)"
)
HALF_OF_DAY = r"(?: ?(?i:(?P<half>[ap])(?:\.m\.|\.? ?m\b)))"
TIME = (
    r"(?:(?<=\0)T|(?<![\w:.]))(?P<hour>[01]?\d|2[0-4])"
    r"(?:(?::|\.(?=\d\d ?[aApP]\.?[mM]\b)|h(?=\d\d\b))(?P<minute>[0-5]\d|0)"
    r"(?::(?P<second>[0-5]\d)(?:\.\d+)?)?(?![\d]|:\d)"
    rf"|(?= ?[aApP]\.?[mM]\b| o['’]clock))(?: o['’]clock)?{HALF_OF_DAY}?"
    r"|\b(?P<noon>(?:12 )?(?:[nN]oon|[mM]idnight))\b"
)
# A code is a version, digits that start with a needless zero, or a word with digits in it, such as B12 and H2O.
CODE = (
    r"(?<![\w.])(?:v(?=\d+\.\d)(?P<tag>\d+(?:\.\d+)+)|(?P<dotted>\d+(?:\.\d+){2,9})|(?P<padded>0\d+)(?![.,:]?\d)"
    r"|(?P<word>[A-Za-z]+\d[A-Za-z\d]*)\b(?!\.\d))"
)
NUMBER = (
    r"(?<![\d.^_])(?:(?<![\w)%\0])(?P<sign>[-+]))?"
    r"(?:(?P<currency>(?:\b[A-Z]{1,2})?[$€£¥₹₩₽]|\b(?:[A-Z]{3}|Rs\.?)) ?(?P<inner_sign>-)?)?"
    rf"(?P<bracket>\((?=[$€£]?[\d,.]+\)))?(?P<digits>{DIGITS})(?P<exponent>[eE][-+]?\d{{1,3}}\b)?(?(bracket)\))"
    r"(?: (?P<numerator>\d{1,3})/(?P<denominator>[1-9]\d{0,2})\b| ?/ ?(?P<divisor>[1-9]\d{0,60})(?![/\d]))?"
    r"(?P<ordinal>(?i:st|nd|rd|th)\b)?"
)
MAY_START_A_VALUE = r"(?=[-+.]?[\d$€£¥₹₩₽(]|\b[A-Za-z]+(?:\d|[$¥]|\.? -?\d)|[nN]oon|[mM]idn|-[A-Z])"  # for speed
TERM = r"\d{1,9}(?:\.\d{1,9})?"
SHORT_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9}
SHORT_SCALE = re.compile(r"(?i)[kmb](?![\w^/])")
PER_CENT = re.compile(r"(?i) ?(?:%|per ?cent\b|por ciento|pour cent|prozent|por cento|per cento|procent)")
CENTS = re.compile(r"(?i)[ -]cents?\b")
ENDS_A_RANGE = re.compile(r" ?[-–] ?| (?:to|and|or) ")
# How many of a smaller unit make the larger one, where both are written, as in "1 hour 30 minutes".
PARTS = {("hour", "minute"): 60, ("minute", "second"): 60, ("foot", "inch"): 12, ("pound", "ounce"): 16}
ASKS_FOR_A_VERSION = r"(?:version|release|firmware|build|section|chapter|clause|paragraph|versi[oó]n|versão)s?"
NAMES_A_VERSION = re.compile(rf"(?i)\b{ASKS_FOR_A_VERSION}(?: (?:is|was|number))*:? $")
NAMES_A_PRODUCT = re.compile(r"\b(?:Python|Java|Ruby|PHP|Go|Node|Perl|Linux|Ubuntu|Android|\w*OS|Django|Kubernetes) $")
HAS_A_VALUE = re.compile(r"[\d\\√π∞]|[nN]oon|idnight|[a-z] ?[+^] ?[a-z]")


class Asked(NamedTuple):
    """What a question or a field's name says about how its answer is to be read."""

    version: bool = False  # so 3.10 is not 3.1
    ratio: bool = False  # so "2 to 5" is no range
    amount: bool = False  # so 042 is 42, and no code

    @classmethod
    @lru_cache(maxsize=2**12)
    def by(cls, question: str) -> "Asked":
        words = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", question).lower()
        version = re.search(rf"(?:\b(?:what|which)\b[\w' ]*|^[\w. \[\]]*)\b{ASKS_FOR_A_VERSION}\b(?! date)", words)
        return cls(bool(version), bool(re.search(r"\b(?:ratio|odds|proportion|score)\b", words)))


NOTHING_ASKED = Asked()


def find_values(text: str, asked: Asked = NOTHING_ASKED, formulas: bool = False) -> list[Value]:
    """Return each value of a text, in order. The text must have been through `plain_numerals`.

    With `formulas`, such as "2^8" is one value. Otherwise its numbers are read one by one.
    """
    if not HAS_A_VALUE.search(text):
        return []
    values = [Value(*span, text[slice(*span)], "date", readings) for span, readings in find_dates(text)]
    if formulas:
        values += [Value(*span, text[slice(*span)], "formula") for span in find_formulas(mask(text, values))]
    values += _scan(mask(text, values), asked._replace(ratio=asked.ratio or " ratio " in text))
    values.sort(key=lambda value: value.start)
    ends = [0, *(value.end for value in values)]
    return [_with_bounds(value, text, earliest) for value, earliest in zip(values, ends, strict=False)]


def mask(text: str, values: Sequence[Value]) -> str:
    """Return the text with NUL characters in place of the values, so that all other positions stay the same."""
    parts = []
    position = 0
    for value in sorted(values, key=lambda value: value.start):
        start = max(value.start, position)
        parts += [text[position:start], "\0" * (value.end - start)]
        position = value.end
    return "".join([*parts, text[position:]])


@cache
def _grammar(with_ratios: bool) -> re.Pattern[str]:
    joiner = r" ?: ?|(?<!\d{4})(?: to | ?[-–] ?)" if with_ratios else ":"
    ratio = rf"(?<![\w.:,])(?P<ratio>{TERM}(?:(?:{joiner}){TERM})+)(?![\w%]|[.,]\d| [aApP]\.?[mM]\b)"
    with_colons = f"{ratio}|{TIME}" if with_ratios else f"{TIME}|{ratio}"
    return re.compile(f"{MAY_START_A_VALUE}(?:{with_colons}|{CODE}|{NUMBER})")


@cache
def _scale_words() -> re.Pattern[str]:
    return re.compile(rf"(?i)[ -]?({'|'.join(sorted(scales(), key=len, reverse=True))})s?(?![a-zà-я])")


def _scan(text: str, asked: Asked) -> Iterator[Value]:
    """Yield the values of a text whose dates and formulas are masked."""
    grammar = _grammar(asked.ratio)
    last: Value | None = None
    position = 0
    while match := grammar.search(text, position):
        value = _read(match, asked)
        if value is None:  # such as the letters of "FIG 3", which are no currency
            position = match.start("digits")
            continue
        position = value.end
        if last:
            last, value = _joined(last, value, text[last.end : value.start])
        if last:
            yield last
        last = value
    if last:
        yield last


def _read(match: re.Match[str], asked: Asked) -> Value | None:
    span, written = match.span(), match[0]
    if match["hour"] or match["noon"]:
        return Value(*span, written, "time", _times(match))
    if match["ratio"]:
        return Value(*span, written, "ratio", (tuple(map(Fraction, re.findall(TERM, written))),))
    if not match["digits"]:
        if code := match["tag"] or match["dotted"] or match["padded"]:
            is_amount = bool(re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", code) or (asked.amount and match["padded"]))
        else:
            code, is_amount = written.lower(), bool(currency(written.rstrip("0123456789")))
        number = re.compile(NUMBER).match(match.string, match.start()) if is_amount else None
        return _read_number(number, asked) if number else Value(*span, written, "identifier", (code,))
    return _read_number(match, asked)


def _times(match: re.Match[str]) -> tuple[int, ...]:
    """Return the seconds since midnight. 4:30 may be in the afternoon, but 04:30 is not."""
    if match["noon"]:
        return (12 * HOUR if match["noon"].endswith("oon") else 0,)
    hour, past = int(match["hour"]), 60 * int(match["minute"] or 0) + int(match["second"] or 0)
    if match["half"] and hour <= 12:
        return ((hour % 12 + (12 if match["half"] in "pP" else 0)) * HOUR + past,)
    hours = (hour % 24,) if match["hour"][0] == "0" or hour > 12 else (hour, (hour + 12) % 24)
    return tuple(each * HOUR + past for each in hours)


def _read_number(match: re.Match[str], asked: Asked) -> Value | None:
    """Return a match of `NUMBER` with the scale and the unit that follow it."""
    text, (start, end) = match.string, match.span()
    money = currency(match["currency"]) if match["currency"] else NO_UNIT
    if match["currency"] and not money:
        return None
    numbers = _numbers(match)
    scale, units, written_end, end = _scale_and_units(text, end, money)
    if match["ordinal"]:
        scale, units, written_end, end = 1, money, match.end(), match.end()
    if not units and scale == 1 and re.fullmatch(r"\d+\.\d+", match[0]):
        before = text[max(start - LEAD_CHARS, 0) : start]
        if asked.version or NAMES_A_VERSION.search(before) or NAMES_A_PRODUCT.search(before):
            return Value(start, end, match[0], "identifier", (match[0].removesuffix(".0"),))
    readings = tuple(number * scale for number in numbers)
    if text[written_end:end] == "m":  # 5m is a length, or five million
        readings += (readings[0] * SHORT_SCALES["m"],)
    if (
        match["bracket"] and start == match.start("bracket") and readings[0] >= 0 and end == match.end()
    ):  # the brackets are the sentence's
        start, written_end, end = start + 1, end - 1, end - 1
    written = text[start:written_end]
    return Value(start, end, written, "number", readings, units, scale=scale)


def _numbers(match: re.Match[str]) -> list[Fraction]:
    """Return what a match of `NUMBER` can stand for. Accountants put a negative amount in brackets."""
    numbers = list(map(Fraction, read_digits(match["digits"])))
    if match["exponent"]:
        numbers = [numbers[0] * Fraction(10) ** int(match["exponent"][1:])]
    if match["numerator"]:
        numbers = [numbers[0] + Fraction(int(match["numerator"]), int(match["denominator"]))]
    if match["divisor"]:
        numbers = [numbers[0] / int(match["divisor"])]
    if "-" in (match["sign"], match["inner_sign"]):
        return [-number for number in numbers]
    if match["bracket"] and (match["currency"] or not match["digits"].isdigit()):
        is_negative = match["currency"] or match[0] == match.string.strip()
        return [-numbers[0], numbers[0]] if is_negative else [numbers[0], -numbers[0]]
    return numbers


def _scale_and_units(text: str, position: int, money: Units) -> tuple[int | Fraction, Units, int, int]:
    """Return the scale and the unit that follow a number's digits, where the scale ends, and where the unit does."""
    scale = 1
    if word := _scale_words().match(text, position):
        scale, position = scales()[word[1].lower()], word.end()
    elif (short := SHORT_SCALE.match(text, position)) and (money or short[0] not in "mb"):
        scale, position = SHORT_SCALES[short[0].lower()], short.end()
    if percent := PER_CENT.match(text, position):
        return scale, frozenset({PERCENT}), percent.end(), percent.end()
    if cents := CENTS.match(text, position):
        return Fraction(scale, 100), currency("$") | currency("€"), position, cents.end()
    units, end = read_unit(text, position)
    if money:  # in "$5 USD" the code says which dollar, and in "$5 hour" the word is no unit of the 5
        return (scale, money & units, position, end) if money & units else (scale, money, position, position)
    return scale, units, position, end


def _joined(first: Value, second: Value, gap: str) -> tuple[Value | None, Value]:
    """Return two neighbours as one value if they are its parts. In "5 to 10 million", the 5 may be millions too."""
    if first.kind != "number" or second.kind != "number":
        return first, second
    parts = PARTS.get((first.unit_name, second.unit_name))
    if parts and gap in ("", " ", ", ", " and "):
        total = first.readings[0] * parts + second.readings[0]
        return None, replace(second, start=first.start, written=str(total), readings=(total,))
    if second.scale > 1 and first.scale == 1 and ENDS_A_RANGE.fullmatch(gap):
        return replace(first, readings=(*first.readings, first.readings[0] * second.scale)), second
    return first, second


def _with_bounds(value: Value, text: str, earliest: int) -> Value:
    """Return the value with any words around it that make it a bound or an estimate. They start at `earliest`."""
    before = text[max(value.start - LEAD_CHARS, earliest) : value.start]
    lead = LEAD.search(before) if before.rstrip()[-1:].lower() in LAST_LEAD_CHARS else None
    if lead and lead["rough"]:
        return replace(value, is_rough=True)
    # "After 1850" is a bound, and "after 3 days" is not.
    is_a_moment = value.kind in ("date", "time") or value.is_year
    if lead and (is_a_moment or not (lead["after"] or lead["before"])):
        comparison = next(sign for sign, words in BOUNDS.items() if re.fullmatch(f"(?i){words}", lead["words"]))
        is_one_phrase = lead["negation"] and lead["negation"].lower() in ("no ", "not ")
        start = value.start - len(before) + lead.start(0 if is_one_phrase else "words")
        return replace(value, start=start, comparison=OPPOSITE_BOUNDS[comparison] if lead["negation"] else comparison)
    if value.kind == "number" and (trail := TRAIL.match(text, value.end)):
        return replace(value, end=trail.end(), comparison="≥" if trail["least"] else "≤")
    return value
