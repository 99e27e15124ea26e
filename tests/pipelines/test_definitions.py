"""The graph as Dagster's interface sees and launches it."""

import time
from pathlib import Path
from unittest.mock import Mock

import dagster as dg
import pytest

from calibrant import CalibrantError
from calibrant.pipelines import definitions_for
from calibrant.pipelines.definitions import defs
from support.data import CHECKOUT, recorded

pytestmark = pytest.mark.usefixtures("through_dagster")


def tick(definitions, instance, cursor=None):
    sensor = definitions.resolve_sensor_def("register_experiments")
    return sensor.evaluate_tick(dg.build_sensor_context(instance=instance, cursor=cursor))


def listing(definitions):
    """The graph in words: each asset with its inputs, jobs and checks, and then the automation."""
    jobs = {job.name: job.asset_layer.executable_asset_keys for job in definitions.resolve_all_job_defs()}
    lines = []
    for asset in sorted(definitions.assets, key=lambda asset: asset.key):
        lines += [
            asset.key.to_user_string(),
            "  reads:  " + " ".join(sorted(key.to_user_string() for key in asset.dependency_keys)),
            "  jobs:   " + " ".join(sorted(name for name in jobs if asset.key in jobs[name] and name[0] != "_")),
            "  checks: " + " ".join(sorted(key.name for key in asset.check_keys)),
        ]
    lines.append("schedules: " + " ".join(sorted(schedule.name for schedule in definitions.schedules)))
    lines.append("sensors: " + " ".join(sorted(sensor.name for sensor in definitions.sensors)))
    return "".join(line.rstrip() + "\n" for line in lines)


def test_the_graph_is_the_one_in_the_listing(project, instance):
    """If you changed the graph on purpose, edit graph.txt, so that the change shows in review."""
    project.configure()
    assert listing(definitions_for(project.root)) == Path(__file__).with_name("graph.txt").read_text()


def test_loading_from_the_wrong_folder_says_so_and_writes_nothing(project, instance):
    with pytest.raises(CalibrantError, match="There is no calibrant"):
        defs()
    assert not list(project.root.iterdir())


def test_the_checkout_shows_the_graph_with_nothing_scheduled(project, instance, monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    definitions = defs()
    dg.Definitions.validate_loadable(definitions)
    assert definitions.assets
    assert not definitions.schedules


def test_the_sensor_deletes_only_partitions_of_its_own(project, instance):
    recorded(5).write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv"}, "old": {"path": "logs.csv"}})
    instance.add_dynamic_partitions("experiments", ["logs", "old", "someone_elses"])
    first = tick(definitions_for(project.root), instance)
    assert not first.dynamic_partitions_requests
    project.configure(datasets={"logs": {"path": "logs.csv"}})
    (request,) = tick(definitions_for(project.root), instance, first.cursor).dynamic_partitions_requests
    assert (type(request), request.partition_keys) == (dg.DeleteDynamicPartitionsRequest, ["old"])


def test_the_sensor_reports_a_broken_dataset_and_registers_the_rest(project, instance):
    recorded(5).write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv"}, "lost": {"path": "lost.csv"}})
    result = tick(definitions_for(project.root), instance)
    assert result.dynamic_partitions_requests[0].partition_keys == ["logs"]
    assert "No file matches lost.csv" in result.skip_message


def test_the_sensor_lists_a_url_only_hourly_or_when_the_settings_change(project, instance, monkeypatch):
    listings, now = [], time.time()
    monkeypatch.setattr("calibrant.datasets.sources._find_remote", lambda url, _: listings.append(url) or [])
    cursor = '["from_an_earlier_release"]'
    for seconds, path, count in ((0, "a", 1), (0, "a", 1), (0, "b", 2), (3600, "b", 3)):
        monkeypatch.setattr("calibrant.pipelines.automation.time", Mock(time=Mock(return_value=now + seconds)))
        project.configure(datasets={"logs": {"path": f"memory://{path}/*.csv"}})
        cursor = tick(definitions_for(project.root), instance, cursor).cursor
        assert len(listings) == count


def test_one_asset_at_a_time_with_checks(project, instance):
    recorded(8).write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv"}})
    instance.add_dynamic_partitions("experiments", ["logs"])
    job = definitions_for(project.root).resolve_job_def("calibrate")

    def launch(*names):
        selection = [dg.AssetKey(name) for name in names] or None
        return job.execute_in_process(instance=instance, partition_key="logs", asset_selection=selection)

    with pytest.raises(dg.Failure, match="embeddings needs examples"):
        launch("embeddings")
    launch("examples")
    launch("embeddings")
    result = launch()
    rebuilt = {
        name: result.asset_materializations_for_node(name)[0].metadata["rebuilt"].value
        for name in ("embeddings", "scores")
    }
    assert rebuilt == {"embeddings": False, "scores": True}
    assert [check.check_name for check in result.get_asset_check_evaluations() if not check.passed] == ["has_champion"]


def test_training_has_a_schedule_of_its_own(project, instance):
    project.configure(nightly={"timezone": "Asia/Tokyo"}, doubt={"cron": "0 4 * * 0", "scheduled": ["d__m"]})
    instance.add_dynamic_partitions("experiments", ["d__m"])
    definitions = definitions_for(project.root)
    schedule = definitions.resolve_schedule_def("train_schedule")
    context = dg.build_schedule_context(instance, repository_def=definitions.get_repository_def())
    assert [request.partition_key for request in schedule.evaluate_tick(context).run_requests] == ["d__m"]
    assert (schedule.job_name, schedule.execution_timezone) == ("train", "Asia/Tokyo")
    assert dg.AssetKey("ppo_runs") not in definitions.resolve_job_def("calibrate").asset_layer.executable_asset_keys


def test_the_lexicon_belongs_to_no_experiment(project, instance):
    project.configure()
    job = definitions_for(project.root).resolve_job_def("hedge")
    job.execute_in_process(
        instance=instance, asset_selection=[dg.AssetKey("hedge_ratings"), dg.AssetKey("hedge_lexicon")]
    )
    assert "experiment" not in project.sql("FROM hedge_lexicon")[0]
