"""Parsers for the benchmarks whose answers are free text."""

import re
from collections.abc import Iterator

from calibrant._internal.hashing import digest
from calibrant.config import UNANSWERABLE
from calibrant.datasets.benchmarks.items import BenchmarkFile, Item, Record, accepted_answers

SQUAD_INSTRUCTION = f"Answer with a few words from the passage. If it does not hold the answer, reply: {UNANSWERABLE}"
# SimpleQA's metadata is a Python dict written as text. This captures Art in {'topic': 'Art', 'urls': []}.
SIMPLEQA_TOPIC = re.compile(r"""['"]topic['"]: ['"](.+?)['"][,}]""")
TRIVIAQA_HIDDEN_ANSWER = "<unk>"  # what the hub's test split has in place of each answer


def parse_nq_open(file: BenchmarkFile) -> Iterator[Item]:
    """Yield the questions of NQ-Open."""
    for record in file:
        yield Item(question=record["question"], gold=accepted_answers(record["answer"]))


def parse_qampari(file: BenchmarkFile) -> Iterator[Item]:
    """Yield the questions of QAMPARI, each of which asks for a list of answers.

    Each answer that the model lists is judged alone, so the gold is one flat list of every alias of every answer.
    """
    for record in file:
        if "answer_list" in record:  # the authors' layout
            example_id = record["qid"]
            question = record["question_text"]
            alias_lists = [[answer["answer_text"], *answer["aliases"]] for answer in record["answer_list"]]
        else:
            example_id = record["id"]
            question = record["question"]
            alias_lists = record["answers"]
        all_aliases: list[str] = []
        for aliases in alias_lists:
            all_aliases += accepted_answers(aliases) or []
        gold = accepted_answers(all_aliases)
        id_parts = example_id.split("__")  # the type of question is in the middle, as in 1__wikidata_simple__dev
        category = id_parts[1] if len(id_parts) > 1 else ""
        yield Item(example_id=example_id, question=question, kind="answer_set", gold=gold, category=category or None)


def parse_simpleqa(file: BenchmarkFile) -> Iterator[Item]:
    """Yield the questions of SimpleQA, with the topic as the category."""
    for record in file:
        topic = SIMPLEQA_TOPIC.search(str(record["metadata"]))
        category = topic[1] if topic else None
        yield Item(question=record["problem"], gold=accepted_answers(record["answer"]), category=category)


def parse_squad_v2(file: BenchmarkFile) -> Iterator[Item]:
    """Yield the questions of SQuAD 2.0. Its `plausible_answers` are wrong answers, so they are not read."""
    for record in file:
        if "context" in record:  # the hub's layout, with one question in each record
            yield _squad_item(record, record["answers"]["text"], record["context"], record["title"])
            continue
        for paragraph in record["paragraphs"]:
            for question in paragraph["qas"]:
                answers = [answer["text"] for answer in question["answers"]]
                yield _squad_item(question, answers, paragraph["context"], record["title"])


def parse_triviaqa(file: BenchmarkFile) -> Iterator[Item]:
    """Yield the questions of TriviaQA, accepting every alias of the answer."""
    seen = set()  # the hub's files repeat a question for each of its documents
    for record in file:
        if "aliases" in record:  # MosaicML's layout
            question = record["context"].removeprefix("Question:").rstrip().removesuffix("Answer:")
            yield Item(question=question, gold=accepted_answers([record["answer"], *record["aliases"]]))
            continue
        answer = {key.lower(): value for key, value in record.get("answer", {}).items()}
        aliases = [answer.get("value", ""), *answer.get("aliases", []), *answer.get("humananswers", [])]
        aliases = [alias for alias in aliases if alias != TRIVIAQA_HIDDEN_ANSWER]
        example_id = record["questionid"] if "questionid" in record else record["question_id"]
        if (example_id, record["question"]) not in seen:
            seen.add((example_id, record["question"]))
            yield Item(example_id=example_id, question=record["question"], gold=accepted_answers(aliases))


def _squad_item(question: Record, answers: list[str], paragraph: str, title: str) -> Item:
    """Return one SQuAD question. Those about the same paragraph share a group, and so a split."""
    return Item(
        example_id=question["id"],
        question=question["question"],
        gold=accepted_answers(answers) or [UNANSWERABLE],
        context=paragraph,
        instruction=SQUAD_INSTRUCTION,
        group_id=digest(paragraph),
        category=title,
    )
