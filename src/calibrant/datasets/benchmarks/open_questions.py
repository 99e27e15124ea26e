"""Benchmarks whose answers are free text."""

import re
from collections.abc import Iterator
from itertools import chain

from calibrant._internal.hashing import digest
from calibrant.config import UNANSWERABLE
from calibrant.datasets.benchmarks.items import File, Item, Record, accepted

FROM_PASSAGE = f"Answer with a few words from the passage. If it does not hold the answer, reply: {UNANSWERABLE}"


def nq_open(file: File) -> Iterator[Item]:
    for record in file:
        yield Item(question=record["question"], gold=accepted(record["answer"]))


def qampari(file: File) -> Iterator[Item]:
    """Every answer is wanted, and each that the model gives is judged alone. So any alias of any is accepted."""
    for record in file:
        if "answer_list" in record:
            key, question = record["qid"], record["question_text"]
            answers = [[answer["answer_text"], *answer["aliases"]] for answer in record["answer_list"]]
        else:
            key, question, answers = record["id"], record["question"], record["answers"]
        gold = accepted(chain.from_iterable(accepted(aliases) or [] for aliases in answers))
        category = "".join(key.split("__")[1:2]) or None
        yield Item(example_id=key, question=question, kind="answer_set", gold=gold, category=category)


def simpleqa(file: File) -> Iterator[Item]:
    for record in file:
        topic = re.search(r"""['"]topic['"]: ['"](.+?)['"][,}]""", str(record["metadata"]))
        yield Item(question=record["problem"], gold=accepted(record["answer"]), category=topic and topic[1])


def squad_v2(file: File) -> Iterator[Item]:
    """A paragraph's questions share a group. The `plausible_answers` are wrong, and are not read."""

    def item(question: Record, answers: list[str], context: str, title: str) -> Item:
        return Item(
            example_id=question["id"],
            question=question["question"],
            gold=accepted(answers) or [UNANSWERABLE],
            context=context,
            instruction=FROM_PASSAGE,
            group_id=digest(context),
            category=title,
        )

    for record in file:
        if "context" in record:
            yield item(record, record["answers"]["text"], record["context"], record["title"])
            continue
        for paragraph in record["paragraphs"]:
            for question in paragraph["qas"]:
                answers = [answer["text"] for answer in question["answers"]]
                yield item(question, answers, paragraph["context"], record["title"])


def triviaqa(file: File) -> Iterator[Item]:
    for record in file:
        if "aliases" in record:  # MosaicML's layout
            question = record["context"].removeprefix("Question:").rstrip().removesuffix("Answer:")
            yield Item(question=question, gold=accepted([record["answer"], *record["aliases"]]))
            continue
        answer = {key.lower(): value for key, value in record.get("answer", {}).items()}
        texts = [answer.get("value", ""), *answer.get("aliases", []), *answer.get("humananswers", [])]
        key = record["questionid"] if "questionid" in record else record["question_id"]
        # The hub's test split has <unk> for each answer.
        yield Item(example_id=key, question=record["question"], gold=accepted(t for t in texts if t != "<unk>"))
