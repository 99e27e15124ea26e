"""The free signals of a record's fields: whether, and where, the source has each value."""

import math
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from calibrant.claims.finding import Claim
from calibrant.claims.sources import MAX_PASSAGES_PER_WORD, Source
from calibrant.claims.words import Words
from calibrant.datasets.passages import WORD_BREAK_IN_KEY
from calibrant.judging.records import MIDNIGHT, field_name

NEARBY_PASSAGES = 2  # on each side
RELEVANT_PASSAGES = 5  # those with the most of the question's words


class FieldSource(Source):
    """A source in which a field's value can be looked up, however it is written."""

    def find(self, value: Any) -> tuple[float, list[int]]:
        """Return the share of a value's words that the source has, and the passages that have them all."""
        text = f"{value:f}" if isinstance(value, Decimal) and abs(value.adjusted()) < 30 else str(value)
        words = Words(MIDNIGHT.sub("", text))
        tokens = (self.look_up(words)[0] if words.values else words).written.keys()
        if not tokens:
            return 0, []
        rarest = min((self.places.get(token, []) for token in tokens), key=len)[:MAX_PASSAGES_PER_WORD]
        share = sum(token in self.places for token in tokens) / len(tokens)
        return share, [index for index in rarest if tokens <= self.words[index].written.keys()]

    def best_passages(self, words: Words, count: int) -> list[int]:
        gains = self.gains({token: self.weight(token) for token in words.written if token in self.places})
        return [index for index, _ in gains.most_common(count)]

    def closeness(self, words: Words, index: int, reach: int = 0) -> float:
        """Return the share of some words, weighted by their rarity, that a passage or those around it have."""
        weights = {token: self.weight(token) for token in words.written if token in self.places}
        around = self.words[max(index - reach, 0) : index + reach + 1]
        found = sum(weight for token, weight in weights.items() if any(token in each.written for each in around))
        return found / sum(weights.values()) if weights else 0


def ground_fields(fields: Sequence[Claim], question: str, source: FieldSource) -> None:
    """Set each field's signals and evidence. A null or a boolean cannot be looked for, so its name is."""
    asked = Words(question)
    relevant = source.best_passages(asked, RELEVANT_PASSAGES)
    best_closeness = source.closeness(asked, relevant[0]) if relevant else 0
    stated = [each for each in fields if each.value not in (None, [], "") and not isinstance(each.value, bool)]
    found = {each.path: source.find(each.value) for each in stated}
    values_in_passage = Counter(index for _, places in found.values() for index in set(places))
    share_found = sum(bool(places) for _, places in found.values()) / len(found) if found else 0
    for each in fields:
        name = Words(WORD_BREAK_IN_KEY.sub(" ", field_name(each.path or "")))
        each.signals |= {
            "values_found": share_found,
            "name_found": sum(token in source.places for token in name.written) / max(len(name.written), 1),
            "question_found": best_closeness,
            "name_by_question": max((source.closeness(name, index, NEARBY_PASSAGES) for index in relevant), default=0),
            "numbers_by_question": math.log1p(sum(len(source.words[index].numbers) for index in relevant)),
        }
        if each.path not in found:
            evidence = source.evidence(name)
            each.evidence = evidence.text if evidence else None
            continue
        share, places = found[each.path]
        near_name = {index: source.closeness(name, index) for index in places}
        near_question = {index: source.closeness(asked, index) for index in places}
        each.signals |= {
            "words_found": share,
            "value_found": float(bool(places)),
            "times_found": math.log1p(len(places)),
            "near_name": max(near_name.values(), default=0),
            "near_question": max(near_question.values(), default=0),
            "around_question": max((source.closeness(asked, index, NEARBY_PASSAGES) for index in places), default=0),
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
