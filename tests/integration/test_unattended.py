"""Real processes: the daemon, runs at once, runs that are killed, and a disk that fills."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import duckdb
import pytest

import calibrant
from calibrant.steps.graph import steps_of
from calibrant.store.warehouse import Warehouse
from calibrant.tables import CALIBRATORS
from support.data import doublings, embedded, write

CALIBRANT = Path(sys.executable).with_name("calibrant")


@pytest.fixture
def due(project):
    """A champion, and a day's rows that wait for the night."""
    write("days/0.csv", embedded(100).write_csv())
    project.configure(datasets={"logs": {"path": "days/*.csv"}})
    project.ok("run")
    embedded(150, seed=1).write_csv("days/1.csv")
    return project


@contextmanager
def started(*arguments):
    process = subprocess.Popen([CALIBRANT, *arguments], start_new_session=True, stdout=subprocess.DEVNULL)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_daemon_runs_the_night_after_a_killed_run_and_tells_of_a_cancelled_one(due, server, monkeypatch):
    """The second experiment's model never answers, so its run lasts until a person cancels it."""
    arrivals = due.root / "warehouse/tables/arrivals/logs.parquet"
    before = arrivals.read_bytes()
    with started("run"):
        wait_for(lambda: arrivals.read_bytes() != before)
    assert calibrant.load(due.root, "logs").version == 1
    released = threading.Event()
    server.reply = lambda body, index: released.wait(600) and "4"
    monkeypatch.setenv("HOOK", server.url + "/hook")
    doublings(2).write_csv("sums.csv")
    soon = datetime.now(UTC) + timedelta(seconds=75)
    due.configure(
        models={"m": {"engine": "openai", "model": "m", "base_url": server.url}},
        datasets={"logs": {"path": "days/*.csv"}, "sums": {"path": "sums.csv", "methods": []}},
        nightly={"cron": f"{soon.minute} * * * *", "timezone": "UTC", "webhook_env": "HOOK"},
    )
    with dg.DagsterInstance.from_config("warehouse/dagster") as instance:
        killed = instance.get_runs()[0]
        assert killed.status == dg.DagsterRunStatus.STARTED

        def night():
            runs = [run for run in instance.get_runs() if "calibrant/night" in run.tags]
            return {run.tags.get("dagster/partition", run.job_name): run for run in runs}

        def has_ended(name):
            time.sleep(1)
            assert daemon.poll() is None
            return name in night() and night()[name].is_finished

        with started("daemon") as daemon:
            try:
                wait_for(lambda: has_ended("logs") and server.bodies)
                assert not has_ended("sums__m")
                instance.run_launcher.terminate(night()["sums__m"].run_id)
                wait_for(lambda: has_ended("night_report"))
            finally:
                released.set()
                daemon.terminate()
                daemon.wait(60)
        assert instance.get_run_by_id(killed.run_id).status == dg.DagsterRunStatus.FAILURE
        assert {name: (run.status.value, run.tags["calibrant/result"]) for name, run in night().items()} == {
            "logs": ("SUCCESS", "ok"),
            "sums__m": ("CANCELED", "failed"),
            "night_report": ("FAILURE", "failed"),
        }
    assert "Its run was cancelled" in server.bodies[-1]["failures"]["sums__m"]
    assert calibrant.load(due.root, "logs").version == 2


@pytest.mark.parametrize("table", ["arrivals", "drift", "calibrators", "confidences"])
def test_a_table_with_a_history_that_lost_its_lineage_is_rebuilt_the_same(due, monkeypatch, table):
    """The worst moment for a kill: the table is written, and the record of that is not."""
    store = Warehouse._store

    def dying(self, which, experiment, frame, part=0):
        if which.name == "lineage" and frame["table_name"][-1] == table:
            raise OSError("No space left on device")
        return store(self, which, experiment, frame, part)

    with monkeypatch.context() as patch:
        patch.setattr(Warehouse, "_store", dying)
        assert "No space left" in due.fails("nightly")
    written = due.sql(f"FROM {table}")
    due.ok("nightly")
    assert due.sql(f"FROM {table}") == written
    assert due.column("SELECT status FROM calibrators ORDER BY version") == ["retired", "champion"]


def test_a_write_that_fails_midway_leaves_all_readable(due):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    outcome = subprocess.run([CALIBRANT, "nightly"], preexec_fn=small_files, capture_output=True, text=True)
    assert (outcome.returncode, "Traceback" in outcome.stderr) == (1, False)
    assert due.value("SELECT count(*) FROM confidences") == 100
    assert calibrant.load(due.root, "logs").version == 1


def test_runs_at_once_share_the_work_while_the_catalog_is_open(project):
    embedded(20).write_csv("logs.csv")
    project.configure(datasets={name: {"path": "logs.csv"} for name in "abcd"})
    project.sql("SELECT 1")
    with duckdb.connect("warehouse/calibrant.duckdb") as client:
        runs = [subprocess.Popen([CALIBRANT, "backfill", name]) for name in "aabcd"]
        assert [run.wait() for run in runs] == [0] * 5
        assert client.sql("SELECT count(*) FROM lineage").fetchall() == [(4 * len(steps_of("calibrate")),)]


def test_a_load_during_promotions_gets_one_version_whole(due):
    due.ok("run")
    warehouse, row = Warehouse(due.root / "warehouse"), embedded(1, seed=5)
    path, second = warehouse.path(CALIBRATORS, "logs"), calibrant.load(due.root, "logs")
    shutil.copy(path, "2.parquet")
    due.ok("rollback", "logs")
    shutil.copy(path, "1.parquet")
    expected = {
        each.version: each.predict(row)["probability"][0] for each in (second, calibrant.load(due.root, "logs"))
    }
    done = threading.Event()

    def swap():
        while not done.is_set():
            for version in (1, 2):
                Path(shutil.copy(f"{version}.parquet", "draft")).replace(path)

    threading.Thread(target=swap, daemon=True).start()
    try:
        loaded = [calibrant.load(due.root, "logs") for _ in range(100)]
    finally:
        done.set()
    assert {(each.version, each.predict(row)["probability"][0]) for each in loaded[::3]} == set(expected.items())
