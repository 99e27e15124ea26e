"""Rows that were once misread, each with its right result, through the command line."""

import json

import pytest

from support.data import shared, write
from support.server import last_turn

# This completion has no log-probabilities, so the 0.741 that its line lists cannot come from it.
CORRECTED = {("completions", "content_parts"): {"correct": [True], "sequence_probability": [None]}}


def lines(name):
    return [json.loads(line) for line in shared(f"../cases/{name}.jsonl").read_text().splitlines()]


def misread(project, name, cases):
    """Each case whose result is not among the right ones, or is null without a reason."""
    query = f"""SELECT example_id, 'correct' AS what, correct::INT::DOUBLE AS value, reason
        FROM answers WHERE experiment LIKE '{name}%'
        UNION ALL SELECT example_id, method, round(score, 3), reason FROM scores WHERE experiment LIKE '{name}%'"""
    found = {(row["example_id"], row["what"]): row for row in project.sql(query)}
    return [
        (name, case["id"], found[case["id"], what])
        for case in cases
        for what, right in CORRECTED.get((name, case["id"]), case["right"]).items()
        if (row := found[case["id"], what])["value"] not in right or (row["value"] is None and not row["reason"])
    ]


@pytest.mark.parametrize(
    "name", ["choices", "completions", "number_completions", "numbers", "open_answers", "stated", "yes_no"]
)
def test_recorded_cases(project, name):
    write(f"{name}.jsonl", cases := lines(name))
    project.ok("add", f"{name}.jsonl", "--name", name, *(["--set", "judge=number"] if "number" in name else []))
    project.ok("run")
    assert misread(project, name, cases) == []


def test_live_cases(project, server):
    cases = lines("live_replies")

    def reply(body, index):
        case = next(case for case in cases if case["question"] in last_turn(body))
        rivals = [{"token": "Lisbon", "logprob": -0.1}, {"token": "X", "logprob": case.get("alternative_logprob", -3)}]
        return {"text": case["content"], "tokens": [{"token": "Lisbon", "logprob": -0.1, "top_logprobs": rivals}]}

    server.reply = reply
    write("live.jsonl", [{key: case[key] for key in ("id", "question", "gold")} for case in cases])
    project.configure(
        models={"m": {"engine": "openai", "model": "m", "base_url": server.url}},
        datasets={"live": {"path": "live.jsonl"}},
        methods=["sequence_probability", "margin", "token_entropy"],
    )
    project.ok("run")
    assert misread(project, "live", cases) == []
    scored = project.column("SELECT score FROM scores WHERE example_id IN ('nullrival', 'infrival')")
    assert len(scored) == 6
    assert None not in scored
