"""Labels that come later, batch files, the hub, kept columns, own embeddings and limits."""

import json
import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import calibrant
from calibrant import CalibrantError
from support.data import doublings, recorded, write
from support.doubles import doubler

LOGS = "id,question,answer\n007,Q1,a\n8,Q2,b\n9,Q3,c\n"


def request(key, question, system="Be brief."):
    messages = [
        {"role": "system", "content": system},
        {"role": "user", "content": [{"type": "text", "text": question}]},
    ]
    return {"custom_id": key, "method": "POST", "url": "/v1/chat/completions", "body": {"messages": messages}}


def completion(*replies):
    choices = [
        {
            "message": {"content": "".join(tokens)},
            "logprobs": {"content": [{"token": t, "logprob": p} for t, p in tokens.items()]},
        }
        for tokens in replies
    ]
    return {"choices": choices, "usage": {"prompt_tokens": 7, "completion_tokens": 2}}


def result(key, *replies):
    return {"custom_id": key, "response": {"status_code": 200, "body": completion(*replies)}, "error": None}


def test_later_labels_correct_earlier_ones(read, tmp_path):
    write(tmp_path / "labels/1.csv", "Reviews\n\nID;Correct\n007;no\n8;yes\n")
    write(tmp_path / "labels/2.jsonl", [{"example_id": "007", "correct": True}, {"example_id": 8, "correct": None}])
    clean = read("clean.csv", "id,question,answer,correct\n007,Q1,a,1\n8,Q2,b,1\n9,Q3,c,\n")
    assert_frame_equal(read("logs.csv", LOGS, labels="labels/*"), clean)
    assert read("logs.csv", labels="none/*.csv")["recorded_correct"].count() == 0


def test_a_glob_that_catches_the_labels_does_not_read_them_as_data(read, tmp_path):
    write(tmp_path / "labels.csv", "id,gold\n9,c\n")
    write(tmp_path / "logs.csv", LOGS)
    assert read("*.csv", labels="labels.csv")["gold"].to_list() == [None, None, ["c"]]


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (LOGS, "id,question,correct\n8,Q3,no", "l.csv, row 2: the id '8' belongs to another question"),
        (LOGS, "id,correct\n8,perhaps", "l.csv, row 2: correct is 'perhaps'"),
        (LOGS, "id,correct\n,yes", "l.csv, row 2: the id is empty"),
        (LOGS, "id,verdict\n8,yes", "l.csv needs the columns id, and correct or gold"),
        ("id,question\n8,Q", "id,correct\n8,yes", "l.csv, row 2: correct labels an answer"),
        ("id,question,A,B\n7,Q,x,y\n8,Q,x,y", "id,gold\n8,E", "l.csv, row 2: gold is 'E'"),
    ],
)
def test_a_bad_label_is_named(read, tmp_path, data, labels, message):
    write(tmp_path / "l.csv", labels)
    with pytest.raises(CalibrantError, match=message):
        read("a.csv", data, labels="l.csv")


def test_labels_arrive_and_unlabelled_rows_get_a_confidence(project):
    rows = recorded()
    rows.drop("correct").with_columns(Region=pl.Series(["east", "west"] * 150)).write_csv("logs.csv")
    assert "300 unlabelled" in project.ok(
        "add", "logs.csv", "--name", "logs", "--labels", "l/*.csv", "--keep", "region"
    )
    write("l/1.csv", rows.head(200).select("id", "correct").write_csv())
    project.ok("run")
    assert project.value("SELECT count(probability) FROM confidences") == 300
    labelled = project.value("SELECT count(correct) FROM answers NATURAL JOIN examples WHERE split = 'train'")
    assert project.value("SELECT labelled_rows FROM calibrators") == labelled < 200
    assert project.column("SELECT DISTINCT slice FROM metrics ORDER BY slice") == ["region=east", "region=west", None]
    assert project.value("SELECT count(*) FROM examples WHERE kept['region'] = 'east'") == 150
    write("l/2.csv", rows.tail(1).select("id", "correct").write_csv())
    assert "stale (examples: files changed" in project.ok("status")
    assert "no column 'tier' to keep" in project.fails(
        "add", "logs.csv", "--name", "b", "--labels", "l/*", "--keep", "tier"
    )


def test_a_batch_is_joined_by_id(project):
    write("batch/in.jsonl", [request(key, f"Question {key}?") for key in "abcd"])
    throttled = {"custom_id": "b", "response": {"status_code": 429, "body": {"error": {"message": "slow down"}}}}
    paris = {"Par": -0.2, "is": -0.4, "\nConfidence: 90%": -5}
    write("batch/out.jsonl", [result("c", {"Rome": -1}), throttled, result("a", paris, {"Paris": -1}, {"Lyon": -2})])
    write("batch/z_errors.jsonl", [{"custom_id": "c", "response": None, "error": {"message": "expired"}}])
    write("gold.csv", "custom_id,gold\na,Paris\nb,x\nc,Oslo\n")
    project.ok("add", "batch", "--name", "b", "--format", "openai_batch", "--labels", "gold.csv")
    project.ok("run")
    rows = project.sql(
        "SELECT question, context, answer, correct, reason FROM answers NATURAL JOIN examples ORDER BY 1"
    )
    assert [tuple(row.values())[2:] for row in rows] == [
        ("Paris", True, None),
        (None, None, "slow down"),
        ("Rome", False, None),
        (None, None, "the batch has no result for this request"),
    ]
    assert (rows[0]["question"], rows[0]["context"]) == ("Question a?", "System: Be brief.")
    scores = {row["method"]: row["score"] for row in project.sql("FROM scores WHERE example_id = 'a'")}
    assert (scores["log_probability"], scores["stated"], scores["self_consistency"]) == pytest.approx(
        (math.exp(-0.3), 0.9, 0.5)
    )


def test_a_later_batch_is_predicted(project):
    sure = {str(n): n % 2 for n in range(90)}
    write("old/in.jsonl", [request(key, f"Question {key}?") for key in sure])
    write("old/out.jsonl", [result(key, {"x": -0.1 if right else -2}) for key, right in sure.items()])
    write("labels.jsonl", [{"id": key, "correct": right} for key, right in sure.items()])
    project.ok("add", "old/*.jsonl", "--name", "b", "--format", "openai_batch", "--labels", "labels.jsonl")
    project.ok("run")
    write("new/all.jsonl", [request("p", "P?"), request("q", "Q?"), result("q", {"x": -2}), result("p", {"x": -0.1})])
    project.ok("predict", "b", "new", "--format", "openai_batch", "--output", "out.csv")
    assert pl.read_csv("out.csv").select("id", "decision").rows() == [("p", "answer"), ("q", "escalate")]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([request("a", "Q")], "a.jsonl has no results"),
        ([request("a", "Q"), result("b", {"x": 0})], "a.jsonl, row 2: no request has the custom_id 'b'"),
        ([request("a", "Q"), request("a", "R")], "a.jsonl, row 2: the custom_id 'a' is also on row 1"),
        ([{"custom_id": "a", "body": {"input": "Q"}}], "a.jsonl, row 1: only batches for /v1/chat/completions"),
        ([{"question": "Q"}], "a.jsonl, row 1: a line of a batch needs custom_id"),
    ],
)
def test_a_bad_batch_is_named(read, lines, message):
    with pytest.raises(CalibrantError, match=message):
        read("a.jsonl", lines, format="openai_batch")


def test_a_chat_is_a_question_with_its_context(read):
    chat = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Yes?"},
        {"role": "user", "content": "Q"},
    ]
    as_one = read("a.jsonl", [{"question": chat}])
    assert as_one.select("question", "context").row(0) == ("Q", "User: Hi\n\nAssistant: Yes?")
    assert_frame_equal(as_one, read("b.jsonl", [{"question": "Q", "context": chat[:2]}]))
    with pytest.raises(CalibrantError, match="row 1: question is a chat that does not end with the user's turn"):
        read("c.jsonl", [{"question": chat[:2]}])


def test_a_hub_path_is_read_through_the_hubs_cache(read, tmp_path, monkeypatch):
    repository, commit = tmp_path / "hub/datasets--acme--logs", "c0ffee" * 6 + "c0ff"
    write(repository / "refs/main", commit)
    write(repository / "snapshots" / commit / "data/day1.csv", "question,gold\nQ,x\n")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert_frame_equal(read("hf://datasets/acme/logs/data/*.csv"), read("a.csv", "question,gold\nQ,x\n"))
    with pytest.raises(CalibrantError, match=r"Cannot fetch hf://datasets/acme/other/a\.csv"):
        read("hf://datasets/acme/other/a.csv")


def test_own_embeddings_are_used_as_given(real_project, monkeypatch):
    monkeypatch.setattr("calibrant.engines.encoder._load", None)
    rows = recorded().drop("score_stated")
    vectors = [[5.0, n / 1000] if right else [n / 1000, 3.0] for n, right in enumerate(rows["correct"])]
    rows.with_columns(embedding=pl.Series(map(json.dumps, vectors))).write_csv("logs.csv")
    real_project.ok("add", "logs.csv", "--name", "logs")
    real_project.ok("run")
    assert np.allclose(real_project.column("SELECT vector FROM embeddings ORDER BY example_id"), vectors)
    calibrator = calibrant.load(".", "logs")
    new = [{"question": "Q", "answer": "a", "embedding": vector} for vector in ([1, 0], [0, 1])]
    assert calibrator.predict(new)["decision"].to_list() == ["answer", "escalate"]
    with pytest.raises(CalibrantError, match="embeddings of length 2, and these have 3"):
        calibrator.predict([{**new[0], "embedding": [1, 0, 0]}])
    with pytest.raises(CalibrantError, match="lacks embedding"):
        calibrator.predict([{"question": "Q", "answer": "a"}])


@pytest.mark.parametrize("cell", ["[1 2 3]", "[0 0]", "[1 nan]", "[1 ... 2]", ""])
def test_a_bad_embedding_is_named(read, cell):
    with pytest.raises(CalibrantError, match=r"a\.csv, row 3: .*embedding"):
        read("a.csv", f"question,embedding\nQ,[1 2e-3]\nR,{cell}\n")


def test_a_larger_limit_keeps_the_rows_of_a_smaller_one(read):
    content = doublings().write_csv()
    few, more = (set(read("a.csv", content, limit=limit)["question"]) for limit in (5, 20))
    assert (len(few), len(more)) == (5, 20)
    assert few < more


def test_a_backfill_goes_on_past_a_failure_and_tells_of_it(project, server):
    server.reply = doubler
    doublings().write_csv("sums.csv")
    served = {"engine": "openai", "model": "m", "base_url": server.url}
    models = {"broken": {**served, "api_key_env": "NO_SUCH_KEY"}, "good": served}
    project.configure(
        models=models, datasets={"sums": {"path": "sums.csv"}, "other": {"path": "sums.csv"}}, methods=["stated"]
    )
    assert "1 of 2 failed.\nsums__broken: NO_SUCH_KEY is not set" in project.fails("backfill", "sums")
    assert project.column("SELECT DISTINCT experiment FROM metrics") == ["sums__good"]
    assert "Did you mean 'sums'?" in project.fails("backfill", "sum")


def test_a_completion_reads_the_same_alone_as_among_others(read):
    def row(text):
        return {"question": text, "completion": {"choices": [{"message": {"content": text}}]}}

    alone, among = read("a.jsonl", [row("Paris")]), read("b.jsonl", [row("Paris"), row("Rome. Confidence: 0.8")])
    assert among["recorded_reply"].to_list() == [*alone["recorded_reply"], "Rome. Confidence: 0.8"]
