"""An LLM judge that has no gold to go by."""

import json
import math
import re

import polars as pl
import pytest

import calibrant
from calibrant.engines.protocol import Reply
from calibrant.scoring.grading import read_grade
from support.data import recorded
from support.server import last_turn


def test_a_judge_without_gold_scores_every_row_and_is_measured_against_people(project, server):
    rows = recorded(200).with_columns(context=pl.lit("The manual.")).drop("score_stated")
    # It passes every right answer, and every fourth wrong one.
    passes = dict(zip(rows["question"], rows["correct"] | (pl.int_range(200, eager=True) % 4 == 0), strict=True))

    def judge(body, index):
        record = json.loads(re.search(r"\{.*\}", last_turn(body), re.DOTALL)[0])
        assert (record["context"], "Cite the manual" in last_turn(body)) == ("The manual.", True)
        return "CORRECT" if passes[record["question"]] else "INCORRECT"

    server.reply = judge
    rows.with_columns(correct=pl.when(pl.int_range(200) < 120).then("correct")).write_csv("logs.csv")
    model = {"engine": "openai", "model": "judge", "base_url": server.url}
    project.configure(datasets={"logs": {"path": "logs.csv", "judge": {"model": model, "rubric": "Cite the manual."}}})
    assert " 200 " in project.ok("run", "--dry-run")
    project.ok("run")
    assert project.value("SELECT count(correct) FROM answers") == 120
    assert project.value("SELECT count(score) FROM scores WHERE method = 'judge' AND calls = 1") == 200
    (agreement,) = project.sql("FROM judge_agreement")
    false_passes = sum(passes[question] and not label for question, label in rows[:120]["question", "correct"].rows())
    assert (agreement["n"], agreement["false_passes"], agreement["false_fails"]) == (120, false_passes, 0)
    assert project.value("SELECT label_worth FROM accuracy WHERE slice IS NULL") > 1.15

    rows.tail(5).drop("correct").write_csv("new.csv")
    project.ok("predict", "logs", "new.csv", "--output", "out.csv")
    assert pl.read_csv("out.csv")["missing_scores"].count() == 0
    assert "score_judge" in calibrant.load(project.root, "logs").required_inputs
    assert len(server.bodies) == 200


@pytest.mark.parametrize(
    ("text", "first_tokens", "score"),
    [
        ("CORRECT", {"COR": 0.6, "IN": 0.2, "The": 0.2}, 0.75),
        ("INCORRECT", None, 0),
        ("I find it correct.", {"I": 0.9}, 1),
        ("Hard to say.", None, None),
    ],
)
def test_the_score_is_the_judges_probability_where_there_is_one(text, first_tokens, score):
    alternatives = first_tokens and [[{"token": token, "logprob": math.log(p)} for token, p in first_tokens.items()]]
    assert read_grade(Reply(text, alternatives=alternatives))[0] == pytest.approx(score)
