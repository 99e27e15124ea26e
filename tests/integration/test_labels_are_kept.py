"""Labels outlast their logs and an outage of their storage, and a challenger that has lost many is held."""

import gzip
import http.server
import os
import threading
from pathlib import Path

import polars as pl
import pytest

from support.data import recorded, write

LABELS = "SELECT count(correct) FROM answers"


def statuses(project):
    return project.column("SELECT status FROM calibrators ORDER BY version")


def test_deleting_old_logs_loses_no_label_and_exclude_drops_a_files_rows(daily):
    recorded(60, seed=1).write_csv("days/1.csv")
    daily.ok("nightly")
    before = statuses(daily)
    Path("days/0.csv").unlink()
    assert "300 labelled rows are kept from deleted logs" in daily.ok("nightly")
    assert (daily.value(LABELS), statuses(daily)) == (360, before)

    Path("warehouse/tables/examples/logs.parquet").rename("examples.parquet")
    write("warehouse/tables/examples/logs.parquet", "damaged")
    assert "holds history that cannot be rebuilt" in daily.fails("nightly")
    Path("examples.parquet").replace("warehouse/tables/examples/logs.parquet")

    daily.ok("edit", "logs", "--set", "exclude=days/0.csv")
    daily.ok("nightly")
    assert daily.value(LABELS) == 60
    assert "held" not in statuses(daily)


@pytest.mark.parametrize(("ids", "columns"), [("global", []), ("per_file", []), ("global", ["id"])])
def test_a_log_that_is_zipped_counts_once(project, ids, columns):
    for day in (0, 1):
        write(f"days/{day}.csv", recorded(10, seed=day * (not columns)).drop(columns).write_csv())
    project.configure(datasets={"logs": {"path": "days/*", "ids": ids}})
    project.ok("run")
    write("days/1.csv.gz", gzip.compress(Path("days/1.csv").read_bytes()))
    Path("days/1.csv").unlink()
    project.ok("run")
    assert project.value(LABELS) == 20


def test_a_file_that_the_path_no_longer_names_is_left_out(daily):
    recorded(60, seed=1).write_csv("other.csv")
    daily.ok("add", "other.csv", "--name", "logs", "--replace")
    daily.ok("run")
    assert daily.value(LABELS) == 60


def test_a_challenger_that_has_lost_most_of_its_labels_is_held(daily):
    recorded().head(70).write_csv("days/0.csv")
    outcome = daily.alarms("nightly")
    assert (outcome.code, statuses(daily)) == (3, ["champion", "held"])
    assert "Version 2 is held: it has lost labels" in outcome.err
    assert "it has lost labels" in daily.ok("status")
    daily.ok("promote", "logs")
    assert statuses(daily) == ["retired", "champion"]


def test_a_folder_that_cannot_be_listed_is_not_deleted(project, monkeypatch):
    for day in (0, 1):
        write(f"days/{day}/log.csv", recorded(10, seed=day).drop("correct").write_csv())
    project.configure(datasets={"logs": {"path": "days/*/*.csv"}})
    project.ok("run")
    scan = os.scandir

    def failing(path):
        if str(path).endswith("days/1"):
            raise OSError(116, "Stale file handle")
        return scan(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", failing)
        assert "Stale file handle" in project.fails("run")
    assert project.value("SELECT count(*) FROM examples") == 20


@pytest.mark.parametrize("pattern", ["labels/1.csv", "labels/*.csv"])
def test_a_web_server_that_is_down_fails_the_run_and_a_missing_file_does_not(project, pattern):
    class Files(http.server.SimpleHTTPRequestHandler):
        status = None

        def send_head(self):
            return self.send_error(self.status) if self.status else super().send_head()

        def log_message(self, *_):
            pass

    rows = recorded(10)
    write("logs.csv", rows.drop("correct").write_csv())
    write("labels/1.csv", rows.select("id", "correct").write_csv())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        labels = f"http://127.0.0.1:{server.server_port}/{pattern}"
        project.configure(datasets={"logs": {"path": "logs.csv", "labels": labels}})
        try:
            project.ok("run")
            Files.status = 503
            assert "503" in project.fails("nightly")
            assert project.value(LABELS) == 10
            Files.status = 404
            project.ok("run")
            assert project.value(LABELS) == 0
        finally:
            server.shutdown()


def test_a_label_in_a_later_file_does_not_take_a_row_out_of_the_audit(project):
    write("logs.csv", recorded(10).with_columns(audited=True).write_csv())
    write("thumbs.csv", recorded(10).select("id", "correct", audited=pl.lit(False)).write_csv())
    project.configure(datasets={"logs": {"path": "logs.csv", "labels": "thumbs.csv"}})
    project.ok("run")
    assert project.value("SELECT bool_and(audited) FROM examples")
