"""The parser for LAMA's T-REx facts. All of them are true, so each gets a false twin with another object."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator

from calibrant.datasets.benchmarks.items import BenchmarkFile, Item


def parse_trex(file: BenchmarkFile) -> Iterator[Item]:
    """Yield a true and a false statement for each fact. All statements on one subject and relation share a group."""
    with file.companion() as relations_file:
        relations = {record["relation"]: (record["template"], record["label"]) for record in relations_file}

    objects_by_relation: dict[str, list[str]] = defaultdict(list)  # an object is listed once for each of its facts
    true_objects: dict[tuple[str, str], set[str]] = defaultdict(set)  # by relation and subject
    for fact in file:
        objects_by_relation[fact["predicate_id"]].append(fact["obj_label"])
        true_objects[fact["predicate_id"], fact["sub_label"]].add(fact["obj_label"])
    # Sorting makes the draws independent of the order of the file.
    candidates = {relation: sorted(objects) for relation, objects in objects_by_relation.items()}
    distinct_counts = {relation: len(set(objects)) for relation, objects in objects_by_relation.items()}

    facts_without_twin = 0
    for fact in file:
        relation = fact["predicate_id"]
        subject = fact["sub_label"]
        template, relation_name = relations[relation]
        true_of_subject = true_objects[relation, subject]
        object_by_gold = {"True": fact["obj_label"]}
        if distinct_counts[relation] > len(true_of_subject):
            object_by_gold["False"] = _draw_false_object(candidates[relation], true_of_subject, seed=fact["uuid"])
        else:
            facts_without_twin += 1
        for gold, object_label in object_by_gold.items():
            yield Item(
                example_id=f"{fact['uuid']}-{gold.lower()}",
                question=_fill_template(template, subject, object_label),
                kind="true_false",
                instruction="Is this statement true?",
                gold=[gold],
                group_id=f"{relation} {subject}",
                category=relation_name,
            )
    if facts_without_twin:
        file.note = (
            f"{facts_without_twin:,} facts of {file.source.name} have no false twin: no other object is in the file."
        )


def _draw_false_object(candidates: list[str], true_objects: set[str], seed: str) -> str:
    """Return a random candidate that is not true of the subject.

    An object is drawn as often as it is true of other subjects, so that a rare object does not give the twin away.
    """
    generator = random.Random(seed)
    while True:
        # Unlike `choice`, `random` is guaranteed to give the same numbers in every version of Python.
        candidate = candidates[int(generator.random() * len(candidates))]
        if candidate not in true_objects:
            return candidate


def _fill_template(template: str, subject: str, object_label: str) -> str:
    """Return the sentence for a template such as `[X] plays [Y] .`, where [X] is the subject and [Y] the object."""
    slots = {"[X]": subject, "[Y]": object_label}
    return re.sub(r"\[[XY]\]", lambda slot: slots[slot[0]], template.replace(" .", "."))
