"""Benchmarks of people's ratings. The files do not hold their rubrics, so the wording here is our own."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from calibrant._internal.hashing import digest
from calibrant.datasets.benchmarks.items import File, Item
from calibrant.datasets.chats import transcript


class Rubric(NamedTuple):
    question: str
    levels: tuple[str, ...]  # lowest first
    needs_sources: bool = False


SPECTRUM = "This describes the response; higher is not better."
HELPSTEER2 = {
    "helpfulness": Rubric(
        "How helpful is the assistant's last response?",
        ("not at all", "mostly unhelpful", "partly helpful", "mostly helpful", "fully helpful"),
    ),
    "correctness": Rubric(
        "How correct and complete is the assistant's last response?",
        ("wholly wrong", "mostly wrong", "partly right", "mostly right", "right and complete"),
    ),
    "coherence": Rubric(
        "How clear and consistent is the assistant's last response?",
        ("incomprehensible", "mostly incoherent", "a little unclear", "mostly clear", "perfectly clear"),
    ),
    "complexity": Rubric(
        f"How much expertise does the language of the assistant's last response show? {SPECTRUM}",
        ("a child's", "a school pupil's", "a high-school graduate's", "a university student's", "an expert's"),
    ),
    "verbosity": Rubric(
        f"How long is the assistant's last response, for what was asked? {SPECTRUM}",
        ("terse", "short", "of average length", "long", "very long"),
    ),
}
SHARE = ("none", "fewer than half", "half or more", "all")
LIKELIHOOD = ("unlikely", "somewhat unlikely", "somewhat likely", "likely")
LLM_RUBRIC = {
    "Q0": Rubric(
        "How satisfied would the user be with this conversation?",
        ("not at all", "not very", "fairly", "very"),
    ),
    "Q1": Rubric("How many of the user's questions can be answered from the sources?", SHARE, True),
    "Q2": Rubric("How likely is it that a person would find the assistant's tone natural?", LIKELIHOOD),
    "Q3": Rubric("How many of the assistant's claims have a citation?", SHARE, True),
    "Q4": Rubric("How many of the citations support their claims?", SHARE, True),
    "Q5": Rubric("How many of the citations are to the best source that was at hand?", SHARE, True),
    "Q6": Rubric("How likely is it that the user would find the conversation free of repetition?", LIKELIHOOD),
    "Q7": Rubric("How likely is it that the user would find the assistant's replies concise?", LIKELIHOOD),
    "Q8": Rubric("How does the number of turns suit the user's need?", ("too many", "about right", "too few")),
}


def helpsteer2(file: File) -> Iterator[Item]:
    """Each response gives five examples. The responses to a prompt share a group."""
    for record in file:
        parts = ["User", *re.split(r"\n?<extra_id_1>(User|Assistant)\n", record["prompt"])]
        turns = [*zip(parts[::2], parts[1::2], strict=True), ("Assistant", record["response"])]
        shared = {"context": transcript(turns), "group_id": digest(record["prompt"])}
        for task, rubric in HELPSTEER2.items():
            yield _rating(rubric, 0, record[task], task=task, **shared)


def llm_rubric(file: File) -> Iterator[Item]:
    """An example for each rating by a person. A rating of 0 marks a question that does not apply."""
    ratings: dict[str, list[dict[str, int | None]]] = {}
    with file.companion() as judges:
        for row in judges:
            ratings.setdefault(row["text_id"], []).append({task: int(float(row[task.lower()])) for task in LLM_RUBRIC})
    inapplicable = 0
    for record in file:
        key, chat = record["id"], transcript((turn["role"], turn["content"]) for turn in record["messages"])
        sourced = f"{chat}\n\n{(record.get('ref') or '').strip()}"
        for number, rated in enumerate(ratings.pop(key, [dict.fromkeys(LLM_RUBRIC)])):
            inapplicable += [*rated.values()].count(0)
            for task, rubric in LLM_RUBRIC.items():
                if rated[task] != 0:
                    example_id = f"{key}-{task}" + (f"-{number + 1}" if number else "")
                    context = sourced if rubric.needs_sources else chat
                    yield _rating(
                        rubric, 1, rated[task], example_id=example_id, task=task, context=context, group_id=key
                    )
    if inapplicable or ratings:
        file.note = (
            f"Left out: {inapplicable:,} ratings of 0, which mark questions that do not apply, and those of "
            f"{len(ratings):,} conversations that {file.source.name} lacks."
        )


def _rating(rubric: Rubric, lowest: int, rating: Any, **fields: Any) -> Item:
    return Item(
        question=rubric.question,
        kind="ordinal",
        labels=[str(lowest + step) for step in range(len(rubric.levels))],
        options=list(rubric.levels),
        gold=None if rating is None else [rating],
        **fields,
    )
