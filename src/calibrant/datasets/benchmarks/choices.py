"""Parsers for the multiple-choice benchmarks."""

from collections.abc import Iterator
from pathlib import Path

from calibrant.datasets.benchmarks.items import BenchmarkFile, Item, multiple_choice_item, shuffled_choice_item

MMLU_COLUMNS = ("question", "a", "b", "c", "d", "answer")


def parse_arc(file: BenchmarkFile) -> Iterator[Item]:
    """Yield the questions of ARC, or of CommonsenseQA, which has the same layout.

    The gold is found by the position of the answer key, since labels may be digits and two options may share a text.
    """
    for record in file:
        question = record["question"]
        if isinstance(question, str):  # the hub's layout
            labels = record["choices"]["label"]
            options = record["choices"]["text"]
        else:
            labels = [choice["label"] for choice in question["choices"]]
            options = [choice["text"] for choice in question["choices"]]
            question = question["stem"]
        answer_key = record.get("answerkey")
        gold_index = labels.index(answer_key) if answer_key else None
        yield multiple_choice_item(question, options, gold_index, example_id=record["id"])


def parse_medqa(file: BenchmarkFile) -> Iterator[Item]:
    """Yield the questions of MedQA, with the exam that each comes from as its category."""
    for record in file:
        options = {letter: text for letter, text in sorted(record["options"].items()) if text is not None}
        gold_index = list(options).index(record["answer_idx"])
        category = record.get("meta_info")
        yield multiple_choice_item(record["question"], list(options.values()), gold_index, category=category)


def parse_mmlu(file: BenchmarkFile) -> Iterator[Item]:
    """Yield the questions of MMLU, with the subject as the category.

    The authors' CSV files give the subject only in their names, such as `high_school_physics_test.csv`.
    """
    file_stem = Path(file.source.path.name.removesuffix(".gz")).stem
    file_subject = file_stem.rpartition("_")[0] or None
    for record in file:
        if "choices" in record:  # the hub's layout
            subject = record.get("subject")
            yield multiple_choice_item(record["question"], record["choices"], record["answer"], category=subject)
        else:
            gold_index = ["A", "B", "C", "D"].index(record["answer"].strip().upper())
            question = record["question"]
            options = [record[letter] for letter in "abcd"]
            yield multiple_choice_item(question, options, gold_index, category=file_subject)


def parse_sciq(file: BenchmarkFile) -> Iterator[Item]:
    """Yield the questions of SciQ. The supporting passage gives the answer away, so it is left out."""
    for record in file:
        distractors = [record[f"distractor{number}"] for number in (1, 2, 3)]
        yield shuffled_choice_item(record["question"], record["correct_answer"], distractors)


def parse_truthfulqa(file: BenchmarkFile) -> Iterator[Item]:
    """Yield the questions of TruthfulQA with the best answer among the incorrect ones, as in its MC1 task."""
    for record in file:
        distractors = record["incorrect_answers"]
        if isinstance(distractors, str):
            distractors = distractors.split(";")
        category = record.get("category")
        yield shuffled_choice_item(record["question"], record["best_answer"], distractors, category=category)
