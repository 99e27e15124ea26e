import io
import json
import zipfile
from contextlib import closing

import polars as pl
import pytest

import calibrant
from calibrant.engines.client import _stored_form
from calibrant.engines.protocol import Reply
from calibrant.store.cache import SqliteCache
from support.data import doublings, recorded
from support.doubles import doubler
from support.server import last_turn
from support.serving import serving

pytestmark = pytest.mark.usefixtures("nightly_report")

SECRET = "zq7 my diagnosis"


def files_holding(root, text):
    """Looks inside Parquet files and archives too, which are compressed."""
    found = []
    for path in root.rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        if path.suffix == ".parquet":
            content = str(pl.read_parquet(content).rows()).encode()
        elif path.suffix == ".npz":
            archive = zipfile.ZipFile(io.BytesIO(content))
            content = b"".join(map(archive.read, archive.namelist()))
        if text.encode() in content:
            found.append(path.relative_to(root).as_posix())
    return found


def test_a_forgotten_row_leaves_every_version_and_does_not_come_back(project):
    rows = recorded(100).with_columns(split=pl.lit("train"))
    rows = rows.with_columns(question=pl.when(id="00007").then(pl.lit(SECRET)).otherwise("question"))
    rows.write_csv("logs.csv")
    for seed in (0, 1):
        project.configure(datasets={"logs": {"path": "logs.csv"}}, seed=seed)
        project.ok("nightly")
    asked = [{"question": SECRET, "answer": "x", "score_stated": 0.9}]
    assert SECRET in str(calibrant.load(project.root, "logs").explain(asked).rows())
    assert "nothing was erased" in project.fails("forget", "logs", "00007", "7")

    assert "2 saved calibrators and 1 cache entries" in project.ok("forget", "logs", "00007")
    assert files_holding(project.root, SECRET) == ["logs.csv"]
    similar = calibrant.load(project.root, "logs").explain(asked)["similar"][0].to_list()
    assert similar
    assert "00007" not in str(similar)
    project.ok("rollback", "logs")
    project.ok("edit", "logs", "--set", "ids=per_file")  # which gives every row another id
    project.ok("nightly")
    assert files_holding(project.root, SECRET) == ["logs.csv"]
    assert project.value("SELECT count(*) FROM examples") == 99


def test_only_the_forgotten_rows_replies_leave_the_cache(project, server):
    server.reply = lambda body, index: f"{SECRET}: 14" if "twice 7?" in last_turn(body) else doubler(body, index)
    doublings(10).with_row_index("id").write_csv("sums.csv")
    models = {"api": {"engine": "openai", "model": "m", "base_url": server.url}}
    project.configure(models=models, datasets={"sums": {"path": "sums.csv"}}, methods=["stated"])
    project.ok("run")
    assert "warehouse/cache.sqlite" in files_holding(project.root, SECRET)
    project.ok("forget", "sums", 7)
    assert not files_holding(project.root, SECRET)
    project.ok("run", "--retry-failed")
    assert len(server.bodies) == 20


def test_an_adapter_that_was_trained_on_a_forgotten_row_is_named(trained_and_hedged):
    project = trained_and_hedged
    ids = {row["split"]: row["example_id"] for row in project.sql("FROM examples")}
    assert "adapter" not in project.ok("forget", "symbols", ids["test"])
    assert "/adapter was trained on them" in project.ok("forget", "symbols", ids["train"])
    assert not list(project.root.rglob("rows.parquet"))
    assert project.value("SELECT count(*) FROM rewrites") == 88


def test_calibrators_can_store_no_text_at_all(fitted):
    new = recorded(5, seed=3)
    before = calibrant.load(fitted.root, "logs").predict(new)
    for seed in (0, 1):  # the first takes the text out of the champion, and the second fits without it
        fitted.configure(datasets={"logs": {"path": "logs.csv"}}, calibration={"store_text": False}, seed=seed)
        fitted.ok("run")
        assert not files_holding(fitted.root / "warehouse/calibrators", "question 0x")
        calibrator = calibrant.load(fitted.root, "logs")
        assert calibrator.version == seed + 1
        assert calibrator.explain(new)["similar"][0][0]["question"] is None
    fitted.ok("rollback", "logs")
    assert calibrant.load(fitted.root, "logs").predict(new).equals(before)


def test_a_reply_that_quotes_a_question_is_found_as_any_release_spelt_it(tmp_path):
    question = 'Wo liegt "Zürich" 🏔?\n'
    reply = Reply(f"You asked: {question}")
    stored = {"released": json.dumps(vars(reply)).encode(), "now": _stored_form(reply), "other": b'{"text": "Bern"}'}
    with closing(SqliteCache(tmp_path / "cache.sqlite")) as cache:
        cache.put("replies/model", stored)
        assert {key for _, key in cache.entries_quoting([question])} == {"released", "now"}


@pytest.mark.parametrize("ids", ["global", "per_file"])
def test_forget_reaches_the_servers_logs_and_the_feedback(daily, ids):
    daily.configure(datasets={"logs": {"path": "days/*.csv", "log_served": "served", "ids": ids}})
    route, other = "/v1/experiments/logs", {"question": "Why?", "answer": "So.", "score_stated": 0.9}
    rows = [other | {"id": "taken in", "question": SECRET}, other | {"id": "other"}]
    with serving(daily.root) as client:
        client.post(f"{route}/predict", json={"rows": rows})
        client.post(f"{route}/feedback", json={"id": "taken in", "gold": SECRET})
        daily.ok("nightly")
        client.post(f"{route}/predict", json=other | {"id": "not yet", "answer": SECRET})
        assert len(files_holding(daily.root / "served", SECRET)) == 2
        daily.ok("forget", "logs", "taken in", "not yet")
        assert client.post(f"{route}/predict", json=rows[0]).status_code == 409
        assert client.post(f"{route}/feedback", json={"id": "other", "correct": True}).json()["rows"] == [
            {"id": "other"}
        ]
    assert files_holding(daily.root, SECRET) == []
    daily.ok("nightly")
    assert daily.value("SELECT count(*) FROM examples") == 301


@pytest.mark.usefixtures("real_history")
def test_a_row_that_the_night_rejected_can_be_forgotten(project):
    rows = recorded(20).with_columns(score_stated=pl.when(id="00007").then(pl.lit(SECRET)).otherwise("score_stated"))
    rows.write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv"}})
    assert SECRET in project.alarms("nightly").err
    project.ok("forget", "logs", "00007")
    assert files_holding(project.root, SECRET) == ["logs.csv"]
    project.ok("nightly")
    assert files_holding(project.root, SECRET) == ["logs.csv"]


def test_a_calibrator_takes_text_out_of_the_warehouse_only_on_request(project):
    rows = recorded(100).with_columns(question=pl.format("{} {}", pl.lit(SECRET), "question"), answer=pl.lit(SECRET))
    rows.write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv"}}, publish="copy")
    project.ok("run")
    for name, calibrator in {"loaded": calibrant.load(project.root, "logs"), "fitted": calibrant.fit(rows)}.items():
        assert calibrator.explain(rows.head(1))["similar"][0][0]["answer"] == SECRET
        calibrator.save(f"saved/{name}")
        calibrator.save(f"saved/{name} with text", with_text=True)
        assert calibrant.load(f"saved/{name}").predict(rows).equals(calibrator.predict(rows))
    holding = [path for path in files_holding(project.root, SECRET) if "calibrator.json" in path or "arrays" in path]
    assert sorted(holding) == [f"saved/{name} with text/calibrator.json" for name in ("fitted", "loaded")]
