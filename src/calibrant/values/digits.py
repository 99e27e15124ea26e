"""The ways to write a number in digits. The patterns suit both Python's engine and Polars'."""

import re
from decimal import Decimal

FIRST_GROUP = "[1-9][0-9]{0,2}"
SPACE_OR_APOSTROPHE = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'’]"
# For each separator of thousands, the whole part of a number that is grouped by it, and the marks of its decimals.
GROUPINGS = {
    "[,]": (rf"{FIRST_GROUP}(?:,[0-9]{{2,3}}){{0,20}},[0-9]{{3}}", "[.]"),  # Indian groups are of two: 1,20,000
    "[.]": (rf"{FIRST_GROUP}(?:\.[0-9]{{3}}){{1,20}}", "[,]"),
    SPACE_OR_APOSTROPHE: (rf"{FIRST_GROUP}(?:{SPACE_OR_APOSTROPHE}[0-9]{{3}}){{1,20}}", "[.,]"),
}
GROUPED = {mark: rf"{whole}(?:{point}[0-9]{{1,60}})?" for mark, (whole, point) in GROUPINGS.items()}
AMBIGUOUS = rf"{FIRST_GROUP}[.,][0-9]{{3}}"  # 1,200 and 1.200 may each be over a thousand, or just over one
# A number within a text, for Python's engine alone. "1,2,3" is a list, and has no decimal comma.
DIGITS = (
    rf"(?:(?:{'|'.join(GROUPED.values())})(?![0-9]|[.][0-9])"
    r"|(?<![0-9],)(?:[0-9]{1,60},[0-9]{1,2}|0,[0-9]{3,60})(?![0-9]|,[0-9])"
    r"|[0-9]{1,60}(?:[.·][0-9]{1,60})?|(?<![\w.])\.[0-9]{1,60})(?![0-9])"
)
_GROUPED = {mark: re.compile(pattern) for mark, pattern in GROUPED.items()}
_AMBIGUOUS = re.compile(AMBIGUOUS)


def read_digits(digits: str) -> tuple[Decimal, ...]:
    """Return what a match of `DIGITS` can stand for, the plainest first. In much of Europe, 4.000 is four thousand."""
    if digits.isdigit():
        return (Decimal(digits),)
    if "." in digits and _AMBIGUOUS.fullmatch(digits):
        return Decimal(digits), Decimal(digits.replace(".", ""))
    for mark, grouped in _GROUPED.items():
        if grouped.fullmatch(digits):
            digits = re.sub(mark, "", digits)
            break
    return (Decimal(digits.replace(",", ".").replace("·", ".")),)
