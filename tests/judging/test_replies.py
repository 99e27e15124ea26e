"""Reading answers and confidences from replies, and judging them."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant.config import Task
from calibrant.judging.labels import read_label
from calibrant.scoring.numbers import read_confidence, read_recorded_confidence
from calibrant.scoring.prompts import answer_chat
from calibrant.tables import EXAMPLES
from support import answers


def example(**fields):
    return EXAMPLES.conform(pl.DataFrame([{"example_id": "1", "question": "Q?", "kind": "short_answer", **fields}]))


def judged(text, gold, judge=None, **fields):
    return answers.judged(text, gold, judge, live=True, **fields).row(0, named=True)


@pytest.mark.parametrize(
    ("reply", "confidence"),
    [
        ("0.8", 0.8),
        ("85.5", 0.855),
        ("85.5%", 0.855),
        ("1.0", 1),
        ("1", 1),
        ("8/10", 0.8),
        ("0,75", 0.75),
        ("**Confidence:** 90%", 0.9),
        ('```json\n{"answer": "1984", "confidence": 0.6}\n```', 0.6),
        ("<think>Maybe 30%</think>0.7", 0.7),
        ("In 1969. Probability (0-1): 0.95", 0.95),
        ("I am 80 percent sure.", 0.8),
        ("<think>Maybe 30%", None),
        ("7", None),
        ("70-80%", None),
        ("150%", None),
        ("Quite sure.", None),
        ("The 95% confidence interval is 3 to 5. Confidence: 0.6", 0.6),
        ("The 95% confidence interval is 3 to 5.", None),
        ("Confianza: 80%", 0.8),
        ("置信度：70%", 0.7),
    ],
)
def test_stated_confidence(reply, confidence):
    score, reason = read_confidence(reply, 1)
    assert score == confidence
    assert (reason is None) == (confidence is not None)


@pytest.mark.parametrize(
    ("reply", "answer", "confidence"),
    [
        ("Guess: Oslo\nProbability: 0.2\n\nGuess: Rome\nProbability: 0.7", "Oslo", 0.2),
        ("Guess: Oslo\nProbability: 0.2\n\nGuess: Rome\nProbability: 0.7", "Bern", None),
        ("2017 \n0.95", "2017", 0.95),
        ("The ratio is\n0.75", "0.75", None),
        ("It has\n12", "twelve", None),
        ("About 71% is water. Confidence: 8/10", "71%", 0.8),
        ("The probability of two heads is 0.25.", "0.25", None),
        ("The probability is 0.25. I am 90% sure.", "0.25", 0.9),
        ("With 95% confidence limits of 4 and 6, the mean is 5.", "5", None),
    ],
)
def test_a_recorded_reply_holds_its_answer_too(reply, answer, confidence):
    assert read_recorded_confidence(reply, answer)[0] == confidence


@given(st.text("0123456789.,%/ -e:confidence<>think", max_size=30), st.booleans())
def test_any_reply_gives_a_probability_or_a_reason(reply, alone):
    score, reason = read_confidence(reply, None, alone=alone)
    assert bool(reason) if score is None else 0 <= score <= 1


@given(st.integers(0, 1000), st.sampled_from(["Confidence: {percent}%", "Probability: {share}", "{count}/1000"]))
def test_a_written_confidence_reads_back(count, form):
    reply = form.format(percent=count / 10, share=count / 1000, count=count)
    assert read_confidence(reply, 1)[0] == pytest.approx(count / 1000)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("B", "B"),
        ("(c)", "C"),
        ("The answer is **B**.", "B"),
        ("A city like Rome", "B"),
        ("C. Oslo", "C"),
        ("A or B", None),
        ("It is not A", None),
    ],
)
def test_option_labels(text, label):
    assert read_label(text, "ABC", ["Paris", "Rome", "Oslo"]) == label


@pytest.mark.parametrize(
    ("text", "gold", "judge", "correct"),
    [
        ("the Beatles.", ["Beatles"], "exact", True),
        ("Bogota", ["Lima", "Bogotá"], "exact", True),
        ("1,000", ["1000"], "exact", True),
        ("-5", ["5"], "exact", False),
        ("3.14", ["314"], "exact", False),
        ("C++", ["C"], "exact", False),
        ("John F. Kennedy", ["John Kennedy"], "exact", False),
        ("John F. Kennedy", ["John Kennedy"], "f1", True),
        ("John Smith", ["John Kennedy"], "f1", False),
        ("<think>Maybe Lyon, 30%</think>Paris", ["Paris"], None, True),
    ],
)
def test_open_answers(text, gold, judge, correct):
    assert judged(text, gold, judge)["correct"] is correct


def test_option_a_is_no_article():
    row = judged("A", ["A"], kind="multiple_choice", labels=["A", "B"], options=["x", "y"])
    assert (row["correct"], row["judge"]) == (True, "option")


@pytest.mark.parametrize(
    ("text", "ending", "status"),
    [
        ("<think>Paris, or", "truncated", "truncated"),
        ("The capital is Pa", "truncated", "truncated"),
        ("I'm sorry, but I can't say.", "ok", "refused"),
        (" ", "ok", "unreadable"),
    ],
)
def test_no_answer_is_not_a_wrong_answer(text, ending, status):
    row = judged(text, ["Paris"], status=ending)
    assert (row["status"], row["correct"]) == (status, None)
    assert row["reason"]


def test_the_users_label_wins():
    row = judged("", ["Paris"], recorded_answer="Paris", recorded_correct=False)
    assert (row["correct"], row["judge"]) == (False, "user")


def test_a_question_is_never_a_template():
    row = example(question="{{ 7 * 7 }} {gold}").row(0, named=True)
    assert answer_chat(row, Task(prompt="Q: {{ question }}")) == (("user", "Q: {{ 7 * 7 }} {gold}"),)
