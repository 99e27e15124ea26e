import polars as pl
import pytest

from calibrant.answers.agreement import measure_agreement
from calibrant.config import Judge
from calibrant.opinions.gathering import match_questions
from calibrant.tables import EXAMPLES

CHOICE = {"kind": "multiple_choice", "labels": ["A", "B"], "options": ["Paris", "Rome"]}


@pytest.mark.parametrize(
    ("answer", "other", "task", "agreement"),
    [
        ("2,400", "2400", {}, 1),
        ("It is Paris.", "Paris", {}, 1),
        ("Paris", "Rome", {}, 0),
        ("B", "Rome", CHOICE, 1),
        ("A", "B", CHOICE, 0),
        ("It opened in 1932. It is red.", "It is red. It opened in 1935.", {"kind": "long_answer"}, 0.5),
        ('{"a": 1, "b": 2}', '{"a": "1.0", "b": 3}', {"kind": "record"}, 0.5),
    ],
)
def test_agreement_is_by_meaning(answer, other, task, agreement):
    pairs = EXAMPLES.conform(pl.DataFrame([{"question": "Which?", "kind": "short_answer", **task}]))
    pairs = pairs.with_columns(answer=pl.lit(answer), other=pl.lit(other))
    for judge in (Judge(), Judge(kind="llm", model="m")):
        assert measure_agreement(pairs, judge, None)["agreement"].to_list() == [agreement]


def test_questions_are_matched_by_their_text_and_options_and_repeats_by_id():
    def examples(*rows):
        return EXAMPLES.conform(pl.DataFrame(rows, ["example_id", "question", "options"], orient="row"))

    own = examples(("1", "Who?", ["a", "b"]), ("2", "Why?", None), ("3", "WHY", None), ("4", "When?", None))
    others = examples(("1", "Who?", ["b", "a"]), ("0", "Why?", None), ("2", "Why?", None), ("4", "Where?", None))
    assert dict(match_questions(own, others).rows()) == {"2": "2", "3": "0"}
