"""A target error within each slice, and among the answers that were really served."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import calibrant
from support.data import write

DECISIONS = {"target_error": 0.1, "holdout_share": 0.01}


def traffic(rows, seed, rare_share=0.06, shift=0.0):
    """The rare category is a coin's toss, whatever its score."""
    random = np.random.default_rng(seed)
    is_rare, skill = random.random(rows) < rare_share, random.normal(size=rows)
    chance = np.where(is_rare, 0.6, expit(3 + 1.5 * skill + shift))
    return pl.DataFrame(
        {
            "id": [f"{seed}-{n}" for n in range(rows)],
            "question": [f"Question {seed}x{n}" for n in range(rows)],
            "answer": "something",
            "team": np.where(is_rare, "law", "sums"),
            "correct": random.random(rows) < chance,
            "score_stated": expit(skill).round(3),
        }
    )


def configure(project, **decisions):
    datasets = {"logs": {"path": "logs/*.csv", "keep": ["team"], "labels": "labels/*.csv"}}
    project.configure(datasets=datasets, decisions=DECISIONS | decisions, test_share=0, nightly={"false_alarm_rate": 0})


def decisions_by_team(project):
    rows = traffic(300, 9).drop("correct")
    results = rows.hstack(calibrant.load(project.root, "logs").predict(rows))
    return dict(results.group_by("team").agg((pl.col("decision") == "answer").mean()).rows())


def test_a_slice_that_breaks_the_target_rings_and_is_escalated(project):
    write("logs/0.csv", traffic(390, 0).write_csv())
    configure(project)
    assert "team=law breaks the target" in "".join(project.alarms("nightly")[1:])
    assert "as a whole" in project.ok("status")
    shares = decisions_by_team(project)
    assert shares["law"] == 0 < 0.5 < shares["sums"]
    project.ok("nightly")


def test_each_slice_has_its_own_threshold_and_the_queue_asks_for_the_labels_that_free_one(project):
    known = traffic(300, 0, rare_share=0).with_columns(audited=True)
    fresh = traffic(200, 1, rare_share=0, shift=3).with_columns(team=pl.lit("new"))
    write(
        "logs/0.csv",
        pl.concat([known, fresh.drop("correct"), traffic(300, 2, 0).drop("correct")], how="diagonal").write_csv(),
    )
    configure(project, target_by="Team")
    assert "Every answer with team=new is escalated" in project.ok("run")
    reasons = project.column("SELECT DISTINCT decision_reason FROM confidences WHERE target_slice = 'team=new'")
    assert reasons == ["no threshold is certified for team=new"]
    queue = pl.DataFrame(project.sql("SELECT example_id AS id, audited FROM review_queue LIMIT 100"))
    assert queue.filter(~pl.col("audited"))["id"].str.starts_with("1-").all()
    write(
        "labels/0.csv",
        queue.join(pl.concat([fresh, traffic(300, 2, 0)]), on="id").select("id", "audited", "correct").write_csv(),
    )
    project.ok("run")
    certified = project.sql(
        "SELECT slice, n FROM thresholds WHERE version = 2 AND in_use AND threshold > 0 ORDER BY slice"
    )
    assert [row["slice"] for row in certified] == ["team=new", "team=sums", None]
    assert certified[0]["n"] == queue["id"].str.starts_with("1-").sum()
    assert decisions_by_team(project)["law"] == 0
    configure(project, target_by="region")
    assert "keeps no column 'region'" in project.fails("run")


def test_served_answers_that_break_the_promise_ring_and_tighten_the_threshold(project):
    write("logs/0.csv", traffic(350, 0, 0).write_csv())
    configure(project)
    project.ok("run")
    before = decisions_by_team(project)["sums"]
    for night in (1, 2, 3):
        write(f"logs/{night}.csv", traffic(60, night, 0).drop("correct").write_csv())
        said = project.ok("run")
    assert "too few to notice a broken promise" in said
    asked = project.column("SELECT example_id FROM review_queue WHERE NOT audited LIMIT 10")
    assert project.value(f"SELECT bool_and(first_decision = 'answer') FROM arrivals WHERE example_id IN {tuple(asked)}")

    worse = traffic(150, 4, 0, shift=-2.5)
    write("logs/4.csv", worse.write_csv())
    assert "wrong more often than the target" in "".join(project.alarms("nightly")[1:])
    served = project.sql("FROM served_error WHERE slice IS NULL ORDER BY night")[-1]
    let_through = worse.filter(
        pl.col("id").is_in(project.column("SELECT example_id FROM arrivals WHERE first_decision = 'answer'"))
    )
    assert (served["n"], served["estimate"]) == (let_through.height, pytest.approx(1 - let_through["correct"].mean()))
    assert 0.1 < served["low"] < served["estimate"] < served["high"]
    assert decisions_by_team(project)["sums"] < before / 2
    project.ok("report")
    assert "How often were the served answers wrong?" in (project.root / "warehouse/report.html").read_text()


def test_with_no_target_the_run_says_what_each_would_let_through(project):
    write("logs.csv", traffic(200, 0, 0).write_csv())
    project.ok("add", "logs.csv", "--name", "logs")
    said = project.ok("run")
    assert "100% at 20%" in said
    assert "set decisions.review_share" in said


def test_a_systems_accuracy_outlasts_a_change_of_model_and_its_rows(project):
    old = traffic(100, 0).with_columns(system=pl.lit("old"), timestamp=pl.lit("2026-03-03"))
    new = traffic(200, 1).with_columns(pl.col("score_stated") / 3, system=pl.lit("new"), timestamp=pl.lit("2026-03-12"))
    write("logs/0.csv", old.write_csv())
    write("logs/1.csv", new.drop("correct").write_csv())
    assert "--column system=system" in project.ok("add", "logs/*.csv", "--name", "logs")
    project.ok("edit", "logs", "--column", "system=system")
    assert "system=new has too few random labels" in project.ok("run")
    query = "SELECT estimate FROM accuracy WHERE slice = 'system=old' OR week = '2026-03-02'"
    assert project.column(query) == [pytest.approx(old["correct"].mean())] * 2
    project.ok("edit", "logs", "--set", "exclude=logs/0.csv")
    project.ok("run")
    assert project.column(query) == [pytest.approx(old["correct"].mean())]
