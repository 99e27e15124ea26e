"""Compares a record with its gold, field by field. Each value is judged by its type."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from calibrant.config import Judge
from calibrant.engines.reply_shapes import TOOL
from calibrant.judging.calls import ARGUMENTS_KEYS
from calibrant.judging.records import MIDNIGHT, child_path, fields_of, find_record, has_items, to_json
from calibrant.values.code import compare_code, is_code
from calibrant.values.reading import Asked
from calibrant.values.texts import canonical, compare_texts
from calibrant.values.value import Tolerance

MISSING = "the answer lacks this field"
EXTRA = "the gold has no such field"
AMBIGUOUS = "the value can be read in two ways"
MAX_ITEMS_PAIRED = 100  # in a longer list, only equal items are paired, and the rest are taken in order
MAX_EXPONENT = 50
NULL_WORDS = {"", "null", "none", "n/a", "nan"}
BOOLEAN_WORDS = {"true": True, "yes": True, "false": False, "no": False}
ACCOUNTANTS_MINUS = re.compile(r"^(?:\(([$€£]?\d[\d,.]*)\)|(\d[\d,.]*)-)$")  # (250.00) or 250.00-
PHONE_FIELD = re.compile(r"(?i)(?:phone|fax|mobile|\btel)(?:[_ ]?(?:number|no))?(?:\[\d*\])?$")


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
    verdicts = [list(_compare(given.content, _shaped_like(gold, given.content), "", settings)) for gold in wanted]
    return min(verdicts, key=lambda fields: sum(not field.correct for field in fields))


def same_value(value: Any, gold: Any, path: str, settings: Judge) -> bool | None:
    """Return whether two plain values of a field are equal, or None where that would take a guess."""
    if _is_null(value) or _is_null(gold):
        return _is_null(value) and _is_null(gold)
    if isinstance(value, bool) or isinstance(gold, bool):
        return BOOLEAN_WORDS.get(str(value).strip().lower()) is BOOLEAN_WORDS.get(str(gold).strip().lower())
    given, wanted = _as_text(value), _as_text(gold)
    if given == wanted or path.endswith(TOOL):
        return given == wanted
    if PHONE_FIELD.search(path) and (digits := re.findall(r"\d", wanted)) and digits == re.findall(r"\d", given):
        return True
    if is_code(wanted):
        return compare_code(given, wanted)
    with suppress(ValueError):
        moments = [datetime.fromisoformat(text) for text in (given, wanted)]
        if any(moment.tzinfo for moment in moments):  # a time with no zone may be in any
            is_same_clock = moments[0].replace(tzinfo=None) == moments[1].replace(tzinfo=None)
            return moments[0] == moments[1] if all(moment.tzinfo for moment in moments) else is_same_clock
    return compare_texts(given, wanted, Asked.by(path), Tolerance(settings.tolerance, settings.relative_tolerance))


def _shaped_like(gold: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Return a gold call in the answer's form: with the tool's name as a field, or as its name and its arguments."""
    key = next((key for key in ARGUMENTS_KEYS if key in (gold if TOOL in given else given)), None)
    if TOOL in given and key and gold.keys() == {"name", key}:
        arguments = record.content if isinstance(gold[key], str) and (record := find_record(gold[key])) else gold[key]
        return {TOOL: gold["name"], **arguments} if isinstance(arguments, dict) else gold
    if TOOL in gold and key and given.keys() == {"name", key}:
        return {"name": gold[TOOL], key: {name: value for name, value in gold.items() if name != TOOL}}
    return gold


def _compare(value: Any, gold: Any, path: str, settings: Judge) -> Iterator[FieldVerdict]:
    if isinstance(value, dict) and isinstance(gold, dict):
        for key in {**value, **gold}:
            if key in value and key in gold:
                yield from _compare(value[key], gold[key], child_path(path, key), settings)
            elif key not in value:
                yield from _missing(gold[key], child_path(path, key))
            elif key != TOOL:  # a gold that names no tool says nothing of it
                yield from _extra(value[key], child_path(path, key))
    elif has_items(value) and not isinstance(gold, dict):
        items = gold if isinstance(gold, list) else [] if _is_null(gold) else [gold]
        yield from _compare_items(value, items, path, settings)
    elif isinstance(value, dict) or has_items(value):
        yield from _extra(value, path)
        yield from _missing(gold, path)
    elif has_items(gold) and len(gold) == 1 and not isinstance(gold[0], dict | list):
        yield from _compare(value, gold[0], path, settings)
    elif isinstance(gold, dict) or has_items(gold):
        yield FieldVerdict(path, _is_null(value) and not list(_missing(gold, path)))
    else:
        correct = same_value(value, gold, path, settings)
        yield FieldVerdict(path, correct, AMBIGUOUS if correct is None else None)


def _compare_items(items: list[Any], gold: list[Any], path: str, settings: Judge) -> Iterator[FieldVerdict]:
    """Pair the items so that the most fields agree, and compare each pair."""
    from scipy.optimize import linear_sum_assignment

    def verdicts(index: int, gold_index: int) -> list[FieldVerdict]:
        return list(_compare(items[index], gold[gold_index], f"{path}[{index}]", settings))

    partners = {index: index for index in range(min(len(items), len(gold)))}
    if max(len(items), len(gold)) > MAX_ITEMS_PAIRED:
        partners = _paired_by_text(items, gold)
    elif max(len(items), len(gold)) > 1:
        agreement = np.zeros((len(items), len(gold)))
        for pair in np.ndindex(agreement.shape):
            agreement[pair] = sum(0.5 if each.correct is None else each.correct for each in verdicts(*pair))
        partners = dict(zip(*linear_sum_assignment(agreement, maximize=True), strict=True))
    for index, item in enumerate(items):
        yield from verdicts(index, partners[index]) if index in partners else _extra(item, f"{path}[{index}]")
    unpaired = sorted(set(range(len(gold))) - set(partners.values()))
    for index, gold_index in enumerate(unpaired, len(items)):
        yield from _missing(gold[gold_index], f"{path}[{index}]")


def _paired_by_text(items: list[Any], gold: list[Any]) -> dict[int, int]:
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for gold_index, item in enumerate(gold):
        waiting[canonical(to_json(item))].append(gold_index)
    texts = [canonical(to_json(item)) for item in items]
    partners = {index: waiting[text].popleft() for index, text in enumerate(texts) if waiting[text]}
    others = sorted(chain.from_iterable(waiting.values()))
    return partners | dict(zip((index for index in range(len(items)) if index not in partners), others, strict=False))


def _extra(value: Any, path: str) -> Iterator[FieldVerdict]:
    for field in fields_of(value, path):
        yield FieldVerdict(field.path, True) if _is_null(field.value) else FieldVerdict(field.path, False, EXTRA)


def _missing(gold: Any, path: str) -> Iterator[FieldVerdict]:
    return (FieldVerdict(field.path, False, MISSING) for field in fields_of(gold, path) if not _is_null(field.value))


def _is_null(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and value.strip().lower() in NULL_WORDS)


def _as_text(value: str | Decimal) -> str:
    if isinstance(value, str):
        return ACCOUNTANTS_MINUS.sub(r"-\1\2", MIDNIGHT.sub("", value.strip()))
    return f"{value:f}" if abs(value.adjusted()) < MAX_EXPONENT else str(value)
