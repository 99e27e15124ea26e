"""Compares a record with its gold, field by field. Each value is judged by its type."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from calibrant.config import Judge
from calibrant.judging.dates import DateParts, find_dates
from calibrant.judging.numerals import plain_numerals
from calibrant.judging.quantities import Quantity, find_quantities, is_equal
from calibrant.judging.records import child_path, fields_of, find_record, is_list_of_parts

MISSING = "the answer lacks this field"
EXTRA = "the gold has no such field"
AMBIGUOUS = "the value can be read in two ways"
MAX_ITEMS_PAIRED = 100  # the items of a longer list are compared in order
MAX_VALUE_CHARS = 60  # a longer text is no number and no date
MAX_EXPONENT = 300
NULL_WORDS = {"", "null", "none", "n/a", "nan"}
BOOLEAN_WORDS = {"true": True, "yes": True, "false": False, "no": False}
CURRENCY = re.compile(r"(?i)[$€£¥₹]|\b(?:usd|eur|gbp|jpy|inr|chf|cad|aud|cny)\b")
PADDED_WITH_ZEROS = re.compile(r"0\d")  # so it is a code, and 007 is not 7
MIDNIGHT = re.compile(r"[T ]00:00(?::00(?:\.0+)?)?Z?$")
WORD = re.compile(r"(?:(?<!\w)-(?=\d))?\w+(?:[.,]\d+)*[+#]*|[^\w\s.,;:!?'\"()/_-]")


class FieldVerdict(NamedTuple):
    path: str  # in the answer or, if the field is missing, in the gold
    correct: bool | None
    reason: str | None = None


def judge_record(answer: str, golds: list[str], settings: Judge) -> list[FieldVerdict] | None:
    """Return the verdict on each field, by the gold that agrees most. None if no gold is a record.

    A field that one of the two lacks counts as null there. The order of a list's items does not matter.
    """
    given = find_record(answer)
    wanted = [record.content for record in map(find_record, golds) if record]
    if not (given and wanted):
        return None
    verdicts = [list(_compare(given.content, gold, "", settings)) for gold in wanted]
    return min(verdicts, key=lambda fields: sum(not field.correct for field in fields))


def same_value(value: Any, gold: Any, settings: Judge) -> bool | None:
    """Return whether two values are equal, or None where that would take a guess."""
    if _is_null(value) or _is_null(gold):
        return _is_null(value) and _is_null(gold)
    if isinstance(value, list) or isinstance(gold, list):
        return _same_items(_as_list(value), _as_list(gold), settings)
    if isinstance(value, bool) or isinstance(gold, bool):
        return BOOLEAN_WORDS.get(str(value).strip().lower()) is BOOLEAN_WORDS.get(str(gold).strip().lower())
    if value == gold:
        return True
    if (dates := _date(value)) and (gold_dates := _date(gold)):
        if dates.isdisjoint(gold_dates):
            return False
        return True if len(dates) == len(gold_dates) == 1 else None
    if (number := _number(value)) and (gold_number := _number(gold)):
        if _currency(value) and _currency(gold) and _currency(value) != _currency(gold):
            return None
        return is_equal(number, gold_number, settings.tolerance, settings.relative_tolerance)
    return _words(value) == _words(gold)


def _compare(value: Any, gold: Any, path: str, settings: Judge) -> Iterator[FieldVerdict]:
    if isinstance(value, dict) and isinstance(gold, dict):
        for key in {**value, **gold}:
            if key in value and key in gold:
                yield from _compare(value[key], gold[key], child_path(path, key), settings)
            elif key in value:
                yield from _extra(value[key], child_path(path, key))
            else:
                yield from _missing(gold[key], child_path(path, key))
    elif is_list_of_parts(value) and isinstance(gold, list):
        yield from _compare_items(value, gold, path, settings)
    elif isinstance(value, dict) or is_list_of_parts(value):
        yield from _extra(value, path)
        yield from _missing(gold, path)
    elif isinstance(gold, dict) or is_list_of_parts(gold):
        yield FieldVerdict(path, _is_null(value) and not list(_missing(gold, path)))
    else:
        correct = same_value(value, gold, settings)
        yield FieldVerdict(path, correct, AMBIGUOUS if correct is None else None)


def _compare_items(items: list[Any], gold: list[Any], path: str, settings: Judge) -> Iterator[FieldVerdict]:
    """Pair the items so that the most fields agree, and compare each pair."""
    from scipy.optimize import linear_sum_assignment

    def verdicts(index: int, gold_index: int) -> list[FieldVerdict]:
        return list(_compare(items[index], gold[gold_index], f"{path}[{index}]", settings))

    partners = {index: index for index in range(min(len(items), len(gold)))}
    if 1 < max(len(items), len(gold)) <= MAX_ITEMS_PAIRED:
        agreement = np.zeros((len(items), len(gold)))
        for pair in np.ndindex(agreement.shape):
            agreement[pair] = sum(bool(verdict.correct) for verdict in verdicts(*pair))
        partners = dict(zip(*linear_sum_assignment(agreement, maximize=True), strict=True))
    for index, item in enumerate(items):
        yield from verdicts(index, partners[index]) if index in partners else _extra(item, f"{path}[{index}]")
    unpaired = sorted(set(range(len(gold))) - set(partners.values()))
    for index, gold_index in enumerate(unpaired, len(items)):
        yield from _missing(gold[gold_index], f"{path}[{index}]")


def _extra(value: Any, path: str) -> Iterator[FieldVerdict]:
    for field in fields_of(value, path):
        yield FieldVerdict(field.path, True) if _is_null(field.value) else FieldVerdict(field.path, False, EXTRA)


def _missing(gold: Any, path: str) -> Iterator[FieldVerdict]:
    return (FieldVerdict(field.path, False, MISSING) for field in fields_of(gold, path) if not _is_null(field.value))


def _same_items(items: list[Any], gold: list[Any], settings: Judge) -> bool | None:
    if len(items) != len(gold):
        return False
    if len(items) > MAX_ITEMS_PAIRED:
        return sorted(map(_words, items)) == sorted(map(_words, gold))
    unpaired = list(gold)
    for item in items:
        verdicts = [same_value(item, other, settings) for other in unpaired]
        if True not in verdicts:
            return None if None in verdicts else False
        del unpaired[verdicts.index(True)]
    return True


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_null(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and value.strip().lower() in NULL_WORDS)


def _date(value: Any) -> frozenset[DateParts] | None:
    """Return the readings of a value that is a date and nothing else."""
    if not isinstance(value, str) or len(value) > MAX_VALUE_CHARS:
        return None
    text = MIDNIGHT.sub("", value.strip())
    dates = find_dates(text)
    return dates[0].readings if dates and (dates[0].start, dates[0].end) == (0, len(text)) else None


def _number(value: Any) -> Quantity | None:
    if isinstance(value, Decimal):
        return Quantity(0, 0, "", Fraction(value)) if abs(value.adjusted()) < MAX_EXPONENT else None
    return _written_number(value) if len(value) <= MAX_VALUE_CHARS else None


@lru_cache(maxsize=2**12)
def _written_number(value: str) -> Quantity | None:
    """Return the amount that a text is, with any currency or unit. A formula is not worked out: 12-3 may be a code."""
    text = plain_numerals(CURRENCY.sub("", value)).strip()
    if PADDED_WITH_ZEROS.match(text) or re.search(r"[\\^*+=/]|\d-", text):
        return None
    numbers = find_quantities(text)
    return numbers[0] if numbers and (numbers[0].start, numbers[0].end) == (0, len(text)) else None


def _currency(value: Any) -> str | None:
    mark = CURRENCY.search(str(value))
    return {"$": "usd", "€": "eur", "£": "gbp", "₹": "inr"}.get(mark[0], mark[0].lower()) if mark else None


def _words(value: Any) -> list[str]:
    """Return a text without case, spacing or punctuation."""
    text = unicodedata.normalize("NFKC", str(value)).casefold().replace("’", "'")
    return WORD.findall(re.sub(r"(?<=[^\W\d])[.'](?=[^\W\d])", "", text))
