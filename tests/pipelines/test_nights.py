"""The night as the daemon drives it, one tick at a time. test_unattended runs the real daemon."""

import re
from datetime import UTC, datetime

import dagster as dg
import polars as pl
import pytest

from calibrant.pipelines import definitions_for
from support.data import flipped, recorded


class Daemon:
    def __init__(self, root, instance):
        self.definitions, self.instance = definitions_for(root), instance

    def tick(self):
        context = dg.build_schedule_context(
            self.instance, datetime.now(UTC), repository_def=self.definitions.get_repository_def()
        )
        return self.definitions.resolve_schedule_def("nightly_schedule").evaluate_tick(context)

    def run(self, job, request):
        return self.definitions.resolve_job_def(job).execute_in_process(
            instance=self.instance, partition_key=request.partition_key, tags=request.tags, raise_on_error=False
        )

    def sense(self, result):
        name = "night_run_succeeded" if result.success else "night_run_failed"
        event = result.get_run_success_event() if result.success else result.get_run_failure_event()
        context = dg.build_run_status_sensor_context(name, event, self.instance, result.dagster_run)
        return self.definitions.resolve_sensor_def(name)(context)

    def result_of(self, result):
        return self.instance.get_run_by_id(result.run_id).tags["calibrant/result"]


@pytest.fixture
def hooked(daily, server, monkeypatch):
    monkeypatch.setenv("HOOK", server.url + "/hook")
    datasets = {"logs": {"path": "days/*.csv"}}
    daily.configure(datasets=datasets, nightly={"webhook_env": "HOOK"})
    return daily


def test_a_night_with_nothing_stale_starts_no_run(hooked, instance):
    result = Daemon(hooked.root, instance).tick()
    assert (result.run_requests, "Every experiment is fresh" in result.skip_message) == ([], True)


def test_each_stale_experiment_gets_a_run_and_the_last_closes_the_night(hooked, instance, server, nightly_report):
    recorded(100, seed=1).with_columns(pl.col("score_stated") / 2).write_csv("days/1.csv")
    datasets = {"logs": {"path": "days/*.csv"}, "lost": {"path": "lost.csv"}}
    hooked.configure(datasets=datasets, nightly={"webhook_env": "HOOK"})
    daemon = Daemon(hooked.root, instance)
    requests = daemon.tick().run_requests
    assert [request.partition_key for request in requests] == ["lost", "logs"]
    assert len({request.tags["calibrant/night"] for request in requests}) == 1

    lost = daemon.run("calibrate", requests[0])
    logs = daemon.run("calibrate", requests[1])
    assert daemon.sense(lost) is None  # both have ended, but people have not heard of the second
    assert "No file matches lost.csv" in server.bodies[0]["failures"]["lost"]
    closing = daemon.run("night_report", daemon.sense(logs))
    assert "score_stated" in str(server.bodies[1]["alarms"]["logs"])
    assert len(server.bodies) == 2
    assert [daemon.result_of(run) for run in (lost, logs, closing)] == ["failed", "alarm", "failed"]

    shown = closing.get_step_failure_events()[0].step_failure_data.user_failure_data
    assert "score_stated" in shown.description
    assert "No file matches lost.csv" in shown.description
    assert {name: link.run_id for name, link in shown.metadata.items()} == {"lost": lost.run_id, "logs": logs.run_id}
    assert (hooked.root / "warehouse/report.html").exists()


def test_an_alarm_from_a_daytime_run_is_told_at_night(hooked, instance, server):
    recorded(100, seed=1).with_columns(pl.col("score_stated") / 2).write_csv("days/1.csv")
    hooked.ok("run")
    daemon = Daemon(hooked.root, instance)
    (request,) = daemon.tick().run_requests
    assert not daemon.run("night_report", daemon.sense(daemon.run("calibrate", request))).success
    assert [list(body["alarms"]) for body in server.bodies] == [["logs"]]
    assert not daemon.tick().run_requests


@pytest.mark.parametrize("job", ["nightly", "night_report"])
def test_the_nights_jobs_pickle_no_result(project, instance, job):
    project.configure()
    assert definitions_for(project.root).resolve_job_def(job).resource_defs["io_manager"] is dg.mem_io_manager


def test_the_job_nightly_runs_a_whole_night_and_links_to_its_runs(hooked, instance):
    recorded(100, seed=1).write_csv("days/1.csv")
    daemon = Daemon(hooked.root, instance)
    night = daemon.run("nightly", dg.RunRequest())
    assert (night.success, daemon.result_of(night)) == (True, "ok")
    assert len({run.tags["calibrant/night"] for run in instance.get_runs()}) == 1
    assert hooked.value("SELECT count(*) FROM confidences") == 400


def logged(instance, run):
    return "\n".join(entry.user_message for entry in instance.all_logs(run.run_id))


def test_the_night_says_what_became_of_each_challenger_and_what_is_unmended(hooked, instance):
    daemon = Daemon(hooked.root, instance)
    flipped(recorded(150, seed=1)).write_csv("days/1.csv")
    first = daemon.run("nightly", dg.RunRequest())
    assert not first.success
    assert re.search(r"logs: Version 2 is held: .*inverted.* Version 1 stays the champion", logged(instance, first))

    second = daemon.run("nightly", dg.RunRequest())
    assert (second.success, daemon.result_of(second)) == (True, "unmended")
    for text in (logged(instance, second), daemon.tick().skip_message):
        assert ("no alarm" in text, "still unmended:\nlogs: Held out of fits" in text) == (False, True)

    recorded(150, seed=1).write_csv("days/1.csv")
    third = daemon.run("nightly", dg.RunRequest())
    assert (daemon.result_of(third), "logs: Version 3 was promoted" in logged(instance, third)) == ("ok", True)
