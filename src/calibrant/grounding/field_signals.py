"""The free signals of a record's fields: whether, and where, the source has each value."""

import math
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from calibrant.grounding.claim import Claim
from calibrant.grounding.passages import WORD_BREAK_IN_KEY
from calibrant.grounding.sources import MAX_PASSAGES_PER_WORD, Source
from calibrant.grounding.words import Words
from calibrant.judging.records import MIDNIGHT, field_name

NEARBY_PASSAGES = 2  # on each side
RELEVANT_PASSAGES = 5  # those with the most of the question's words


def ground_fields(fields: Sequence[Claim], question: str, source: Source) -> None:
    """Set each field's signals and evidence. A null or a boolean cannot be looked for, so its name is."""
    asked = Words(question)
    relevant = _best_passages(source, asked, RELEVANT_PASSAGES)
    best_closeness = _closeness(source, asked, relevant[0]) if relevant else 0
    stated = [each for each in fields if is_stated(each.value)]
    found = {each.path: find_value(source, each.value) for each in stated}
    values_in_passage = Counter(index for _, places in found.values() for index in set(places))
    share_found = sum(bool(places) for _, places in found.values()) / len(found) if found else 0
    for each in fields:
        name = Words(WORD_BREAK_IN_KEY.sub(" ", field_name(each.path or "")))
        each.signals |= {
            "values_found": share_found,
            "name_found": sum(token in source.places for token in name.written) / max(len(name.written), 1),
            "question_found": best_closeness,
            "name_by_question": max(
                (_closeness(source, name, index, NEARBY_PASSAGES) for index in relevant), default=0
            ),
            "numbers_by_question": math.log1p(sum(len(source.words[index].numbers) for index in relevant)),
        }
        if each.path not in found:
            evidence = source.evidence(name)
            each.evidence = evidence.text if evidence else None
            continue
        share, places = found[each.path]
        near_name = {index: _closeness(source, name, index) for index in places}
        near_question = {index: _closeness(source, asked, index) for index in places}
        each.signals |= {
            "words_found": share,
            "value_found": float(bool(places)),
            "times_found": math.log1p(len(places)),
            "near_name": max(near_name.values(), default=0),
            "near_question": max(near_question.values(), default=0),
            "around_question": max((_closeness(source, asked, index, NEARBY_PASSAGES) for index in places), default=0),
            "in_relevant_passages": len({*places} & {*relevant}),
            "as_near_as_any": max(near_question.values(), default=0) / (best_closeness or 1),
            "near_other_values": max((values_in_passage[index] - 1 for index in places), default=0) / len(found),
        }
        if places:
            each.evidence = source.passages[max(places, key=lambda index: near_name[index] + near_question[index])]


def describe_fields(fields: Sequence[Claim]) -> None:
    """Set the signals that need nothing but the record."""
    values = Counter(each.text for each in fields)
    filled_share = sum(each.value is not None for each in fields) / max(len(fields), 1)
    for each in fields:
        each.signals |= {"is_filled": float(each.value is not None), "filled_share": filled_share}
        if each.value is not None:
            each.signals["is_distinct"] = float(values[each.text] == 1)


def is_stated(value: Any) -> bool:
    """Whether a value is one that a source could have."""
    return value not in (None, [], "") and not isinstance(value, bool)


def find_value(source: Source, value: Any) -> tuple[float, list[int]]:
    """Return the share of a value's words that the source has, and the passages that have them all."""
    text = f"{value:f}" if isinstance(value, Decimal) and abs(value.adjusted()) < 30 else str(value)
    words = Words(MIDNIGHT.sub("", text))
    tokens = (source.look_up(words)[0] if words.values else words).written.keys()
    if not tokens:
        return 0, []
    rarest = min((source.places.get(token, []) for token in tokens), key=len)[:MAX_PASSAGES_PER_WORD]
    share = sum(token in source.places for token in tokens) / len(tokens)
    return share, [index for index in rarest if tokens <= source.words[index].written.keys()]


def _best_passages(source: Source, words: Words, count: int) -> list[int]:
    gains = source.gains({token: source.weight(token) for token in words.written if token in source.places})
    return [index for index, _ in gains.most_common(count)]


def _closeness(source: Source, words: Words, index: int, reach: int = 0) -> float:
    """Return the share of some words, weighted by their rarity, that a passage or those around it have."""
    weights = {token: source.weight(token) for token in words.written if token in source.places}
    around = source.words[max(index - reach, 0) : index + reach + 1]
    found = sum(weight for token, weight in weights.items() if any(token in each.written for each in around))
    return found / sum(weights.values()) if weights else 0
