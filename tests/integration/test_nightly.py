"""Night after night, as a user runs it: the gate, held labels, pins, alarms and housekeeping."""

import shutil
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import calibrant
from calibrant.engines import encoder
from support.data import doublings, flipped, recorded
from support.doubles import WordEncoder, doubler
from support.server import Refuse

DAYS = {"logs": {"path": "days/*.csv"}}


def statuses(project):
    return project.column("SELECT status FROM calibrators ORDER BY version")


def fitted_ids(project, experiment="logs"):
    return set(calibrant.load(project.root, experiment)._fitted.training_record.example_id)


def test_few_labels_wait_and_enough_are_promoted(daily):
    assert daily.written_by("nightly") == set()
    first, few, more = calibrant.load(daily.root, "logs"), recorded(15, seed=1), recorded(200, seed=2)
    few.write_csv("days/1.csv")
    assert "waits for" in daily.ok("nightly")
    assert statuses(daily) == ["champion"]
    more.write_csv("days/2.csv")
    assert "Version 2 is the new champion: no worse than version 1" in daily.ok("nightly")
    assert statuses(daily) == ["retired", "champion"]
    new_training = daily.value("SELECT count(*) FROM examples WHERE split = 'train' AND label_file != 'days/0.csv'")
    assert daily.value("SELECT new_labels FROM calibrator_history WHERE version = 2") == new_training
    firsts = daily.column("SELECT first_probability FROM confidences WHERE example_id LIKE '2%' ORDER BY example_id")
    assert firsts == pytest.approx(first.predict(more)["probability"].to_list())
    assert daily.value("SELECT count(*) FROM drift WHERE alarm") == 0
    # The few rows were not measured alone, and are not forgotten.
    assert daily.column("SELECT n FROM drift WHERE signal = 'accuracy' ORDER BY night") == [15, 215]


def test_flipped_labels_are_held_until_they_are_corrected(daily):
    bad = recorded(120, seed=1)
    flipped(bad).write_csv("days/1.csv")
    recorded(200, seed=2).write_csv("days/2.csv")
    outcome = daily.alarms("nightly")
    assert "training labels in days/1.csv look inverted" in outcome.err
    assert statuses(daily) == ["champion", "held"]
    assert daily.written_by("nightly") == set()
    recorded(50, seed=3).write_csv("days/3.csv")
    assert "Held out of fits since night 2" in daily.ok("nightly")
    assert statuses(daily) == ["retired", "held", "champion"]
    assert not fitted_ids(daily) & set(bad["id"])
    assert daily.value("SELECT count(*) FROM neighbor_features WHERE is_reference AND example_id LIKE '1%'") == 0
    bad.write_csv("days/4.csv")
    daily.ok("nightly")
    assert daily.value("SELECT count(held_since) FROM arrivals") == 0
    assert statuses(daily) == ["retired", "rejected", "retired", "champion"]
    assert fitted_ids(daily) & set(bad["id"])
    assert "No version is held or pinned" in daily.fails("promote", "logs")


def test_a_person_can_accept_held_labels(daily):
    flipped(recorded(100, seed=1)).write_csv("days/1.csv")
    daily.alarms("nightly")
    assert "is held" in daily.fails("rollback", "logs", 2)
    assert "suspect labels are accepted" in daily.ok("promote", "logs")
    assert statuses(daily) == ["retired", "champion"]
    assert daily.value("SELECT count(held_since) FROM arrivals") == 0
    assert daily.column("SELECT DISTINCT version FROM confidences") == [2]
    assert daily.written_by("nightly") == set()


def test_a_real_drop_raises_one_alarm_and_is_promoted(daily, server, monkeypatch):
    daily.configure(datasets=DAYS, nightly={"webhook_env": "HOOK"})
    assert "HOOK holds no http" in daily.fails("nightly")
    monkeypatch.setenv("HOOK", server.url + "/secret")
    worse = recorded(300, seed=1)
    worse.with_columns(pl.col("correct") & (np.random.default_rng(0).random(300) < 0.5)).write_csv("days/1.csv")
    assert "accuracy: it went from" in daily.ok("run")
    assert statuses(daily) == ["retired", "champion"]

    def refuse(body, index):
        raise Refuse(500)

    server.reply = refuse
    outcome = daily.call("nightly", code=1)
    assert (outcome.code, "HTTP 500" in outcome.err, "secret" in outcome.err) == (1, True, False)
    server.reply = lambda body, index: "ok"
    assert [daily.call("nightly", code=(0, 3)).code for _ in range(2)] == [3, 0]
    assert len(server.bodies) == 2
    assert "accuracy" in server.bodies[-1]["alarms"]["logs"][0]
    Path("days/2.csv").write_text("<!channel>,answer\n1,2")
    daily.alarms("nightly")
    assert "days/2.csv" in server.bodies[-1]["alarms"]["logs"][0]
    assert "&lt;!channel&gt;" in server.bodies[-1]["text"]


def test_a_worse_challenger_is_rejected(daily):
    # Weights that leave it next to nothing to learn from.
    heavy = pl.when(pl.col("correct") ^ (pl.col("score_stated") > 0.92)).then(1000).otherwise(1)
    recorded().with_columns(weight=heavy).write_csv("days/0.csv")
    recorded(150, seed=1).write_csv("days/1.csv")
    assert "Version 2 is rejected: worse than version 1" in daily.ok("run")
    assert calibrant.load(daily.root, "logs").version == 1
    assert daily.value("SELECT loss_change_low FROM calibrators WHERE version = 2") > 0


def test_a_rollback_pins_until_promote_and_prune_spares_the_champion(daily):
    assert "no earlier champion" in daily.fails("rollback", "logs")
    recorded(150, seed=1).write_csv("days/1.csv")
    daily.ok("nightly")
    assert "does not exist" in daily.fails("rollback", "logs", 9)
    daily.ok("rollback", "logs")
    assert daily.column("SELECT DISTINCT version FROM metrics") == [1]
    assert daily.written_by("nightly") == set()
    recorded(100, seed=2).write_csv("days/2.csv")
    assert "the champion is pinned" in daily.ok("nightly")
    assert "Would remove 1 old versions" in daily.ok("prune", "--keep", 0, "--dry-run")
    assert {path.name[:2] for path in daily.root.glob("warehouse/calibrators/logs/*")} == {"v1", "v2", "v3"}
    daily.ok("prune", "--keep", 0)
    assert sorted(path.name[:2] for path in daily.root.glob("warehouse/calibrators/logs/*")) == ["v1", "v3"]
    assert "has been pruned" in daily.fails("rollback", "logs", 2)
    assert calibrant.load(daily.root, "logs").version == 1
    daily.ok("promote", "logs")
    assert statuses(daily) == ["retired", "retired", "champion"]
    assert daily.value("SELECT bool_or(pinned) FROM calibrators") is False
    assert "rollback" in str(daily.column("SELECT event FROM journal"))


def test_changed_and_removed_rows_are_found(daily):
    rows = recorded().slice(5).with_columns(score_stated=pl.when(id="00009").then(0.01).otherwise("score_stated"))
    rows.with_columns(pl.col("correct") ^ (pl.col("id") == "00010")).write_csv("days/0.csv")
    before = daily.value("SELECT probability FROM confidences WHERE example_id = '00009'")
    assert "0 new, 1 changed, 5 removed answers, and 2 new or corrected labels" in daily.ok("nightly")
    assert daily.column("SELECT example_id FROM arrivals WHERE corrected") == ["00010"]
    assert daily.value("SELECT probability FROM confidences WHERE example_id = '00009'") < before


def test_a_window_leaves_old_rows_out(project):
    days = [recorded(80, seed=n).with_columns(timestamp=date(2026, 1, 1 + 10 * n)) for n in range(3)]
    pl.concat(days).write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv", "recency": {"window_days": 15}}})
    project.ok("nightly")
    assert {each[0] for each in fitted_ids(project)} == {"1", "2"}
    assert project.value("SELECT count(probability) FROM confidences") == 240


def test_only_new_rows_are_paid_for_and_a_new_revision_makes_the_champion_stale(project, server, monkeypatch):
    encoded = []

    class Counting(WordEncoder):
        def encode(self, texts, **options):
            encoded.extend(texts)
            return super().encode(texts, **options)

    def configure(**model):
        models = {"m": {"engine": "openai", "model": "m", "base_url": server.url, **model}}
        project.configure(models=models, datasets={"d": {"path": "d.csv"}}, methods=["log_probability", "stated"])

    monkeypatch.setattr(encoder, "_load", lambda name: Counting())
    server.reply = doubler
    configure()
    doublings(100).write_csv("d.csv")
    project.ok("nightly")
    assert "Removed 0 cache entries" in project.ok("prune")
    doublings(101).write_csv("d.csv")
    assert "cache is left alone" in project.ok("prune")
    project.ok("nightly")
    assert (len(server.bodies), len(encoded)) == (202, 102)  # with the text that checks the encoder
    assert project.sql("SELECT purpose, calls, prompt_tokens FROM costs") == [
        {"purpose": purpose, "calls": 101, "prompt_tokens": 1010} for purpose in ("answer", "stated")
    ]
    configure(revision="2")
    assert "the champion is stale: the model's revision changed" in project.ok("status")
    assert "new champion: the model's revision changed" in project.ok("nightly")
    assert "Removed 202 cache entries" in project.ok("prune")
    project.ok("run", "--retry-failed")
    assert len(server.bodies) == 404
    project.ok("remove", "d__m")
    assert project.value("SELECT count(*) FROM lineage") == 0
    assert not list(project.root.glob("warehouse/**/d__m*.parquet")) + list(project.root.glob("**/arrays.npz"))
    assert "no datasets" in project.ok("status")


def test_prune_tells_a_missing_file_from_a_removed_dataset(daily):
    shutil.rmtree("days")
    daily.ok("prune")
    assert daily.value("SELECT count(*) FROM answers") == 300
    daily.configure()
    assert "its results are kept" in daily.ok("prune")
    assert daily.value("SELECT count(*) FROM answers") == 300
    assert "Removed logs" in daily.ok("prune", "logs")
    assert daily.value("SELECT count(*) FROM answers") == 0


@pytest.mark.parametrize(
    ("nightly", "message"), [({"timezone": "europe/berlin"}, "'Europe/Berlin'"), ({"cron": "daily"}, "five fields")]
)
def test_a_bad_schedule_is_refused(project, nightly, message):
    project.configure(nightly=nightly)
    assert message in project.fails("daemon")
