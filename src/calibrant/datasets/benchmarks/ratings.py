"""Parsers for the benchmarks of people's ratings. Their files have no rubrics, so the wording here is our own."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from calibrant._internal.hashing import digest
from calibrant.datasets.benchmarks.items import BenchmarkFile, Item
from calibrant.datasets.messages import transcript


class Rubric(NamedTuple):
    """A question to rate by, with the meaning of each level of its scale."""

    question: str
    levels: tuple[str, ...]  # lowest first
    needs_sources: bool = False  # whether the rater must see the documents that the assistant could cite


NOT_A_QUALITY = "This describes the response; higher is not better."
HELPSTEER2_RUBRICS = {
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
        f"How much expertise does the language of the assistant's last response show? {NOT_A_QUALITY}",
        ("a child's", "a school pupil's", "a high-school graduate's", "a university student's", "an expert's"),
    ),
    "verbosity": Rubric(
        f"How long is the assistant's last response, for what was asked? {NOT_A_QUALITY}",
        ("terse", "short", "of average length", "long", "very long"),
    ),
}
SHARE_LEVELS = ("none", "fewer than half", "half or more", "all")
LIKELIHOOD_LEVELS = ("unlikely", "somewhat unlikely", "somewhat likely", "likely")
LLM_RUBRIC_QUESTIONS = {
    "Q0": Rubric(
        "How satisfied would the user be with this conversation?",
        ("not at all", "not very", "fairly", "very"),
    ),
    "Q1": Rubric(
        "How many of the user's questions can be answered from the sources?", SHARE_LEVELS, needs_sources=True
    ),
    "Q2": Rubric("How likely is it that a person would find the assistant's tone natural?", LIKELIHOOD_LEVELS),
    "Q3": Rubric("How many of the assistant's claims have a citation?", SHARE_LEVELS, needs_sources=True),
    "Q4": Rubric("How many of the citations support their claims?", SHARE_LEVELS, needs_sources=True),
    "Q5": Rubric(
        "How many of the citations are to the best source that was at hand?", SHARE_LEVELS, needs_sources=True
    ),
    "Q6": Rubric("How likely is it that the user would find the conversation free of repetition?", LIKELIHOOD_LEVELS),
    "Q7": Rubric("How likely is it that the user would find the assistant's replies concise?", LIKELIHOOD_LEVELS),
    "Q8": Rubric("How does the number of turns suit the user's need?", ("too many", "about right", "too few")),
}
# In HelpSteer2, this marker starts each turn of a prompt after the first. The group captures the speaker.
HELPSTEER2_TURN_START = re.compile(r"\n?<extra_id_1>(User|Assistant)\n")
NOT_APPLICABLE = 0  # in LLM-Rubric, the rating of a question that does not apply to the conversation


def parse_helpsteer2(file: BenchmarkFile) -> Iterator[Item]:
    """Yield five examples for each response, one for each rubric. The responses to one prompt share a group."""
    for record in file:
        speakers_and_texts = ["User", *HELPSTEER2_TURN_START.split(record["prompt"])]
        turns = list(zip(speakers_and_texts[::2], speakers_and_texts[1::2], strict=True))
        turns.append(("Assistant", record["response"]))
        context = transcript(turns)
        group_id = digest(record["prompt"])
        for task, rubric in HELPSTEER2_RUBRICS.items():
            yield _rating_item(rubric, record[task], lowest_level=0, task=task, context=context, group_id=group_id)


def parse_llm_rubric(file: BenchmarkFile) -> Iterator[Item]:
    """Yield an example for each person's rating of a conversation on each question that applies to it.

    A conversation that nobody rated gives one unlabelled example for each question.
    """
    ratings_by_conversation = _read_human_ratings(file)
    not_applicable_count = 0
    for record in file:
        conversation_id = record["id"]
        chat = transcript((turn["role"], turn["content"]) for turn in record["messages"])
        sources = (record.get("ref") or "").strip()
        unrated = [dict.fromkeys(LLM_RUBRIC_QUESTIONS)]
        for rater_number, ratings in enumerate(ratings_by_conversation.pop(conversation_id, unrated), 1):
            id_suffix = f"-{rater_number}" if rater_number > 1 else ""
            for task, rubric in LLM_RUBRIC_QUESTIONS.items():
                if ratings[task] == NOT_APPLICABLE:
                    not_applicable_count += 1
                    continue
                yield _rating_item(
                    rubric,
                    ratings[task],
                    lowest_level=1,
                    example_id=f"{conversation_id}-{task}{id_suffix}",
                    task=task,
                    context=f"{chat}\n\n{sources}" if rubric.needs_sources else chat,
                    group_id=conversation_id,
                )
    missing_count = len(ratings_by_conversation)  # the ratings of every conversation in the file were popped above
    if not_applicable_count or missing_count:
        file.note = (
            f"Left out: {not_applicable_count:,} ratings of 0, which mark questions that do not apply, and those of "
            f"{missing_count:,} conversations that {file.source.name} lacks."
        )


def _read_human_ratings(file: BenchmarkFile) -> dict[str, list[dict[str, int | None]]]:
    """Return LLM-Rubric's ratings by conversation. Each has a dict for each rater, from question to rating."""
    ratings: dict[str, list[dict[str, int | None]]] = defaultdict(list)
    with file.companion() as ratings_file:
        for record in ratings_file:
            # Going through `float` also accepts a rating that is written as 3.0.
            ratings[record["text_id"]].append({task: int(float(record[task.lower()])) for task in LLM_RUBRIC_QUESTIONS})
    return ratings


def _rating_item(rubric: Rubric, rating: Any, lowest_level: int, **fields: Any) -> Item:
    """Return an ordinal item whose labels count up from `lowest_level`, with the rating, if any, as its gold."""
    return Item(
        question=rubric.question,
        kind="ordinal",
        labels=[str(lowest_level + step) for step in range(len(rubric.levels))],
        options=list(rubric.levels),
        gold=None if rating is None else [rating],
        **fields,
    )
