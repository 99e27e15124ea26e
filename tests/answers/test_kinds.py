"""One suite that holds every kind of answer to the same rules."""

import json
import shutil
import subprocess
import sys
from typing import NamedTuple

import polars as pl
import pytest

from calibrant.answers.agreement import measure_agreement
from calibrant.answers.extraction import canonical_labels, extract_answers, read_reply
from calibrant.answers.judges import JudgeRunner, judge_answers
from calibrant.answers.kinds import KINDS
from calibrant.config import Judge
from calibrant.tables import GENERATIONS
from support.data import CHECKOUT, recorded


class Sample(NamedTuple):
    gold: str
    respelled: str  # the same answer
    wrong: str
    task: dict
    options: list | None = None


SAMPLES = {
    "short_answer": Sample("50 mg", "50 milligrams", "50 g", {}),
    "true_false": Sample("True", "true.", "False", {}),
    "multiple_choice": Sample("B", "(B)", "A", {}, ["up", "down"]),
    "classification": Sample("bug", "Bug.", "billing", {"labels": ["bug", "billing"]}),
    "ordinal": Sample("3", "**3**", "1", {"labels": ["1", "2", "3"]}),
    "answer_set": Sample("Oslo", "oslo", "Lima", {}),
    "long_answer": Sample("The fee is $40 a day.", "The fee is 40 dollars a day.", "The fee is $14 a day.", {}),
    "tool_call": Sample(
        '{"$tool": "pay", "fee": 40}', '[{"name": "pay", "arguments": {"fee": 40.0}}]', "pay(fee=14)", {}
    ),
    "agent": Sample("50 mg", "50 milligrams", "50 g", {}),
    "sql": Sample("SELECT a FROM t WHERE b > 1", "select x.a from t x where 1 < b", "SELECT a FROM t WHERE b < 1", {}),
    "record": Sample('{"fee": 40, "to": "Oslo"}', '{"to": "Oslo", "fee": "40.0"}', '{"fee": 14, "to": "Oslo"}', {}),
}


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def examples(kind, read):
    """The gold, its other spelling and a wrong answer, each as a recorded answer."""
    sample = SAMPLES[kind]
    options = {"options": sample.options} if sample.options else {}
    asked = {"question": "What is it?", "messages": [{"role": "user", "content": "What is it?"}], **options}
    rows = [{"id": number, "gold": sample.gold, "answer": answer, **asked} for number, answer in enumerate(sample[:3])]
    return read("rows.jsonl", rows, task={"kind": kind, **sample.task})


def answered(examples):
    return extract_answers(examples, GENERATIONS.empty()).join(examples, on="example_id").sort("example_id")


def test_another_spelling_is_right_and_another_value_is_wrong(examples):
    answers = judge_answers(extract_answers(examples, GENERATIONS.empty()), examples, JudgeRunner(Judge(), None))
    assert answers.sort("example_id")["correct"].to_list() == [True, True, False]


def test_agreement_follows_the_judge(examples):
    rows = answered(examples)
    agreement = measure_agreement(rows.with_columns(other=pl.col("answer").first()), Judge(), None)
    assert agreement["agreement"].to_list()[:2] == [1, 1]
    assert agreement["overlap"][2] < 1
    assert agreement["agreement"][2] <= 0.5


def test_different_answers_have_different_forms(examples):
    forms = canonical_labels(answered(examples), "answer")
    assert forms.null_count() == 0
    assert forms[0] != forms[2]


@pytest.mark.parametrize(
    ("reply", "status", "expected"),
    [
        (" \n", "ok", "unreadable"),
        ("I don't know.", "ok", "refused"),
        ("<think>It might be", "truncated", "truncated"),
        (None, "failed", "failed"),
    ],
)
def test_a_reply_without_an_answer_has_a_status_and_a_reason(examples, reply, status, expected):
    parsed = read_reply(examples.row(0, named=True), reply, status, "the call failed" if reply is None else None)
    if (examples["kind"][0], expected) == ("agent", "refused"):  # to decline may be what its task calls for
        assert parsed.status == "ok"
    else:
        assert (parsed.status, bool(parsed.reason)) == (expected, True)


def test_reasoning_is_no_part_of_the_answer(examples, kind):
    example, sample = examples.row(0, named=True), SAMPLES[kind]
    reply = f"<think>Perhaps {sample.wrong}</think>{sample.gold}"
    parsed = read_reply(example, reply)
    assert parsed.answers == read_reply(example, sample.gold).answers
    assert parsed.span.of(reply) in sample.gold


def test_claims_lie_in_their_answer_and_make_it_up_again(examples, kind):
    row = answered(examples).row(0, named=True)
    claims = KINDS[kind].claims(row)
    assert bool(claims) == KINDS[kind].has_claims
    assert all(claim.text in claim.span.of(row["answer"]) for claim in claims)
    kept = [{"field": claim.path, "text": claim.text, **claim.span._asdict()} for claim in claims]
    assert KINDS[kind].keep(row["answer"], kept) == row["answer"]


ANAGRAM = """
import polars as pl
from calibrant.answers.kind import Kind
from calibrant.judging.rules import verdicts

class Anagram(Kind):
    judge = "anagram"

    def canonical(self, answers):
        return answers.str.split("").list.sort().list.join("")

    def verdicts(self, rows, settings):
        return verdicts(self.canonical(rows["answer"]) == self.canonical(rows["gold"].list.first()))

KIND = Anagram()
"""
FIT_AND_PREDICT = """
import calibrant, polars as pl
rows = pl.read_parquet("rows.parquet")
fitted = calibrant.fit(rows, task="anagram", methods=["self_consistency"], cache="cache")
print(fitted.predict(rows.drop("gold")).write_json())
"""


def test_a_new_kind_is_one_module_and_one_line(tmp_path):
    package = shutil.copytree(CHECKOUT / "src/calibrant", tmp_path / "calibrant")
    (package / "answers/kinds/anagram.py").write_text(ANAGRAM)
    registry = package / "registry.py"
    registry.write_text(registry.read_text().replace('    "record",\n', '    "record",\n    "anagram",\n'))
    # Only the new kind's judge and form can tell that "silent" is "listen".
    rows = recorded(80).select(
        "question",
        is_right="correct",
        gold=pl.lit("listen"),
        answer=pl.lit("silent"),
        samples=pl.when("correct").then(pl.lit(["enlist", "tinsel"])).otherwise(pl.lit(["lister", "tinker"])),
        embedding=pl.lit([1.0, 0.0]),
    )
    rows = rows.with_columns(gold=pl.when("is_right").then("gold").otherwise(pl.lit("linnet")))
    rows.drop("is_right").write_parquet(tmp_path / "rows.parquet")
    printed = subprocess.run(
        [sys.executable, "-c", FIT_AND_PREDICT], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert [row["probability"] > 0.5 for row in json.loads(printed.stdout)] == rows["is_right"].to_list()
