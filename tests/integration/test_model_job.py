"""The main job with a model behind a server."""

import json
import re
import socket

import polars as pl
import pytest
from openai import OpenAI

import calibrant
from calibrant.engines.protocol import Reply
from calibrant.scoring import registry
from support.data import CHECKOUT, doublings, write
from support.doubles import doubler
from support.server import Refuse, last_turn

pytestmark = pytest.mark.usefixtures("through_dagster")


@pytest.fixture
def configure(project, server):
    server.reply = doubler
    doublings().write_csv("sums.csv")

    def write(model=(), dataset=(), **settings):
        api = {"engine": "openai", "model": "doubler", "base_url": server.url, "max_retries": 0, **dict(model)}
        sums = {"path": "sums.csv", **dict(dataset)}
        project.configure(models={"api": api}, datasets={"sums": sums}, sampling={"samples": 3}, **settings)

    write()
    return write


def test_every_method_reads_its_replies(project, configure):
    project.ok("run")
    rows = project.sql("SELECT method, score FROM scores NATURAL JOIN examples WHERE question = 'What is twice 3?'")
    assert {row["method"]: row["score"] for row in rows} == pytest.approx(
        {"log_probability": 0.22313, "stated": 0.8, "self_consistency": 1 / 3}, abs=1e-5
    )
    assert project.value("SELECT count(*) FROM answers WHERE NOT correct") == 27
    assert project.value("SELECT auroc FROM headline WHERE method = 'calibrated' AND split = 'test'") == 1


def test_no_reply_is_paid_for_twice(project, server, configure):
    assert " 400 " in project.ok("run", "--dry-run")
    assert not server.bodies
    project.ok("run")
    assert len(server.bodies) == 240
    configure(model={"timeout": 5}, dataset={"judge": "exact"})
    assert "generations" not in project.written_by("run")
    doublings(85).write_csv("sums.csv")
    project.ok("run")
    assert len(server.bodies) == 240 + 15
    configure(model={"revision": "new weights"})
    project.ok("run")
    assert len(server.bodies) == 2 * 255


def test_lineage_leads_to_the_file_model_and_prompt_and_holds_no_key(project, server, configure, monkeypatch):
    monkeypatch.setenv("MY_KEY", "hunter2-secret")
    configure(model={"api_key_env": "MY_KEY"})
    project.ok("run")
    behind = {row["upstream"]: row for row in project.sql("FROM provenance WHERE table_name = 'metrics'")}
    assert behind["examples"]["files"] == ["sums.csv"]
    assert behind["generations"]["model"] == "doubler"
    assert "How likely" in json.loads(behind["generations"]["prompts"])["stated"]
    assert server.keys == {"Bearer hunter2-secret"}
    assert not [path for path in project.root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_a_failed_call_is_a_row_and_can_be_retried(project, server, configure):
    def flaky(body, index):
        if "twice 1?" in last_turn(body):
            raise Refuse(500, "overheated")
        return doubler(body, index)

    server.reply = flaky
    assert "4 calls failed" in project.ok("run")
    (row,) = project.sql("FROM answers NATURAL JOIN confidences WHERE status = 'failed'")
    assert (row["answer"], row["correct"], row["probability"], row["decision"]) == (None, None, None, "escalate")
    assert project.value("SELECT answer FROM answers NATURAL JOIN examples WHERE question LIKE '% 2?'") == "4"
    server.reply, calls = doubler, len(server.bodies)
    assert "failed" not in project.ok("run", "--retry-failed")
    assert len(server.bodies) == calls + 3


def test_too_many_failures_stop_the_run_and_keep_the_rest(project, server, configure):
    def dying(body, index):
        if len(server.bodies) > 60:
            raise Refuse(503, "out of memory")
        return doubler(body, index)

    server.reply = dying
    configure(model={"concurrency": 1})
    assert "out of memory" in project.fails("run")
    server.reply, server.bodies = doubler, []
    project.ok("run")
    assert len(server.bodies) == 240 - 60


def test_an_unreachable_server_keeps_the_champion(project, configure):
    project.ok("run")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        configure(model={"base_url": f"http://127.0.0.1:{silent.getsockname()[1]}/v1"})
        assert "Start the server or correct base_url" in project.fails("run")
    assert project.column("SELECT status FROM calibrators") == ["champion"]
    assert project.value("SELECT count(*) FROM confidences") == 80


def test_predict_asks_the_model_for_what_new_rows_lack(project, configure):
    project.ok("run")
    pl.DataFrame({"question": ["What is twice 300?", "What is twice 100?"]}).write_csv("new.csv")
    project.ok("predict", "sums__api", "new.csv", "--output", "out.json")
    assert pl.read_json("out.json").select("answer", "decision").rows() == [("601", "escalate"), ("200", "answer")]


def test_one_reflection_call_serves_both_forms(project, server, configure):
    chances = dict(zip("01234", (0, 0.1, 0.2, 0.6, 0.1), strict=True))
    reflection = json.dumps({label: {"reflection": f"on {label}", "probability": p} for label, p in chances.items()})
    server.reply = lambda body, index: f"```json\n{reflection}\n```" if "response_format" in body else "2"
    pl.DataFrame({"question": ["Rate this."], "gold": [3]}).write_csv("sums.csv")
    configure(dataset={"task": {"kind": "ordinal", "labels": list(chances)}}, methods=["mcs_r", "mcs_rc"])
    project.ok("run")
    assert len(server.bodies) == 2
    assert project.column("SELECT reflection FROM label_scores ORDER BY label") == [f"on {n}" for n in range(5)]
    plain, weighted = project.sql("FROM scores ORDER BY method")
    assert (plain["score"], plain["answer_score"], plain["prediction"]) == (0.6, 0.2, "3")
    assert (weighted["score"], weighted["answer_score"]) == pytest.approx((0.78333, 0.58333), abs=1e-5)
    assert (plain["prediction_correct"], project.value("SELECT correct FROM answers")) == (True, False)


def test_distance_weighting_is_refused_without_an_order(project, configure):
    configure(methods=["mcs_rc"])
    assert "Unavailable without an ordered scale of three or more labels: mcs_rc" in project.ok("run")


def test_costs_stand_beside_quality_and_in_the_ablation(project, configure):
    configure(methods=["log_probability", "stated", "self_consistency", "probe"])
    assert "Unavailable without a local model, whose hidden states can be read: probe" in project.ok("run")
    board = {row["method"]: row for row in project.sql("FROM leaderboard WHERE split = 'test'")}
    costs = {name: (row["calls"], row["prompt_tokens"], row["completion_tokens"]) for name, row in board.items()}
    assert [costs[name] for name in ("log_probability", "stated", "self_consistency", "calibrated")] == [
        (0, 0, 0),
        (1, 10, 2),
        (3, 10, 6),
        (4, 20, 8),
    ]
    saved = project.sql("SELECT left_out, methods, tokens_saved FROM ablations ORDER BY 1")
    assert [tuple(row.values()) for row in saved] == [
        ("(nothing)", [], None),
        ("sample", ["self_consistency"], 16),
        ("stated", ["stated"], 12),
    ]


def test_a_service_scores_its_own_completion(project, server, configure):
    configure(methods=["log_probability"])
    project.ok("run")
    calibrator, client = calibrant.load(project.root, "sums__api"), OpenAI(base_url=server.url, api_key="none")

    def decision(question):
        messages = [{"role": "user", "content": question}]
        completion = client.chat.completions.create(model="doubler", messages=messages, logprobs=True)
        return calibrator.predict({"question": question, "completion": completion})["decision"].item()

    assert [decision("What is twice 300?"), decision("What is twice 100?")] == ["escalate", "answer"]


def test_the_documented_plug_in_works(project, server, configure, monkeypatch):
    (code,) = re.findall(r"```python\n(# my_methods.*?)```", (CHECKOUT / "docs/methods.md").read_text(), re.DOTALL)
    write("site/my_methods.py", code)
    write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    write("site/mine-1.dist-info/entry_points.txt", "[calibrant.methods]\nbet = my_methods:BET\nbroken = absent:X\n")
    monkeypatch.syspath_prepend(project.root / "site")
    monkeypatch.setattr(registry, "_plugins", registry._plugins.__wrapped__)
    server.reply = lambda body, index: "40 coins" if "coins" in last_turn(body) else doubler(body, index)
    doublings(3).write_csv("sums.csv")
    configure(methods=["bet"])
    project.ok("run")
    assert project.column("SELECT score FROM scores WHERE method = 'bet'") == [0.4] * 3
    configure(methods=["broken"])
    assert "broken cannot be imported" in project.fails("run")


def test_money_is_estimated_and_a_budget_stops_a_run_that_the_next_resumes(project, server, configure):
    configure(model={"prices": {"prompt": 100, "completion": 400}}, methods=["log_probability"])
    assert re.search(r" 80 +[\d,]+ +5,120 +0\.\d\d to 2\.\d\d", project.ok("run", "--dry-run"))
    stopped = project.call("run", "--budget", "calls=50", code=1)
    assert (stopped.code, len(server.bodies)) == (1, 50)
    assert "Spent 50 calls and 600 tokens, at a cost of 0.0900." in stopped.err
    assert "30 calls of this step to go" in stopped.err
    project.ok("backfill", "sums", "--budget", "1")
    assert len(server.bodies) == 80
    assert "plain number" in project.fails("run", "--budget", "1,5")


def test_a_local_model_and_its_judge_each_load_once_for_all_datasets(project, monkeypatch):
    loads = []

    class Engine:
        def __init__(self, model, adapter):
            loads.append(model.model)

        def generate(self, requests):
            yield [(request, Reply("CORRECT")) for request in requests]

        def close(self):
            pass

    monkeypatch.setattr("calibrant.engines.transformers_engine.TransformersEngine", Engine)
    doublings(4)[:2].write_csv("a.csv")
    doublings(4)[2:].write_csv("b.csv")
    datasets = {name: {"path": f"{name}.csv", "judge": {"model": {"model": "judge"}}} for name in "ab"}
    project.configure(models={"m": {"model": "answerer"}}, datasets=datasets, methods=[])
    project.ok("run")
    assert loads == ["answerer", "judge"]
