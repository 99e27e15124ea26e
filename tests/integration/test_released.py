"""Projects that released versions stored must open whole. See tests/released/README.md."""

import importlib
import json
import shutil
from pathlib import Path

import dagster as dg
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import calibrant
from calibrant.config.project import parse_yaml
from support.data import CHECKOUT

pytestmark = pytest.mark.usefixtures("through_dagster")


def statuses(project):
    return project.column("SELECT status FROM calibrators ORDER BY version")


def test_what_the_first_release_stored_opens_whole(project):
    shutil.copytree(CHECKOUT / "tests/released/format_1", project.root, dirs_exist_ok=True)
    then = pl.read_csv("predicted.csv")["probability"].to_list()
    assert project.sql("SELECT status, night FROM calibrator_history") == [{"status": "champion", "night": None}]
    project.ok("predict", "logs", "logs.csv", "--output", "now.csv")
    assert pl.read_csv("now.csv")["probability"].to_list() == pytest.approx(then)  # processors differ in the last bit
    project.ok("nightly")
    assert statuses(project) == ["retired", "champion"]
    assert project.written_by("nightly") == set()


def test_a_warehouse_in_parts_opens_whole(project):
    shutil.copytree(CHECKOUT / "tests/released/format_2", project.root, dirs_exist_ok=True)
    query = "SELECT * EXCLUDE (percentile) FROM confidences ORDER BY example_id"
    confidences = project.sql(query)
    assert len(confidences) == 120
    project.ok("nightly")
    assert statuses(project) == ["champion"]
    assert project.sql(query) == [*map(pytest.approx, confidences)]
    assert project.value("SELECT count(percentile) FROM confidences") == 120
    project.ok("predict", "logs", "logs.csv", "--output", "now.csv")
    then, now = (pl.read_csv(file)["probability"].to_list() for file in ("predicted.csv", "now.csv"))
    assert now == pytest.approx(then)


def open_and_predict(project, folder):
    shutil.copytree(CHECKOUT / "tests/released" / folder, project.root, dirs_exist_ok=True)
    for name, then in json.loads(Path("predicted.json").read_text()).items():
        now = calibrant.load(project.root, name).predict(then["rows"])
        assert_frame_equal(now, pl.DataFrame(then["results"], now.schema))


def test_calibrators_with_stages_open_whole(project):
    open_and_predict(project, "format_3")
    assert project.value("SELECT count(*) FROM calibrators WHERE status = 'champion'") == 4


def test_claims_opinions_and_cascades_open_whole(project):
    open_and_predict(project, "claims_and_cascades")
    claims_query = "SELECT experiment, example_id, text, correct FROM claims ORDER BY ALL"
    claims = project.sql(claims_query)
    project.ok("nightly")
    # Claims have new signals, so their champions give way.
    retired = "SELECT experiment FROM calibrators WHERE status != 'champion' AND version = 1 ORDER BY 1"
    assert project.column(retired) == ["invoices", "rag"]
    assert project.value("SELECT count(*) FROM calibrators") == 6
    assert project.sql(claims_query) == claims


def test_an_upgrade_says_how_many_labels_changed_and_holds_none(project):
    """The first release judged these by word overlap, and found 52 right answers wrong for coming in a sentence."""
    shutil.copytree(CHECKOUT / "tests/released/judged_by_f1", project.root, dirs_exist_ok=True)
    assert "52 of 150 labels changed: 52 are now right" in project.ok("nightly")
    assert statuses(project) == ["retired", "champion"]
    assert project.value("SELECT count(held_since) FROM arrivals") == 0
    assert project.value("SELECT count(*) FROM drift WHERE alarm") == 0
    assert project.written_by("nightly") == set()


def test_an_upgrade_refits_once_calls_no_model_and_predicts_the_same(trained_and_hedged):
    project = trained_and_hedged
    project.ok("predict", "symbols__smol", "days/2.csv", "--output", "now.csv")
    then, now = pl.read_csv("predicted.csv"), pl.read_csv("now.csv")
    assert now["probability"].to_list() == pytest.approx(then["probability"].to_list())
    assert now["decision"].equals(then["decision"])

    queries = [
        "SELECT example_id, method, score FROM doubt_scores",
        "SELECT run, in_use, adapter_path FROM ppo_runs",
        "SELECT example_id, probability, decision FROM confidences",
        "SELECT example_id, rewritten, path FROM rewrites",
    ]
    before = [project.sql(query) for query in queries]
    assert [len(rows) for rows in before] == [180, 1, 90, 90]
    assert project.ok("run", "--dry-run").split()[-3:] == ["0", "0", "0"]
    project.ok("nightly")
    assert project.written_by("nightly") == set()
    project.ok("prune")
    project.ok("run", "--retry-failed")  # which rebuilds every paid table from the cache
    assert statuses(project) == ["retired", "retired", "champion"]

    project.ok("rollback", "symbols__smol")
    project.ok("hedge", "symbols__smol")
    assert [project.sql(query) for query in queries] == [[*map(pytest.approx, rows)] for rows in before]


def test_a_released_workspace_file_still_loads(trained_and_hedged, instance):
    (location,) = parse_yaml(Path("workspace.yaml").read_text())["load_from"]
    definitions = importlib.import_module(location["python_module"]["module_name"]).defs()
    dg.Definitions.validate_loadable(definitions)
    assert definitions.resolve_job_def("calibrate")


def test_an_earlier_calibrator_knows_what_it_needs_and_is_saved_without_its_text(project):
    shutil.copytree(CHECKOUT / "tests/released/format_2", project.root, dirs_exist_ok=True)
    calibrator, rows = calibrant.load(project.root, "logs"), pl.read_csv("logs.csv").head(2)
    assert calibrator.predict(rows.with_columns(score_stated=pl.Series([0.9, None])))["probability"].count() == 1
    calibrator.save("saved")
    assert "question 0x" not in Path("saved/calibrator.json").read_text()
    assert calibrant.load("saved").predict(rows).equals(calibrator.predict(rows))
