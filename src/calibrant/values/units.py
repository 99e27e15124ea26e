"""Units, currencies and words of scale. Babel knows their names in each language, and Pint converts between units."""

import re
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

from babel import Locale
from babel.numbers import format_compact_decimal, get_currency_name, get_currency_symbol
from babel.units import format_unit

LANGUAGES = ("en", "es", "fr", "de", "pt", "it", "nl", "ru")  # whose words are read. Symbols are read in any


class Unit(NamedTuple):
    name: str  # as Pint has it, or a currency's code
    measure: str  # only units of one measure can be converted


Units = frozenset[Unit]  # all that a spelling can stand for: a pound is a weight or money, and "mb" is bits or bytes
NO_UNIT: Units = frozenset()
PERCENT = Unit("%", "share")
MONEY = "money"

PREFIXES = {
    "n": "nano", "μ": "micro", "m": "milli", "c": "centi", "d": "deci", "h": "hecto", "k": "kilo", "M": "mega",
    "G": "giga", "T": "tera", "P": "peta", "Ki": "kibi", "Mi": "mebi", "Gi": "gibi", "Ti": "tebi",
}  # fmt: skip
# Each metric unit's symbol, measure and usual prefixes. With any prefix, "TV" and "Ms" would be units.
METRIC = {
    "meter": ("m", "length", "n μ m c k"), "gram": ("g", "mass", "n μ m k"), "second": ("s", "duration", "n μ m"),
    "liter": ("L", "length^3", "μ m c d"), "watt": ("W", "power", "m k M G T"), "volt": ("V", "voltage", "m k"),
    "watt_hour": ("Wh", "energy", "k M G T"), "joule": ("J", "energy", "k M"), "calorie": ("cal", "energy", "k"),
    "ampere": ("A", "current", "μ m"), "ampere_hour": ("Ah", "charge", "m"), "hertz": ("Hz", "frequency", "k M G"),
    "pascal": ("Pa", "pressure", "h k M"), "mole": ("mol", "amount", "n μ m"), "sievert": ("Sv", "dose", "μ m"),
    "newton": ("N", "force", "k"), "ohm": ("Ω", "resistance", "k M"), "electron_volt": ("eV", "energy", "k M G"),
    "byte": ("B", "data", "k M G T P Ki Mi Gi Ti"), "bit": ("b", "data", "k M G T"),
}  # fmt: skip
# Other units, and spellings that neither a prefix nor Babel gives.
OTHERS = {
    "length": {"mile": "mi", "foot": "ft", "inch": "", "yard": "yd yds", "micrometer": "micron microns"},
    "length^2": {"acre": "", "hectare": "ha"},
    "length^3": {"gallon": "gal", "pint": "", "cup": "", "tablespoon": "tbsp", "teaspoon": "tsp", "milliliter": "cc"},
    "mass": {
        "pound": "lb lbs", "ounce": "oz", "ton": "tons", "tonne": "tonnes tons ton", "kilogram": "kilo kilos kgs",
        "microgram": "mcg ug",
    },
    "duration": {
        "second": "sec secs", "minute": "min mins", "hour": "h hr hrs", "day": "", "week": "wk wks", "month": "mo",
        "year": "yr yrs",
    },
    "length/duration": {"mile/hour": "mph", "kilometer/hour": "kph kmh", "knot": "knots"},
    "data/duration": {"kilobit/second": "kbps", "megabit/second": "Mbps", "gigabit/second": "Gbps"},
    "temperature": {"degC": "°C celsius centigrade", "degF": "°F fahrenheit", "kelvin": ""},
    "pressure": {"psi": "", "mmHg": ""},
    "potency": {"IU": ""},
    "share": {"permille": "‰", "basis_point": "bps"},
    "difference of shares": {"percentage_point": "pp"},
    **{direction: {"°" + direction[0].upper(): ""} for direction in ("north", "south", "east", "west")},
}  # fmt: skip
# The units whose names are looked up in every language, by their names in Unicode's locale data.
TRANSLATED = {
    "length": "millimeter centimeter meter kilometer mile foot inch yard",
    "mass": "microgram milligram gram kilogram pound ounce",
    "volume": "milliliter liter gallon pint cup tablespoon teaspoon",
    "duration": "second minute hour day week month year",
    "area": "acre hectare",
}
CURRENCIES = """USD EUR GBP JPY CNY INR CAD AUD NZD HKD SGD CHF SEK NOK DKK PLN CZK HUF RUB UAH TRY BRL MXN ARS ZAR NGN
KRW IDR THB VND PHP MYR ILS AED SAR"""
CURRENCY_SPELLINGS = {"US$": "USD", "Rs": "INR", "Rs.": "INR", "RMB": "CNY", "元": "CNY", "円": "JPY", "₽": "RUB"}
# After a number, each of these is more often a letter or an English word than a unit or a scale.
ORDINARY_WORDS = {"", "A", "B", "b", "an", "won", "real", "reals", "once", "ore", "pie", "pies", "bio", "tri"}
ONLY_IN_THEIR_CASE = {"try", "php", "ma", "pa", "ah", "tag"}
SCALES = {
    "dozen": 12, "hundred": 100, "lakh": 10**5, "crore": 10**7, "mn": 10**6, "bn": 10**9, "bln": 10**9,
    "billions": 10**9, "tn": 10**12, "만": 10**4, "억": 10**8,
}  # fmt: skip
WORD = r"[°‰$€£¥₹₩₽]?[^\W\d_]*[$]?"
# The next words after a number, of which the first few may be a unit.
CANDIDATE = re.compile(rf"[ -]?(?:(?P<power>square|sq\.?|cubic) )?(?P<first>{WORD})(?:[ -](?P<second>[^\W\d_]+))?")
DEGREES = re.compile(
    r"(?i)[ -]?(?:° ?|deg(?:rees?|\.)? )"
    r"(?P<scale>c(?:elsius|entigrade)?|f(?:ahrenheit)?|[nsew]|north|south|east|west)\b"
)
POWER = re.compile(r"\^\{?([23])\}?|([23])\b")
NO_UNIT_LETTER = re.compile(r"\w[-'’&.]\w|(?<=\d0)s")  # as in "2 V-necks" and "the 1990s"
PER = re.compile(r" ?/ ?| per ")


def read_unit(text: str, position: int) -> tuple[Units, int]:
    """Return the unit that starts at a position of the text, such as "mg" or "miles per hour", and where it ends."""
    units, end = _read_simple_unit(text, position)
    if units and (per := PER.match(text, end)) and all(unit.measure != MONEY for unit in units):
        divisors, rate_end = _read_simple_unit(text, per.end())
        rates = (Unit(f"{one.name}/{by.name}", f"{one.measure}/{by.measure}") for one in units for by in divisors)
        if divisors:
            return frozenset(rates), rate_end
    return units, end


def currency(mark: str) -> Units:
    """Return the currencies that a sign or a code can stand for. It has none if it is neither."""
    return frozenset(unit for unit in _spellings().get(mark, NO_UNIT) if unit.measure == MONEY)


def convert(number: Fraction, unit: Unit, wanted: Unit) -> Fraction | None:
    """Return the number in another unit of the same measure, or None if there is no fixed rate between them."""
    from pint import PintError

    try:
        return Fraction(_registry().Quantity(float(number), unit.name).to(wanted.name).magnitude)
    except (ArithmeticError, PintError):
        return None


@cache
def scales() -> dict[str, int]:
    """Return what each word such as "million", "Milliarden" or "млн" multiplies a number by."""
    found = {}
    for locale in map(Locale.parse, reversed(LANGUAGES)):  # a billion is larger in French, and English comes last
        for scale in (10**3, 10**6, 10**9, 10**12):
            for count, length in ((1, "long"), (2, "long"), (5, "long"), (2, "short")):
                written = format_compact_decimal(count * scale, format_type=length, locale=locale)  # type: ignore[arg-type]
                if word := re.fullmatch(r"\d\s(\w{3,}(?: \w+)?)\.?", written):
                    found[word[1].lower()] = scale
    return {word: scale for word, scale in found.items() if word not in ORDINARY_WORDS} | SCALES


def _read_simple_unit(text: str, position: int) -> tuple[Units, int]:
    if degrees := DEGREES.match(text, position):
        return _look_up("°" + degrees["scale"][0]), degrees.end()
    words = CANDIDATE.match(text, position)
    assert words  # it matches the empty text too
    units, end = _look_up(f"{words['first']} {words['second']}"), words.end()
    if not units:
        units, end = _look_up(words["first"]), words.end("first")
    is_letter = len(words["first"]) == 1 and words["first"].isalpha()
    if not units or (is_letter and NO_UNIT_LETTER.match(text, end - 1)):
        return NO_UNIT, position
    power = {"s": "2", "c": "3"}[words["power"][0]] if words["power"] else None
    if not power and (raised := POWER.match(text, end)):
        power, end = raised[1] or raised[2], raised.end()
    if power:
        units = frozenset(Unit(f"{unit.name}^{power}", f"{unit.measure}^{power}") for unit in units)
    return units, end


def _look_up(spelling: str) -> Units:
    """Return the units with exactly this spelling, as Mb and MB differ, or else those with it in any case."""
    return _spellings().get(spelling) or _spellings_in_any_case().get(spelling.lower(), NO_UNIT)


@cache
def _spellings() -> dict[str, Units]:
    units = {name: Unit(name, measure) for measure, names in OTHERS.items() for name in names}
    found: dict[str, set[Unit]] = defaultdict(set)
    for spelling, unit in (*_metric_spellings(), *_currency_spellings()):
        units[unit.name] = unit
        found[spelling].add(unit)
    for names in OTHERS.values():
        for name, spellings in names.items():
            for spelling in (name, f"{name.replace('_', ' ')}s", name.replace("_", " "), *spellings.split()):
                found[spelling].add(units[name])
    for locale in map(Locale.parse, LANGUAGES):
        for group, translated in TRANSLATED.items():
            for name in translated.split():
                for count in (1, 2, 5):
                    found[format_unit(count, f"{group}-{name}", locale=locale)[2:]].add(units[name])
    return {spelling: frozenset(each) for spelling, each in found.items() if spelling not in ORDINARY_WORDS}


@cache
def _spellings_in_any_case() -> dict[str, Units]:
    found: dict[str, Units] = defaultdict(frozenset)
    for spelling, units in _spellings().items():
        if (len(spelling) > 1 or spelling == "L") and spelling.lower() not in ONLY_IN_THEIR_CASE:
            found[spelling.lower()] |= units
    return dict(found)


def _metric_spellings() -> Iterator[tuple[str, Unit]]:
    for base, (symbol, measure, prefixes) in METRIC.items():
        for prefix in ("", *prefixes.split()):
            unit = Unit(PREFIXES.get(prefix, "") + base, measure)
            american = unit.name.replace("_", " ")
            british = re.sub("ter$", "tre", american)
            for spelling in (prefix + symbol, american, f"{american}s", british, f"{british}s"):
                yield spelling, unit


def _currency_spellings() -> Iterator[tuple[str, Unit]]:
    """Yield each currency's code, sign and names. A bare "$" or "dollars" stands for any dollar."""
    for code in CURRENCIES.split():
        names = [get_currency_name(code, count, "en") for count in (1, 2)]
        nouns = [name.split()[-1] for name in names]
        sign = get_currency_symbol(code, "en")
        own = [spelling for spelling, its_code in CURRENCY_SPELLINGS.items() if its_code == code]
        for spelling in {code, sign, sign.lstrip("ABCDEFGHIJKLMNOPQRSTUVWXYZ"), *names, *nouns, *own}:
            yield spelling, Unit(code, MONEY)


@cache
def _registry() -> Any:
    import pint  # it takes half a second to load, and most texts need no conversion

    return pint.UnitRegistry()
