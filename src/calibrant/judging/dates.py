"""The dates in a text, however they are spelled."""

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
FORMS = [
    re.compile(rf"(?i)(?<![\da-z]){pattern}")
    for pattern in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?!\d)",
        r"(?P<day>\d\d?)(?P<either>[-/.])(?P<month>\d\d?)(?P=either)(?P<year>\d{4})(?!\d)",
        r"(?:(?P<year>\d{3,4})[年년] ?)?(?P<month>\d\d?)[月월] ?(?:(?P<day>\d\d?)[日号일])?",
        rf"{DAY}(?:\.? | of | de |-){MONTH}(?:{BEFORE_YEAR}{YEAR})?",
        rf"{MONTH} (?:the )?{DAY}(?:{BEFORE_YEAR}{YEAR})?",
        rf"{MONTH}{BEFORE_YEAR}{YEAR}",
    )
]
Parts = tuple[int | None, int | None, int | None]  # year, month and day


@dataclass(frozen=True)
class Date:
    start: int
    end: int
    readings: frozenset[Parts]  # two for 03/04/2026


def find_dates(text: str) -> list[Date]:
    """Each date that names a month. A year alone is a number."""
    dates: list[Date] = []
    for form in FORMS:
        for found in form.finditer(text):
            readings = _readings(found)
            if readings and not any(each.start < found.end() and found.start() < each.end for each in dates):
                dates.append(Date(*found.span(), readings))
    return sorted(dates, key=lambda each: each.start)


def _readings(found: re.Match[str]) -> frozenset[Parts]:
    fields = found.groupdict()
    year, day = (int(fields[name]) if fields.get(name) else None for name in ("year", "day"))
    month = int(fields["month"]) if fields["month"].isdigit() else MONTH_NUMBERS.get(fields["month"].lower())
    orders = {(month, day), (day, month)} if fields.get("either") else {(month, day)}
    return frozenset((year, month, day) for month, day in orders if month and month <= 12 and (day or 1) <= 31)
