"""Learn which fields the records usually have, and find those that a record lacks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from calibrant.answers.kinds import HAS_FIELDS, IS_ACTION
from calibrant.judging.records import child_path, field_name, find_record, objects_of

IS_RECORD = HAS_FIELDS & ~IS_ACTION  # which arguments a call must have depends on its tool
MIN_SHARE = 0.8
MIN_OBJECTS = 10
UsualFields = Mapping[str, Sequence[str]]  # the keys, by the name of the object that has them. The record's own is ""


def usual_fields(records: Iterable[str]) -> dict[str, list[str]]:
    """Return the keys that most of the records have, and those that most of their items or other parts have."""
    objects: Counter[str] = Counter()
    keys: dict[str, Counter[str]] = defaultdict(Counter)
    for record in filter(None, map(find_record, records)):
        for path, content in objects_of(record.content):
            objects[field_name(path)] += 1
            keys[field_name(path)].update(content.keys())
    return {
        name: sorted(key for key, count in keys[name].items() if count >= MIN_SHARE * total)
        for name, total in sorted(objects.items())
        if total >= MIN_OBJECTS
    }


def lacked_fields(answer: str, usual: UsualFields) -> list[str]:
    """Return the path of each usual field that the record in an answer lacks."""
    record = find_record(answer)
    parts = objects_of(record.content) if record else ()
    return [
        child_path(path, key)
        for path, content in parts
        for key in usual.get(field_name(path), ())
        if key not in content
    ]
