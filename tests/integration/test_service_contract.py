"""What a service can rely on while the logs change: the inputs that it sends, and the system that it runs."""

import numpy as np
import polars as pl
import pytest

import calibrant
from support.data import recorded, write

ROW = {"question": "law courts", "answer": "something", "score_stated": 0.9}
DAYS = {"path": "days/*.csv"}


def served(project, **row):
    return calibrant.load(project.root, "logs").predict([ROW | row]).row(0, named=True)


def test_a_new_column_is_optional_for_the_service(daily):
    noise = np.random.default_rng(0).random((2, 200))
    new = recorded(200, seed=1).with_columns(feature_noise=noise[0], score_other=noise[1], context=pl.lit("A page."))
    new.write_csv("days/1.csv")
    daily.configure(datasets={"logs": DAYS}, nightly={"tolerance": 1})
    daily.alarms("nightly")
    calibrator = calibrant.load(daily.root, "logs")
    assert (calibrator.version, calibrator.required_inputs) == (2, ["question", "answer", "score_stated"])
    assert calibrator.optional_inputs == ["context", "feature_noise", "score_other"]
    assert served(daily)["missing_scores"] == "grounding, other"


def test_a_challenger_that_cannot_do_without_a_new_input_is_held(daily):
    rows = recorded()
    rows.with_columns(feature_hint=pl.col("correct").cast(pl.Int8)).write_csv("days/0.csv")
    outcome = daily.alarms("nightly")
    assert (outcome.code, "Version 2 is held: it needs new inputs: feature_hint" in outcome.err) == (3, True)
    assert served(daily)["probability"]
    daily.ok("promote", "logs")
    with pytest.raises(calibrant.CalibrantError, match="lacks feature_hint"):
        served(daily)


def test_a_score_that_vanishes_rings_the_alarm_and_escalates_its_rows(daily):
    recorded(100, seed=1).drop("score_stated", "correct").write_csv("days/1.csv")
    outcome = daily.alarms("nightly")
    assert (outcome.code, "missing_score_stated: 100% of the new rows lack it" in outcome.err) == (3, True)
    columns = "probability, first_probability, decision, decision_reason"
    (row,) = daily.sql(f"SELECT DISTINCT {columns} FROM confidences WHERE missing_scores = 'stated'")
    assert row.pop("decision_reason").startswith("it lacks score_stated")
    assert row == {"probability": None, "first_probability": None, "decision": "escalate"}


def test_a_missing_score_that_was_learnt_is_scored_unless_the_user_insists_on_it(daily):
    recorded(100, seed=1).with_columns(score_stated=None).write_csv("days/1.csv")
    daily.configure(datasets={"logs": DAYS}, nightly={"tolerance": 1})
    daily.alarms("nightly")
    answered = "SELECT count(*) FROM confidences WHERE missing_scores = 'stated' AND decision = 'answer'"
    assert daily.value(answered) > 0
    daily.ok("edit", "logs", "--set", "decisions.escalate_if_missing=[stated]")
    daily.ok("nightly")
    assert (daily.value(answered), daily.value("SELECT count(*) FROM calibrators")) == (0, 2)
    easy = {"question": "geography rivers maps", "answer": "something"}
    assert served(daily, **easy, score_stated=0.99)["decision"] == "answer"
    result = calibrant.load(daily.root, "logs").predict([easy]).row(0, named=True)
    assert (result["decision"], "escalate_if_missing" in result["decision_reason"]) == ("escalate", True)


def test_a_new_system_is_noticed_counted_and_calibrated_on_its_own_labels(project):
    def weaker(rows, seed):
        """The new model states the same confidences, and is right half as often."""
        frame = recorded(rows, seed)
        kept = np.random.default_rng(seed).random(rows) < 0.5
        return frame.with_columns(pl.col("correct") & kept, model=pl.lit("new"))

    write("days/0.csv", recorded(400).with_columns(model=pl.lit("old")).write_csv())
    project.ok("add", "days/*.csv", "--name", "logs", "--column", "system=model")
    project.ok("nightly")
    weaker(50, 1).drop("correct").write_csv("days/1.csv")
    outcome = project.alarms("nightly")
    assert (outcome.code, "50 answers are from the new system new" in outcome.err) == (3, True)
    assert "The current system new has 0 training labels" in outcome.out
    assert project.column("SELECT version FROM calibrators") == [1]
    assert project.value("SELECT bool_and(unfamiliar) FROM confidences WHERE example_id LIKE '1%'")

    weaker(200, 2).write_csv("days/2.csv")
    project.alarms("nightly")
    assert project.value("SELECT count(held_since) FROM arrivals") == 0
    calibrator, later = calibrant.load(project.root, "logs"), weaker(2000, 3)
    assert calibrator.version == 2
    probabilities = calibrator.predict(later)["probability"]
    assert probabilities.mean() == pytest.approx(later["correct"].mean(), abs=0.06)
    assert calibrator.predict(later.drop("model"))["probability"].equals(probabilities)
    assert calibrator.predict(later.with_columns(model=pl.lit("old")))["probability"].mean() > 0.42
