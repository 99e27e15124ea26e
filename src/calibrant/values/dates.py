"""Finds the dates in a text, in the formats of several languages."""

import re
from functools import cache

from babel.dates import get_month_names

from calibrant.values.units import LANGUAGES

MONTH_NAMES = {number: name.lower() for number, name in get_month_names("wide", locale="en").items()}
DAY = r"(?P<day>3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th|er)?(?!\d|:\d)"
# Digits after a year are a footnote's number, as in text that was copied from a search assistant.
YEAR = r"(?P<year>(?:1\d|20)\d\d(?=\d{1,4}\b)|\d{3,4}(?!\d))\d*"
BEFORE_YEAR = r"(?: ?, ?| of | de |[ -])"
# Where two formats match the same text, the earlier one wins.
IN_DIGITS = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?!\d)",  # 2026-03-04
    r"(?P<day>\d\d?)(?P<either>[-/.])(?P<month>\d\d?)(?P=either)(?P<year>\d{4})(?!\d)",  # 03/04/2026
    r"(?:(?P<year>\d{3,4})[年년] ?)?(?P<month>\d\d?)[月월] ?(?:(?P<day>\d\d?)[日号일])?",  # 2026年3月4日
)
IN_WORDS = (
    rf"{DAY}(?:\.? | of | de |-)(?!(?-i:may [a-z]))MONTH(?:{BEFORE_YEAR}{YEAR})?",  # 4 March 2026, but not "4 may be"
    rf"MONTH (?:the )?{DAY}(?:{BEFORE_YEAR}{YEAR})?",  # March 4, 2026
    rf"MONTH{BEFORE_YEAR}{YEAR}",  # March 2026
)
MAY_BE_IN_DIGITS = re.compile(r"\d(?:[-/.]\d\d?[-/.]\d|[月월])")
WORD = re.compile(r"[^\W\d_]{3,}")
DateParts = tuple[int | None, int | None, int | None]  # year, month and day
Span = tuple[int, int]


def find_dates(text: str) -> list[tuple[Span, tuple[DateParts, ...]]]:
    """Return the place and the readings of each date that names a month. A year alone counts as a number.

    03/04/2026 has two readings, since the day or the month may come first.
    """
    formats = IN_DIGITS if MAY_BE_IN_DIGITS.search(text) else ()
    if not _months().keys().isdisjoint(WORD.findall(text.lower())):
        formats = (*formats, *IN_WORDS)  # type: ignore[assignment]
    dates = []
    taken: set[int] = set()
    for date_format in formats:
        for match in _compiled(date_format).finditer(text):
            if (readings := _readings(match)) and taken.isdisjoint(range(*match.span())):
                dates.append((match.span(), readings))
                taken.update(range(*match.span()))
    return dates


@cache
def _months() -> dict[str, int]:
    """Return each month's number by its names. Only English ones are shortened: "set" and "ago" are words too."""
    names = [get_month_names("wide", locale=language) for language in LANGUAGES]
    names.append(get_month_names("abbreviated", locale="en"))
    return {name.lower(): number for months in names for number, name in months.items()} | {"sept": 9}


@cache
def _compiled(date_format: str) -> re.Pattern[str]:
    month = rf"(?P<month>{'|'.join(_months())})\b(?:\.(?= ?\d))?"
    return re.compile(rf"(?i)(?<![\da-z]){date_format.replace('MONTH', month)}")


def _readings(match: re.Match[str]) -> tuple[DateParts, ...]:
    """Return the valid dates that a match can stand for."""
    fields = match.groupdict()
    year = int(fields["year"]) if fields.get("year") else None
    day = int(fields["day"]) if fields.get("day") else None
    month = int(fields["month"]) if fields["month"].isdigit() else _months().get(fields["month"].lower())
    orders = dict.fromkeys([(month, day), (day, month)] if fields.get("either") else [(month, day)])
    return tuple((year, month, day) for month, day in orders if month and month <= 12 and (day or 1) <= 31)
