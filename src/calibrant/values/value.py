"""A value, and the one verdict on two of them: the same, different or unclear."""

import operator
import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, NamedTuple

from calibrant.values.dates import MONTH_NAMES
from calibrant.values.formulas import formula_value, same_formula
from calibrant.values.units import MONEY, NO_UNIT, PERCENT, Units, convert

Kind = Literal["number", "formula", "ratio", "time", "date", "identifier"]
COMPARISONS = {"<": operator.lt, "≤": operator.le, ">": operator.gt, "≥": operator.ge, "≠": operator.ne}
HOUR = 3600
# A value with a larger denominator than this is taken for an irrational one, and is compared with a relative slack.
MAX_RATIONAL_DENOMINATOR = 10**9
FLOAT_SLACK = Fraction(1, 10**12)
ROUGHLY = Fraction(1, 20)  # how far apart "about 100" and 104 may be, or 8 miles and 13 km, before they differ


class Tolerance(NamedTuple):
    absolute: float = 0
    relative: float = 0

    def around(self, number: Fraction) -> Fraction:
        return max(Fraction(str(self.absolute)), Fraction(str(self.relative)) * abs(number)) if any(self) else ZERO


ZERO = Fraction(0)
EXACT = Tolerance()


@dataclass(frozen=True)
class Value:
    """A value in a text, with all that bears on its meaning."""

    start: int  # it includes the comparison, as `end` does the unit
    end: int
    written: str  # without those
    kind: Kind
    # What it can stand for, the plainest first: a fraction, a ratio's terms, the seconds since midnight, a date's year,
    # month and day, or an identifier's text. A formula has none, since it is worked out only if it must be.
    readings: tuple[Any, ...] = ()
    units: Units = NO_UNIT
    comparison: str = ""  # one of `COMPARISONS`, if it is a bound
    scale: int | Fraction = 1  # of a number that is written with one, such as "million"
    is_rough: bool = False  # as "about 40" is

    @property
    def is_word(self) -> bool:
        """Whether it is a code such as B12 or H2O."""
        return self.kind == "identifier" and self.readings[0][0].isalpha()

    @property
    def is_year(self) -> bool:
        return self.kind == "number" and not self.units and bool(re.fullmatch(r"(?:1\d|20)\d\d", self.written))

    @cached_property
    def number(self) -> Fraction | None:
        """The real number that it comes to, if any."""
        if self.kind == "formula":
            return formula_value(self.written)
        return self.readings[0] if self.kind == "number" else None

    @cached_property
    def figures(self) -> tuple[str, ...]:
        """Its plainest reading as text, which is equal however it was spelled."""
        if self.kind == "number" and "/" in self.written:  # 120/80 is not 3/2
            return tuple(re.findall(r"^-|[\d.]+|/", self.written))
        if self.kind == "number":
            return (_as_decimal(self.readings[0]),)
        if self.kind == "ratio":
            return (":".join(map(_as_decimal, self.readings[0])),)
        if self.kind == "time":
            minutes, seconds = divmod(self.readings[0], 60)
            return (f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else ""),)
        if self.kind == "date" and len(self.readings) == 1:
            year, month, day = self.readings[0]
            return tuple(str(part) for part in (day, MONTH_NAMES[month], year) if part)
        if self.kind == "date":  # 03/04/2026
            return tuple(re.findall(r"[1-9]\d*", self.written))
        return (self.readings[0] if self.kind == "identifier" else self.written,)

    @property
    def unit_name(self) -> str:
        """The name of its likeliest unit: a bare dollar is American, and a pound that is no weight British."""
        names = sorted(unit.name for unit in self.units)
        return names[-1] if names else ""

    def says_all_of(self, other: "Value") -> bool:
        """Whether it is a date that has every part of the other, as 3 March 1985 has of 1985."""
        pairs = [(own, theirs) for own in _as_dates(self) for theirs in _as_dates(other)]
        return bool(pairs) and all(_has_parts(own, theirs) for own, theirs in pairs)


def compare(given: Value, wanted: Value, tolerance: Tolerance = EXACT) -> bool | None:
    """Return whether two values are the same, or None where deciding would take a guess."""
    same = _compare_unbounded(given, wanted, tolerance)
    if given.comparison == wanted.comparison:
        return same
    if given.comparison and wanted.comparison:
        return False
    # Only one is a bound. "Over 200" is not 210, but neither does it deny it.
    bound, exact = (given, wanted) if given.comparison else (wanted, given)
    return None if same is not False or _may_satisfy(exact, bound) else False


def are_alike(one: Value, other: Value) -> bool:
    """Whether one could stand in the other's place: two times, two amounts, or two dates or years."""
    return one.kind == other.kind or bool(_as_dates(one) and _as_dates(other))


def is_rounded(value: Value, exact: Value) -> bool:
    """Whether a number is another to fewer digits, as 4.5 is 4.47, and "about 2,500" is 2,480."""
    has_other_unit = value.units and exact.units and value.units.isdisjoint(exact.units)
    if (
        {value.kind, exact.kind} != {"number"}
        or has_other_unit
        or value.comparison != exact.comparison
        or exact.is_year
    ):
        return False
    number = value.readings[0]
    last_digit = Fraction(10) ** -len(decimals[1] if (decimals := re.search(r"[.,](\d\d?)\b", value.written)) else "")
    last_digit *= value.scale
    if value.is_rough:
        last_digit = Fraction(10) ** int(Decimal(_as_decimal(number)).normalize().as_tuple().exponent)
    return bool(abs(number - exact.readings[0]) <= min(last_digit / 2, ROUGHLY * abs(number)))


def _compare_unbounded(given: Value, wanted: Value, tolerance: Tolerance) -> bool | None:
    kinds = {given.kind, wanted.kind}
    if kinds <= {"number", "formula"}:
        return _compare_amounts(given, wanted, tolerance)
    if "date" in kinds:
        return _compare_dates(given, wanted)
    if "identifier" in kinds:
        return given.figures == wanted.figures or given.written == wanted.written
    if kinds == {"time", "number"}:  # "at 9" is 9:00, and may be 21:00
        time, hour = (given, wanted) if given.kind == "time" else (wanted, given)
        seconds = hour.readings[0] * HOUR
        return not hour.units and _compare_readings(time.readings, (seconds, seconds + 12 * HOUR))
    if kinds == {"ratio"} and given.readings != wanted.readings:  # 2:6 is 1:3 as a mixture, and not as a score
        one, other = ([term / (sum(value.readings[0]) or 1) for term in value.readings[0]] for value in (given, wanted))
        return None if one == other else False
    return _compare_readings(given.readings, wanted.readings) if len(kinds) == 1 else given.written == wanted.written


def _compare_readings(given: tuple[Any, ...], wanted: tuple[Any, ...]) -> bool | None:
    if given[0] == wanted[0]:
        return True
    return False if set(given).isdisjoint(wanted) else None


def _compare_amounts(given: Value, wanted: Value, tolerance: Tolerance) -> bool | None:
    if given.number is None or wanted.number is None:
        return same_formula(
            *(value.written if value.kind == "formula" else str(value.number) for value in (given, wanted))
        )
    margin = tolerance.around(wanted.number)
    if "formula" in (given.kind, wanted.kind) and wanted.number.denominator > MAX_RATIONAL_DENOMINATOR:
        margin += FLOAT_SLACK * abs(wanted.number)
    is_close = abs(given.number - wanted.number) <= margin if margin else given.number == wanted.number
    if given.units and wanted.units and given.units.isdisjoint(wanted.units):
        return False if is_close and given.number else _compare_converted(given, wanted, margin)
    if is_close:
        return None if _are_pairs_of_counts(given, wanted) else True
    if (PERCENT in given.units) != (PERCENT in wanted.units):  # 50% is right for both 50 and 0.5
        as_share = given.number / 100 if PERCENT in given.units else given.number * 100
        if abs(as_share - wanted.number) <= margin:
            return True
    may_be_same = (
        set(given.readings) & set(wanted.readings) or _may_stand_for(given, wanted) or _may_stand_for(wanted, given)
    )
    return None if may_be_same else False


def _compare_converted(given: Value, wanted: Value, margin: Fraction) -> bool | None:
    """Compare amounts in different units. 8 miles may be 12.9 km, and $40 may be €37."""
    assert given.number is not None and wanted.number is not None
    pairs = [(own, theirs) for own in sorted(given.units) for theirs in wanted.units if own.measure == theirs.measure]
    if not pairs:
        return False
    converted = None if pairs[0][0].measure == MONEY else convert(given.number, *pairs[0])
    if converted is None:
        return None
    gap, size = abs(converted - wanted.number), abs(wanted.number)
    if gap <= margin + FLOAT_SLACK * max(size, abs(given.number)):
        return True
    return None if gap <= ROUGHLY * size else False


def _are_pairs_of_counts(one: Value, other: Value) -> bool:
    """Whether two equal fractions above 1 have other terms, as the blood pressures 120/80 and 150/100 have."""
    return (
        all("/" in value.figures and (value.number or 0) > 1 for value in (one, other)) and one.figures != other.figures
    )


def _may_stand_for(rough: Value, exact: Value) -> bool:
    """Whether one may be the other rounded: "about 40" for 41, or 0.33 for 1/3. Only a tolerance can settle that."""
    if rough.is_rough or rough.scale > 1:
        return is_rounded(rough, exact)
    places = re.fullmatch(r"-?\d*\.(\d{2,})", rough.written)
    is_endless = exact.kind == "formula" or "/" in exact.written
    return bool(places and is_endless and exact.number and round(exact.number, len(places[1])) == rough.number)


def _may_satisfy(exact: Value, bound: Value) -> bool:
    if not are_alike(exact, bound) or (exact.units and bound.units and exact.units.isdisjoint(bound.units)):
        return False
    if exact.kind == bound.kind == "number" or exact.kind == bound.kind == "time":
        return bool(COMPARISONS[bound.comparison](exact.readings[0], bound.readings[0]))
    years = [dates[0][0] for value in (exact, bound) if (dates := _as_dates(value))]
    return len(years) < 2 or None in years or years[0] == years[1] or COMPARISONS[bound.comparison](*years)


def _compare_dates(given: Value, wanted: Value) -> bool | None:
    """A date with fewer parts is unclear, and so is one that depends on whether the day or the month comes first."""
    own, theirs = _as_dates(given), _as_dates(wanted)
    if given.written == wanted.written or (own == theirs and len(own) == 1):
        return True
    for one in own:
        for other in theirs:
            agreements = [part == its for part, its in zip(one, other, strict=True) if part and its]
            if agreements and all(agreements):
                return None
    return False


def _has_parts(date: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
    return all(part == wanted for part, wanted in zip(date, other, strict=True) if wanted)


def _as_dates(value: Value) -> tuple[tuple[Any, ...], ...]:
    """Return the dates that a value can stand for. A plain number of three or four digits may be a year."""
    if value.kind == "number" and value.written.isdigit() and len(value.written) in (3, 4) and not value.units:
        return ((int(value.written), None, None),)
    return value.readings if value.kind == "date" else ()


def _as_decimal(number: Fraction) -> str:
    if number.denominator == 1:
        return str(number.numerator)
    return f"{Decimal(number.numerator) / number.denominator:f}"
