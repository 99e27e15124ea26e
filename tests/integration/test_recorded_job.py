"""The main job on recorded answers, as a user runs it."""

import json
import shutil

import duckdb
import polars as pl
import pytest

from calibrant.steps.graph import steps_of
from support.data import CHECKOUT, recorded, shared

pytestmark = pytest.mark.usefixtures("through_dagster")

EVERY_TABLE = {step.name for step in steps_of("calibrate")}


def headline(project, split="test"):
    return {row["method"]: row for row in project.sql(f"FROM headline WHERE split = '{split}'")}


def test_real_answers_are_calibrated_and_predict_agrees(real_project):
    source = shared("recorded/nq__llama-3.1-70b.parquet")
    real_project.ok("add", source, "--name", "nq")
    real_project.ok("run")
    figures = headline(real_project)
    assert figures["stated"]["ece"] == pytest.approx(0.40, abs=0.01)
    assert figures["calibrated"]["ece"] <= 0.06
    assert figures["calibrated"]["auroc"] >= 0.75
    pl.read_parquet(source).filter(split="test").drop("correct").write_parquet("new.parquet")
    real_project.ok("predict", "nq", "new.parquet", "--output", "out.parquet")
    stored = {row["example_id"]: row["probability"] for row in real_project.sql("FROM confidences")}
    predicted = pl.read_parquet("out.parquet")
    assert predicted["probability"].to_list() == pytest.approx([stored[id] for id in predicted["id"]], abs=1e-9)


def test_calibration_mends_an_overconfident_score(fitted):
    figures = headline(fitted)
    assert figures["stated"]["ece"] > 0.3
    assert figures["calibrated"]["brier"] < figures["stated"]["brier"] - 0.1
    assert set(fitted.column("SELECT table_name FROM lineage")) == EVERY_TABLE


def test_only_what_is_stale_is_written(fitted):
    assert fitted.written_by("run") == set()
    assert "logs: fresh" in fitted.ok("status")
    fitted.configure(datasets={"logs": {"path": "logs.csv"}}, seed=1)
    assert "calibrators: seed changed" in fitted.ok("status")
    after_a_fit = {"calibrators", "trained_scores", "confidences", "thresholds", "ablations", "accuracy", "metrics"}
    assert fitted.written_by("run") == after_a_fit | {"claims", "cascade_versions", "cascades", "pairwise"}
    (fitted.root / "warehouse/tables/scores/logs.parquet").unlink()
    assert fitted.written_by("run") == {"scores"}
    recorded().reverse().write_csv("logs.csv")
    assert "examples: files changed" in fitted.ok("status")
    assert fitted.written_by("run") == {"examples", "late_labels", "rejected_rows"}


def test_new_rows_make_a_new_champion_and_keep_first_probabilities(fitted):
    before = fitted.sql("SELECT example_id, split, probability FROM confidences ORDER BY 1")
    pl.concat([recorded(), recorded(300, seed=1)]).write_csv("logs.csv")
    fitted.ok("run")
    assert fitted.column("SELECT status FROM calibrators ORDER BY version") == ["retired", "champion"]
    query = "SELECT example_id, split, first_probability AS probability FROM confidences ORDER BY 1 LIMIT 300"
    assert fitted.sql(query) == before


def test_test_labels_reach_no_fit(fitted):
    before = fitted.sql("FROM confidences")
    tested = fitted.column("SELECT example_id FROM examples WHERE split = 'test'")
    recorded().with_columns(pl.col("correct") ^ pl.col("id").is_in(tested)).write_csv("logs.csv")
    fitted.ok("run")
    assert fitted.sql("FROM confidences") == before
    assert headline(fitted)["calibrated"]["auroc"] < 0.4


def test_a_file_of_training_rows_is_all_fitted_on(project):
    recorded().with_columns(split=pl.lit("train")).write_ndjson("all.jsonl")
    project.ok("add", "all.jsonl", "--name", "all")
    assert "from training rows" in project.ok("run")
    assert project.value("SELECT labelled_rows FROM calibrators") == 300
    assert project.value("SELECT count(value) FROM metrics WHERE split = 'test'") == 0
    assert project.value("SELECT bool_and(reason IS NOT NULL) FROM metrics WHERE split = 'test'")


@pytest.mark.parametrize(
    ("rows", "remedy"),
    [(recorded(9), "it takes 10"), (recorded().with_columns(correct=True), "Add some wrong ones")],
)
def test_too_little_to_fit_on_keeps_the_champion(fitted, rows, remedy):
    rows.write_csv("logs.csv")
    said = fitted.ok("run")
    assert remedy in said
    assert "Version 1 stays the champion" in said
    assert fitted.value("SELECT count(probability) FROM confidences WHERE version = 1") == rows.height


def test_a_broken_file_loses_nothing_and_stops_no_other_dataset(fitted):
    recorded(60, seed=2).write_csv("other.csv")
    fitted.ok("add", "other.csv", "--name", "other")
    recorded().drop("question").write_csv("logs.csv")
    assert "logs.csv has no question column" in fitted.fails("run")
    assert fitted.column("SELECT count(*) FROM confidences GROUP BY experiment ORDER BY experiment") == [300, 60]


def test_a_plain_client_reads_the_catalog_and_blocks_no_run(fitted):
    fitted.ok("run")
    with duckdb.connect(fitted.root / "warehouse/calibrant.duckdb") as client:
        assert client.sql("SELECT count(*) FROM confidences").fetchall() == [(300,)]
        recorded(320).write_csv("logs.csv")
        fitted.ok("run")
        assert client.sql("SELECT count(*) FROM confidences").fetchall() == [(320,)]


def test_a_moved_project_stays_fresh(fitted, tmp_path_factory, monkeypatch):
    moved = tmp_path_factory.mktemp("moved") / "it's [here]"
    shutil.copytree(fitted.root, moved)
    shutil.rmtree(fitted.root / "warehouse")
    monkeypatch.setenv("CALIBRANT_PROJECT", str(moved))
    assert fitted.written_by("run") == set()
    with duckdb.connect(moved / "warehouse/calibrant.duckdb") as client:
        assert client.sql("SELECT count(*) FROM examples").fetchall() == [(300,)]


def test_example_queries_run(fitted):
    pl.concat([recorded(), recorded(10, seed=1)]).write_csv("logs.csv")
    fitted.ok("run")
    for path in (CHECKOUT / "sql/examples").glob("*.sql"):
        assert fitted.sql(path.read_text()), path


@pytest.mark.parametrize("name", ["format.json", "calibrators/logs/*/calibrator.json"])
def test_a_later_format_is_refused(fitted, name):
    (path,) = (fitted.root / "warehouse").glob(name)
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 99}))
    assert "Upgrade Calibrant" in fitted.fails("predict", "logs", "logs.csv", "--output", "out.csv")
