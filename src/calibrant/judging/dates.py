"""Finds the dates in a text, in the formats of several languages."""

import re
from dataclasses import dataclass

MONTHS = [
    "jan|january|enero|janvier|januar|janeiro|gennaio|января",
    "feb|february|febrero|février|februar|fevereiro|febbraio|февраля",
    "mar|march|marzo|mars|märz|março|марта",
    "apr|april|abril|avril|aprile|апреля",
    "may|mayo|mai|maio|maggio|мая",
    "jun|june|junio|juin|juni|junho|giugno|июня",
    "jul|july|julio|juillet|juli|julho|luglio|июля",
    "aug|august|agosto|août|августа",
    "sep|sept|september|septiembre|septembre|setembro|settembre|сентября",
    "oct|october|octubre|octobre|oktober|outubro|ottobre|октября",
    "nov|november|noviembre|novembre|novembro|ноября",
    "dec|december|diciembre|décembre|dezember|dezembro|dicembre|декабря",
]
MONTH_NUMBERS = {name: number for number, names in enumerate(MONTHS, 1) for name in names.split("|")}
MONTH = rf"(?P<month>{'|'.join(MONTH_NUMBERS)})\b\.?"
DAY = r"(?P<day>3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th|er)?(?!\d)"
# Digits after a year are a footnote's number, as in text that was copied from a search assistant.
YEAR = r"(?P<year>(?:1\d|20)\d\d(?=\d{1,4}\b)|\d{3,4}(?!\d))\d*"
BEFORE_YEAR = r"(?: ?, ?| of | de |[ -])"
# Where two formats match the same text, the earlier one wins.
FORMATS = [
    re.compile(rf"(?i)(?<![\da-z]){pattern}")
    for pattern in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?!\d)",  # 2026-03-04
        r"(?P<day>\d\d?)(?P<either>[-/.])(?P<month>\d\d?)(?P=either)(?P<year>\d{4})(?!\d)",  # 03/04/2026
        r"(?:(?P<year>\d{3,4})[年년] ?)?(?P<month>\d\d?)[月월] ?(?:(?P<day>\d\d?)[日号일])?",  # 2026年3月4日
        rf"{DAY}(?:\.? | of | de |-){MONTH}(?:{BEFORE_YEAR}{YEAR})?",  # 4 March 2026
        rf"{MONTH} (?:the )?{DAY}(?:{BEFORE_YEAR}{YEAR})?",  # March 4, 2026
        rf"{MONTH}{BEFORE_YEAR}{YEAR}",  # March 2026
    )
]
DateParts = tuple[int | None, int | None, int | None]  # year, month and day


@dataclass(frozen=True)
class Date:
    start: int
    end: int
    readings: frozenset[DateParts]  # 03/04/2026 has two, since the day or the month may come first


def find_dates(text: str) -> list[Date]:
    """Return each date that names a month, in order. A year alone counts as a number."""
    dates: list[Date] = []
    for date_format in FORMATS:
        for match in date_format.finditer(text):
            readings = _readings(match)
            overlaps = any(date.start < match.end() and match.start() < date.end for date in dates)
            if readings and not overlaps:
                dates.append(Date(*match.span(), readings))
    return sorted(dates, key=lambda date: date.start)


def _readings(match: re.Match[str]) -> frozenset[DateParts]:
    """Return the valid dates that a match can stand for."""
    fields = match.groupdict()
    year = int(fields["year"]) if fields.get("year") else None
    day = int(fields["day"]) if fields.get("day") else None
    month = int(fields["month"]) if fields["month"].isdigit() else MONTH_NUMBERS.get(fields["month"].lower())
    orders = {(month, day), (day, month)} if fields.get("either") else {(month, day)}
    return frozenset((year, month, day) for month, day in orders if month and month <= 12 and (day or 1) <= 31)
