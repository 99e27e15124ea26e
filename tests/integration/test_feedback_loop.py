"""Serving, labelling and the night, with nothing between them."""

import json
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx2
import polars as pl
import pytest

from support.data import CHECKOUT, embedded, recorded
from support.serving import serve_command, serving, wait_until

ROUTE = "/v1/experiments/support"
MANUAL = (CHECKOUT / "docs/serving.md").read_text()


def start(project, rows, **dataset):
    rows.write_csv("answers.csv")
    datasets = {"support": {"path": "answers.csv", "log_served": "served", **dataset}}
    project.configure(datasets=datasets, nightly={"tolerance": 1})
    project.ok("nightly")


def post(client, action, rows):
    reply = client.post(f"{ROUTE}/{action}", json={"rows": rows})
    assert reply.status_code == 200, reply.text
    return reply.json()


def run_example(pattern, program, client):
    code = re.search(pattern, MANUAL, re.DOTALL)[1].replace("http://127.0.0.1:8000", str(client.base_url))
    return subprocess.run([*program, code], check=True, capture_output=True, text=True).stdout


@pytest.mark.usefixtures("through_dagster")
def test_feedback_reaches_the_night_and_its_champion_is_served_with_no_failed_request(project):
    start(project, recorded())
    traffic, versions, done = recorded(200, seed=1), [], threading.Event()
    rows = traffic.drop("id", "correct").to_dicts()

    def keep_asking(client):
        while not done.wait(0.05):
            versions.append(post(client, "predict", rows[:1])["version"])

    with serving(project.root) as client, ThreadPoolExecutor() as threads:
        assert json.loads(run_example(r"```sh\n(curl .*?)```", ["sh", "-c"], client))["version"] == 1
        printed = run_example(r"```js\n(.*?)```", ["node", "--input-type=module", "-e"], client)
        assert re.fullmatch(r"(answer|escalate) 0\.\d+\n", printed)

        labels = traffic.select("correct", id=pl.Series(row["id"] for row in post(client, "predict", rows)["rows"]))
        post(client, "feedback", labels.with_columns(~pl.col("correct")).head(10).to_dicts())  # corrected just below
        post(client, "feedback", labels.to_dicts())
        asking = threads.submit(keep_asking, client)
        try:
            project.ok("nightly")
            wait_until(lambda: asking.done() or 2 in versions)
            project.ok("rollback", "support")
            wait_until(lambda: asking.done() or versions[-1] == 1)
        finally:
            done.set()
        asking.result()
    assert re.fullmatch("1+2+1+", "".join(map(str, versions)))
    stored = dict(map(dict.values, project.sql("SELECT example_id, correct FROM answers WHERE correct IS NOT NULL")))
    assert len(stored) == 300 + 200 + 1
    assert [stored[each] for each in labels["id"]] == labels["correct"].to_list()
    assert project.value("SELECT count(*) FROM rejected_rows") == 0


@pytest.mark.parametrize("ids", ["global", "per_file"])
def test_the_loop_closes_under_the_datasets_own_headers_and_scales(project, ids):
    def as_logged(rows):
        renamed = rows.rename({"question": "Prompt", "id": "Ticket", "correct": "Verdict"})
        return renamed.with_columns(pl.col("score_stated") * 10, When=pl.lit("25/03/2026"), Model=pl.lit("m1"))

    columns = {"question": "Prompt", "id": "Ticket", "correct": "Verdict", "timestamp": "When", "system": "Model"}
    start(project, as_logged(recorded()), columns=columns, scores={"stated": {"scale": 10}}, ids=ids)
    with serving(project.root) as client:
        row = {"Prompt": "A new one?", "answer": "007", "score_stated": 4, "email": "not for the log"}
        (result,) = post(client, "predict", [row])["rows"]
        for label, field in (({"id": result["id"]}, "correct"), ({"correct": True}, "id")):
            assert client.post(f"{ROUTE}/feedback", json=label).json()["error"]["field"] == field
        assert client.post(f"{ROUTE}/feedback", json={"id": "1", "correct": "perhaps"}).status_code == 422
        post(client, "feedback", [{"id": result["id"], "correct": True}])
    project.ok("nightly")
    query = """SELECT answer, correct, score, system, year(timestamp) > 2000 AS dated FROM examples
        JOIN answers USING (example_id) JOIN scores USING (example_id)
        WHERE question = 'A new one?' AND method = 'stated'"""
    assert project.sql(query) == [{"answer": "007", "correct": True, "score": 0.4, "system": "m1", "dated": True}]
    assert "not for the log" not in next(Path("served").glob("*.jsonl")).read_text()


def test_what_was_acknowledged_survives_a_kill(project):
    start(project, embedded())
    rows, labelled = embedded(50, seed=1).drop("id", "correct").to_dicts(), []

    def label_until_killed(client):
        with suppress(httpx2.TransportError):
            while True:
                ids = [row["id"] for row in post(client, "predict", rows[:3])["rows"]]
                post(client, "feedback", [{"id": each, "correct": True} for each in ids])
                labelled.extend(ids)

    with ThreadPoolExecutor(4) as threads, serve_command() as (process, client):
        clients = [threads.submit(label_until_killed, client) for _ in range(4)]
        wait_until(lambda: len(labelled) > 30)
        process.kill()
        for each in clients:
            each.result()
    for path in Path("served").rglob("*.jsonl"):  # as if the kill had come in the middle of a write
        path.write_text(path.read_text() + '{"id": "torn", "quest')
    with serving(project.root) as client:
        labelled.append(post(client, "predict", rows[3:4])["rows"][0]["id"])
        post(client, "feedback", [{"id": labelled[-1], "correct": True}])
    project.ok("nightly")
    assert set(labelled) <= set(project.column("SELECT example_id FROM answers WHERE correct"))
    assert project.value("SELECT count(*) FROM rejected_rows") == 0


def status_of(client, action, row):
    reply = client.post(f"{ROUTE}/{action}", json=row)
    return reply.status_code, reply.json().get("error", {}).get("field")


@pytest.mark.parametrize("dataset", [{}, {"ids": "per_file"}, {"columns": {"id": None, "correct": "correct"}}])
def test_a_clients_own_id_is_kept_and_names_one_row(project, dataset):
    start(project, recorded(60), **dataset)
    row = {"id": "ticket-1", "question": "A new one?", "answer": "Yes.", "score_stated": 0.4}
    for _restart in range(2):
        with serving(project.root) as client:
            for action in ("predict", "explain"):
                assert [result["id"] for result in post(client, action, [row, row])["rows"]] == ["ticket-1"] * 2
            assert status_of(client, "predict", row | {"answer": "No."}) == (409, "id")
    with serving(project.root) as client:
        known, unknown = post(client, "feedback", [{"id": each, "correct": True} for each in ("ticket-1", "a:b")])[
            "rows"
        ]
    assert (known, "unknown" in unknown["warning"]) == ({"id": "ticket-1"}, True)
    project.ok("nightly")
    query = "SELECT correct FROM examples JOIN answers USING (example_id) WHERE question = 'A new one?'"
    assert project.column(query) == [True]


def test_whatever_the_server_acknowledges_the_night_takes_in(project):
    start(project, recorded(60).with_columns(pl.col("score_stated") * 10), scores={"stated": {"scale": 10}})
    row = {"question": "A new one?", "answer": "7", "score_stated": 0.5}
    odd = [
        row | {"embedding": [0.1, 0.2]},
        row | {"claims": [{"text": "7"}]},
        row | {"samples": "7|8"},
        row | {"samples": "7\n8"},
        *[row] * 10,  # all of them look like fractions of 1
        row | {"question": "Total"},
    ]
    with serving(project.root) as client:
        ids = [post(client, "predict", [each])["rows"][0]["id"] for each in odd]
        assert status_of(client, "predict", row | {"id": "00003"}) == (409, "id")
        assert status_of(client, "predict", row | {"options": ["7"]})[0] == 422
        assert status_of(client, "predict", row | {"context": [{"text": "x" * 190_000}] * 6}) == (422, "context")
        assert status_of(client, "feedback", {"id": ids[0], "spans": []}) == (422, "spans")
        post(client, "feedback", [{"id": ids[0], "gold": "yes"}])
    project.ok("nightly")
    assert project.value("SELECT count(*) FROM rejected_rows") == 0
    assert project.sql("SELECT kind, count(*) AS n FROM examples GROUP BY 1") == [{"kind": "short_answer", "n": 75}]


def test_feedback_whose_gold_is_no_option_is_refused(project):
    start(project, recorded(60).with_columns(options=pl.lit("up|down"), answer=pl.lit("A")))
    with serving(project.root) as client:
        post(
            client,
            "predict",
            [{"id": 7, "question": "Which?", "options": ["x", "y"], "answer": "A", "score_stated": 1}],
        )
        for example_id in (7, "00003"):
            assert status_of(client, "feedback", {"id": example_id, "gold": "C"}) == (422, "gold")
            assert status_of(client, "feedback", {"id": example_id, "gold": "B"}) == (200, None)
