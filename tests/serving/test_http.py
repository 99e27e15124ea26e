import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import calibrant
from calibrant.serving import batching
from calibrant.serving.http.service import Service
from support.data import paired, recorded
from support.serving import serving, wait_until

ROUTE = "/v1/experiments/logs"
ROW = {"question": "law courts", "answer": "something", "score_stated": 0.9}
TOKEN = "a secret of some length"
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def client(fitted):
    with serving(fitted.root) as started:
        yield started


def test_replies_are_those_of_the_python_api(fitted, client):
    calibrator, rows = calibrant.load(fitted.root, "logs"), recorded(5, seed=1).to_dicts()
    for action in ("predict", "explain", "hedge"):
        expected = getattr(calibrator, action)(rows).drop("similar", strict=False).to_dicts()
        assert client.post(f"{ROUTE}/{action}", json={"rows": rows}).json() == {"version": 1, "rows": expected}
    assert client.post(f"{ROUTE}/predict", json=ROW).json()["rows"] == calibrator.predict(ROW).to_dicts()
    assert client.post(f"{ROUTE}/predict", json={"rows": []}).json()["rows"] == []
    assert client.get("/v1/experiments").json()["logs"]["required"] == list(ROW)
    assert 'calibrant_requests_total{action="predict",name="logs",status="200"} 3.0' in client.get("/metrics").text


def test_a_saved_folder_is_served_and_similar_questions_only_on_request(fitted):
    calibrant.load(fitted.root, "logs").save("saved", with_text=True)
    with serving(fitted.root / "saved", show_similar=True) as client:
        assert len(client.post("/v1/experiments/saved/explain", json=ROW).json()["rows"][0]["similar"]) == 5


def test_the_docs_load_nothing_from_elsewhere(client):
    files = re.findall(r'(?:src|href)="(.*?)"', client.get("/docs").text)
    assert len(files) >= 2
    assert all(file.startswith("/") and client.get(file).status_code == 200 for file in files)
    assert "/v1/experiments/{name}/feedback" in client.get("/openapi.json").json()["paths"]


def nested(depth):
    return {"inner": nested(depth - 1)} if depth else "text"


def test_each_mistake_gets_json_that_names_its_row_and_field(client):
    cases = [
        ({"rows": [ROW, ROW | {"score_stated": "high"}]}, 422, 1, "score_stated"),
        ({"rows": [ROW, ROW, ROW | {"score_stated": 7}]}, 422, 2, "score_stated"),
        ({"rows": [ROW, ROW | {"question": " "}]}, 422, 1, "question"),
        ({"question": "Why?", "answer": "So."}, 422, 0, "score_stated"),
        ({"rows": [ROW, "text"]}, 422, 1, None),
        ({"rows": "text"}, 422, None, "rows"),
        ({"rows": [ROW] * 1001}, 413, None, "rows"),
        ({"rows": [ROW, ROW | {"context": ["x" * 200_001]}]}, 413, 1, "context"),
        (ROW | {"context": nested(20)}, 413, 0, "context"),
        (ROW | {f"feature_{n}": 1 for n in range(200)}, 413, None, None),
        (ROW | {"question": "half an emoji \ud83d"}, 422, 0, "question"),
        ('{"rows": [', 400, None, None),
        ("[" * 100_000, 400, None, None),
        (" " * (8 * 2**20 + 1), 413, None, None),
    ]
    for body, *expected in cases:
        reply = client.post(
            f"{ROUTE}/predict", content=body if isinstance(body, str) else json.dumps(body), headers=JSON
        )
        error = reply.json()["error"]
        assert [reply.status_code, error["row"], error["field"]] == expected, error
    assert client.post(f"{ROUTE}/predict", content=json.dumps(ROW)).status_code == 415
    assert "Did you mean 'logs'" in client.post("/v1/experiments/log/predict", json=ROW).json()["error"]["message"]
    assert (
        "log_served" in client.post(f"{ROUTE}/feedback", json={"id": "1", "correct": True}).json()["error"]["message"]
    )
    assert client.get("/nowhere").json()["error"]["message"].startswith("Not Found")


def test_requests_that_share_a_batch_get_what_they_would_alone(client, monkeypatch):
    rows = recorded(60, seed=1).drop("correct").with_columns(id=1).to_dicts()
    rows[7]["score_stated"], rows[8]["score_stated"], rows[9]["answer"] = 7, None, ""
    del rows[10]["score_stated"]
    sizes, run = [], batching._run

    def run_slowly(batch):
        """The first request keeps the thread, so that the others gather."""
        time.sleep(0 if sizes else 1)
        sizes.append(len(batch))
        return run(batch)

    def post(row):
        reply = client.post(f"{ROUTE}/predict", json=row).json()
        return reply.get("error") or pytest.approx(reply["rows"][0], abs=1e-6)

    monkeypatch.setattr(batching, "_run", run_slowly)
    with ThreadPoolExecutor(30) as clients:
        together = list(clients.map(post, rows))
    assert max(sizes) > 10
    assert [getattr(each, "expected", each) for each in map(post, rows)] == together
    assert [index for index, reply in enumerate(together) if isinstance(reply, dict)] == [7, 10]


def test_a_long_request_holds_up_no_other_experiment(fitted, monkeypatch):
    fitted.configure(datasets={"logs": {"path": "logs.csv"}, "other": {"path": "logs.csv"}})
    fitted.ok("run")
    has_begun, may_end, score = threading.Event(), threading.Event(), Service._score

    def score_at_length(service, champion, name, *rest):
        if name == "other":
            has_begun.set()
            assert may_end.wait(30)
        return score(service, champion, name, *rest)

    monkeypatch.setattr(Service, "_score", score_at_length)
    with serving(fitted.root) as client, ThreadPoolExecutor(1) as background:
        long_one = background.submit(client.post, "/v1/experiments/other/predict", json=ROW)
        assert has_begun.wait(30)
        assert client.post(f"{ROUTE}/predict", json=ROW).status_code == 200
        may_end.set()
        assert long_one.result().status_code == 200


def test_a_token_guards_all_but_health_and_docs(fitted):
    with serving(fitted.root, token=TOKEN) as client:
        for given, status in (("", 401), ("Bearer wrong", 401), (TOKEN, 401), (f"Bearer {TOKEN}", 200)):
            headers = {"Authorization": given}
            assert client.post(f"{ROUTE}/predict", json=ROW, headers=headers).status_code == status
            assert {client.get(path, headers=headers).status_code for path in ("/metrics", "/v1/experiments")} == {
                status
            }
        assert {client.get(path).status_code for path in ("/healthz", "/readyz", "/docs")} == {200}


def test_without_a_token_only_loopback_is_served(fitted, client, monkeypatch):
    assert client.post(f"{ROUTE}/predict", json=ROW, headers={"Host": "shop.example"}).status_code == 403
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it went on to listen"))
    for token in ("", "short"):
        monkeypatch.setenv("CALIBRANT_TOKEN", token)
        assert "CALIBRANT_TOKEN" in fitted.fails("serve", "--host", "0.0.0.0")


def test_it_becomes_ready_with_the_first_run_and_serves_cascades(project):
    for name, rows in paired().items():
        rows.write_csv(f"{name}.csv")
    cascade = {"stages": ["small", "large"], "max_accuracy_loss": 0.01}
    project.configure(
        datasets={name: {"path": f"{name}.csv"} for name in cascade["stages"]}, cascades={"both": cascade}
    )
    with serving(project.root) as client:
        assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)
        project.ok("run")
        wait_until(lambda: len(client.get("/v1/experiments").json()) == 3)
        assert client.get("/readyz").status_code == 200
        asked = {"question": "Which number is 5x1?"}
        rows = [asked, *(asked | {"small": {"answer": "1", "score_stated": score}} for score in (0.1, 0.99))]
        results = client.post("/v1/cascades/both/predict", json={"rows": rows}).json()["rows"]
    assert [(row["decision"], row["ask"]) for row in results] == [("ask", "small"), ("ask", "large"), ("answer", None)]


def test_a_champion_that_cannot_be_loaded_leaves_the_old_one_serving(daily, monkeypatch):
    warnings = []
    monkeypatch.setattr("calibrant.serving.http.champions.logger.warning", lambda *parts: warnings.append(parts))
    recorded(300, seed=1).write_csv("days/1.csv")
    daily.configure(datasets={"logs": {"path": "days/*.csv"}}, nightly={"tolerance": 1})
    daily.ok("nightly")
    with serving(daily.root) as client:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("calibrant.serving.http.champions.open_champion", lambda *_: calibrant.load("absent"))
            daily.ok("rollback", "logs")
            wait_until(lambda: "cannot be loaded: " in str(warnings))
            assert client.post(f"{ROUTE}/predict", json=ROW).json()["version"] == 2
        wait_until(lambda: client.post(f"{ROUTE}/predict", json=ROW).json()["version"] == 1)


def test_a_saved_folder_is_loaded_again_when_it_is_saved_over(fitted):
    def probability():
        return client.post("/v1/experiments/saved/predict", json=ROW).json()["rows"][0]["probability"]

    calibrant.load(fitted.root, "logs").save("saved")
    other = calibrant.fit(recorded(100, seed=3))
    with serving(fitted.root / "saved") as client:
        assert probability() != other.predict(ROW)["probability"].item()
        other.save("saved")
        wait_until(lambda: probability() == other.predict(ROW)["probability"].item())
