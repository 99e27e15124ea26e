"""Each view against the same figure worked out another way."""

import duckdb
import polars as pl
import pytest

from calibrant.sql import views
from calibrant.tables.listing import TABLES
from support.data import recorded

TESTED = "method = 'calibrated' AND split = 'test'"


def metric(project, name):
    return project.value(f"SELECT value FROM metrics WHERE {TESTED} AND slice IS NULL AND metric = '{name}'")


def test_everything_is_listed_and_explained(fitted):
    listed = {row["name"]: row["description"] for row in fitted.sql("")}
    assert set(listed) == {*TABLES, *(view.name for view in views())}
    assert all(description.startswith("One row per") for description in listed.values())
    with duckdb.connect(fitted.root / "warehouse/calibrant.duckdb") as client:
        assert not client.sql("FROM duckdb_columns WHERE NOT internal AND comment IS NULL").fetchall()
        for view in views():
            assert set(view.columns) <= set(client.table(view.name).columns), view.name


def test_the_curves_add_up_to_the_metrics(fitted):
    assert fitted.value(
        f"SELECT sum(n * abs(accuracy - confidence)) / sum(n) FROM reliability WHERE {TESTED}"
    ) == pytest.approx(metric(fitted, "ece"))
    assert fitted.value(
        "SELECT bool_and(accuracy BETWEEN accuracy_low - 1e-9 AND accuracy_high + 1e-9) FROM reliability"
    )
    curve = pl.DataFrame(fitted.sql(f"FROM risk_coverage WHERE {TESTED}"))
    widths = curve["coverage"].diff().fill_null(curve["coverage"][0])
    assert (widths * curve["risk"]).sum() == pytest.approx(metric(fitted, "aurc"))
    assert fitted.value(f"SELECT auroc FROM leaderboard WHERE {TESTED} AND auroc_low < auroc") == metric(
        fitted, "auroc"
    )
    errors = fitted.column("SELECT probability FROM confident_errors")
    assert (len(errors), errors) == ((~recorded()["correct"]).sum(), sorted(errors, reverse=True))


def test_lineage_runs_both_ways(fitted):
    upstream = fitted.sql("SELECT upstream, distance FROM lineage_upstream WHERE table_name = 'answers'")
    assert upstream == [{"upstream": "examples", "distance": 1}, {"upstream": "generations", "distance": 1}]
    assert (
        fitted.value(
            "SELECT distance FROM lineage_downstream WHERE table_name = 'label_scores' AND downstream = 'metrics'"
        )
        == 2
    )


def test_the_review_queue_comes_back_as_labels(project):
    unlabelled = recorded(400, seed=1).with_columns(
        correct=None, score_stated=pl.when(pl.col("id") != "10003").then("score_stated")
    )
    pl.concat([recorded(100), unlabelled]).write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv", "labels": "reviews*.csv"}})
    project.ok("run")
    assert project.sql("SELECT example_id, stage, subject FROM failures") == [
        {"example_id": "10003", "stage": "score", "subject": "stated"}
    ]
    queue = pl.read_csv(project.ok("sql", "FROM review_queue LIMIT 50", "--format", "csv").encode())
    assert 23 <= queue["audited"].sum() <= 28
    assert queue["example_id"].is_unique().all()
    doubt = queue.group_by("audited").agg((pl.col("probability") - 0.5).abs().mean()).sort("audited")["probability"]
    assert doubt[0] < doubt[1]
    queue.with_columns(correct=pl.col("position") % 2 == 0).write_csv("reviews.csv")
    project.ok("run")
    assert project.value("SELECT count(*) FROM examples WHERE label_file = 'reviews.csv'") == 50
    assert project.value("SELECT count(*) FROM examples WHERE audited") == queue["audited"].sum()
    assert not set(project.column("SELECT example_id FROM review_queue")) & set(queue["example_id"].cast(str))


def test_the_queue_mends_labels_that_were_only_on_escalated_rows(project):
    rows = recorded(1500)
    rows.with_columns(correct=pl.when(pl.col("score_stated") < 0.9).then("correct")).write_csv("logs.csv")
    project.configure(
        datasets={"logs": {"path": "logs.csv", "labels": "reviews*.csv"}}, decisions={"target_error": 0.4}
    )
    assert "no random sample" in project.ok("run")
    queue = pl.DataFrame(project.sql("SELECT example_id AS id, audited FROM review_queue LIMIT 400"))
    queue.join(rows.select("id", "correct"), on="id").write_csv("reviews.csv")
    assert "Answering from" in project.ok("run")
    (accuracy,) = project.sql("FROM accuracy WHERE slice IS NULL AND week IS NULL")
    assert accuracy["low"] < rows["correct"].mean() < accuracy["high"]
    assert accuracy["random_labels"] > 1.3 * queue["audited"].sum()


def test_sums_are_numbers_in_json_and_a_comment_may_end_a_query(project):
    project.configure()
    assert project.sql("SELECT 'é;' AS t, sum(2) AS n, 1.5 AS x; -- why") == [{"t": "é;", "n": 2, "x": 1.5}]
