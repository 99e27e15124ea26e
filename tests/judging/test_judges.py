import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant.judging.by_model import read_verdict
from calibrant.judging.numbers import conclusion
from support.answers import judged
from support.data import doublings, write
from support.doubles import doubler
from support.server import Refuse, last_turn

SCALE = {"kind": "ordinal", "labels": ["low", "mid", "high"]}


@pytest.mark.parametrize(
    ("answer", "gold", "settings", "right"),
    [
        ("$1,234.50", "1234.5", {}, True),
        ("3,5 km", "3.5", {}, True),
        ("1/4", ".25", {}, True),
        ("\\boxed{\\frac{1}{2}}", "50%", {}, True),
        ("2.5 million", "2.5e6", {}, True),
        ("forty-two", "42", {}, True),
        ("6 x 7 = 42", "42", {}, True),
        ("−5", "5", {}, False),
        ("0.3", "0.1", {"tolerance": 0.2}, True),
        ("3.2", "3.14", {"tolerance": 0.01}, False),
        ("105", "100", {"relative_tolerance": 0.05}, True),
        ("106", "100", {"relative_tolerance": 0.05}, False),
        ("3 or 4", "3", {}, None),
        ("blue", "3", {}, None),
    ],
)
def test_numbers(answer, gold, settings, right):
    assert judged(answer, [gold], {"kind": "number", **settings})["correct"].item() is right


@given(st.integers(-(10**12), 10**12), st.sampled_from(["{}", "{:,}", "It is {:,}.", "${} in all", "3 + x = {}"]))
def test_any_integer_reads_as_itself(number, form):
    assert conclusion(form.format(number)).number == number


@pytest.mark.parametrize(
    ("answer", "gold", "judge", "example", "right"),
    [
        ("mid", ["high"], {}, SCALE, [False]),
        ("mid", ["high"], {"kind": "ordinal", "tolerance": 1}, SCALE, [True]),
        ("low", ["high"], {"kind": "ordinal", "tolerance": 1}, SCALE, [False]),
        ("Oslo, and Trinidad and Tobago", ["Trinidad and Tobago", "Oslo"], "set", {}, [True]),
        ("Oslo", ["Rome", "Oslo"], "set", {}, [False]),
        ("Oslo, Rome, Bern", ["Rome", "Oslo"], "set", {}, [False]),
        ('["oslo", "Bern"]', ["Rome", "Oslo"], {}, {"kind": "answer_set"}, [True, False]),
        ("Unanswerable.", ["unanswerable"], "unanswerable", {}, [True]),
        ("I don't know.", ["unanswerable"], "unanswerable", {}, [True]),
        ("Ada", ["unanswerable"], "unanswerable", {}, [False]),
        ("The passage does not say.", ["Ada"], "unanswerable", {}, [False]),
        ("I don't know.", ["Ada"], "unanswerable", {}, [None]),
        ("Ada", ["Bo"], "exact", {"recorded_correct": True}, [True]),
    ],
)
def test_labels_sets_and_questions_without_an_answer(answer, gold, judge, example, right):
    assert judged(answer, gold, judge, **example)["correct"].to_list() == right


@pytest.mark.parametrize(("answer", "right"), [("the USA", True), ("Canada", False)])
def test_a_real_nli_model_tells_a_paraphrase_from_another_answer(answer, right):
    rows = judged(answer, ["Peru", "the United States"], "nli", question="Which country won?")
    assert rows.select("correct", "judge").row(0) == (right, "nli")


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("INCORRECT", False),
        ("Not correct.", False),
        ("correct", True),
        ("**Correct.** Lyon would be incorrect.", True),
        ("<think>Looks incorrect.</think>CORRECT", True),
        ("It is not quite correct", False),
        ("It might seem correct. Verdict: incorrect", False),
        ("The correct answer is Paris", None),
        ("Partially correct", None),
        ("correct or incorrect", None),
        ("", None),
    ],
)
def test_verdicts(reply, verdict):
    assert read_verdict(reply) is verdict


def test_changing_the_judge_calls_only_the_judge(project, server):
    troubled = {"What is twice 1?"}

    def reply(body, index):
        if body["model"] == "pupil":
            return doubler(body, index)
        record = json.loads(last_turn(body).split("\n\n")[1])
        if record["question"] in troubled:
            raise Refuse(500)
        return (
            "Hmm"
            if record["answer"] == "4"
            else "CORRECT"
            if record["answer"] in record["accepted_answers"]
            else "INCORRECT"
        )

    def configure(judge):
        project.configure(
            models={"m": pupil}, datasets={"d": {"path": "d.csv", "judge": judge}}, methods=["log_probability"]
        )

    server.reply, pupil = reply, {"engine": "openai", "model": "pupil", "base_url": server.url, "max_retries": 0}
    doublings(10).write_csv("d.csv")
    configure("exact")
    project.ok("run")
    server.bodies.clear()
    configure({"model": {**pupil, "model": "teacher"}})
    assert project.ok("run", "--dry-run").splitlines()[1].split()[2] == "10"
    assert "2 answers could not be judged" in project.ok("run")
    assert [body["model"] for body in server.bodies] == ["teacher"] * 10
    troubled.clear()
    project.ok("run", "--retry-failed")
    counts = project.sql("SELECT judge, correct, count(*) FROM answers GROUP BY ALL ORDER BY ALL")
    assert [tuple(row.values()) for row in counts] == [("llm", False, 4), ("llm", True, 5), (None, None, 1)]
    configure({"kind": "llm", "model": "n"})
    assert "judge.model: there is no model 'n'" in project.fails("run")


def test_a_second_judge_is_paid_only_for_unclear_answers(project, server):
    server.reply = lambda body, index: "CORRECT"
    answers = ["It is beneath the liver.", "below the liver", "in the skull"]
    write(
        "d.jsonl",
        [{"question": f"Where, {n}?", "answer": a, "gold": "beneath the liver"} for n, a in enumerate(answers)],
    )
    judge = {"second": "llm", "model": {"engine": "openai", "model": "teacher", "base_url": server.url}}
    project.configure(datasets={"d": {"path": "d.jsonl", "judge": judge}})
    project.ok("run")
    rows = project.sql("SELECT answer, correct, judge FROM answers")
    assert {row["answer"]: (row["correct"], row["judge"]) for row in rows} == dict(
        zip(answers, [(True, "match"), (True, "llm"), (False, "match")], strict=True)
    )
    assert len(server.bodies) == 1
