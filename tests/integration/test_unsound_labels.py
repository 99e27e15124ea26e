"""Labels that are no random sample, or are the wrong way up, must not reach the probabilities that are served."""

import numpy as np
import polars as pl
import pytest

import calibrant
from support.data import flipped, recorded, write
from support.serving import serving

ROUTE = "/v1/experiments/logs"
TRAFFIC, LATER = recorded(600, seed=1), recorded(2000, seed=2)


def level(project):
    return calibrant.load(project.root, "logs").predict(LATER)["probability"].mean()


def statuses(project):
    return project.column("SELECT status FROM calibrators ORDER BY version")


def with_thumbs(up, down):
    """The rows that get feedback, if these shares of the right and the wrong answers do."""
    chance = np.where(TRAFFIC["correct"], up, down)
    return TRAFFIC.filter(np.random.default_rng(0).random(len(chance)) < chance).select("id", "correct")


@pytest.mark.parametrize(("up", "down"), [(1, 0), (0, 1), (0.9, 0.2)])
def test_feedback_does_not_move_the_level_or_the_figures(daily, up, down):
    daily.configure(datasets={"logs": {"path": "days/*.csv", "log_served": "served"}})
    before, figures = level(daily), "SELECT n, accuracy FROM headline WHERE method = 'calibrated' ORDER BY split"
    measured = daily.sql(figures)
    with serving(daily.root) as client:
        served = client.post(f"{ROUTE}/predict", json={"rows": TRAFFIC.drop("id", "correct").to_dicts()}).json()
        ids = dict(zip(TRAFFIC["id"], (row["id"] for row in served["rows"]), strict=True))
        labels = with_thumbs(up, down).with_columns(pl.col("id").replace(ids))
        client.post(f"{ROUTE}/feedback", json={"rows": labels.to_dicts()}).raise_for_status()
    assert f"{labels.height} labels are feedback" in daily.ok("nightly")
    assert level(daily) == pytest.approx(before, abs=0.025)
    assert daily.sql(figures) == measured
    assert daily.value("SELECT random_labels FROM accuracy WHERE slice IS NULL AND week IS NULL") == 300
    # Labels of both kinds may sharpen the ranking. Those of one kind cannot.
    assert len(statuses(daily)) == (2 if up and down else 1)
    assert daily.written_by("nightly") == set()


@pytest.mark.parametrize(
    ("up", "down", "cause"), [(1, 0, "are all alike"), (0, 1, "are all alike"), (0.9, 0.1, "biased")]
)
def test_thumbs_in_an_ordinary_file_are_held_until_they_are_marked(daily, up, down, cause):
    daily.configure(datasets={"logs": {"path": "days/*.csv", "labels": "thumbs.csv"}})
    before = level(daily)
    TRAFFIC.drop("correct").write_csv("days/1.csv")
    with_thumbs(up, down).write_csv("thumbs.csv")
    outcome = daily.alarms("nightly")
    assert (outcome.code, cause in outcome.err, statuses(daily)) == (3, True, ["champion", "held"])

    with_thumbs(up, down).with_columns(audited=False).write_csv("thumbs.csv")
    assert "is held" not in daily.ok("nightly")
    assert daily.value("SELECT count(held_since) FROM arrivals") == 0
    assert level(daily) == pytest.approx(before, abs=0.025)


def test_a_random_sample_of_a_worse_model_does_move_the_level(daily):
    before, random = level(daily), np.random.default_rng(0)
    worse = pl.col("correct") & pl.Series(random.random(600) < 0.6)
    TRAFFIC.with_columns(pl.when(pl.Series(random.random(600) < 0.6)).then(worse)).write_csv("days/1.csv")
    daily.alarms("nightly")
    assert statuses(daily) == ["retired", "champion"]
    assert level(daily) < before - 0.05


def test_rights_and_wrongs_in_files_of_their_own_are_not_held(daily):
    for name, rows in TRAFFIC.head(200).partition_by("correct", as_dict=True).items():
        rows.write_csv(f"days/{name[0]}.csv")
    daily.ok("nightly")
    assert daily.value("SELECT count(held_since) FROM arrivals") == 0


def test_a_few_inverted_labels_are_held_where_the_champion_is_sure(daily):
    rows = TRAFFIC.with_columns(calibrant.load(daily.root, "logs").predict(TRAFFIC)["probability"]).sort("probability")
    surest = pl.concat([rows.head(4).with_columns(correct=True), rows.tail(4).with_columns(correct=False)])
    surest.drop("probability").with_columns(split=pl.lit("train")).write_csv("days/1.csv")
    assert "8 training labels in days/1.csv look inverted" in daily.alarms("nightly").err


def test_inverted_labels_are_held_before_there_is_a_champion(project):
    write("logs.csv", flipped(recorded()).write_csv())
    with pytest.raises(calibrant.CalibrantError, match="look inverted"):
        calibrant.fit("logs.csv")
    project.ok("add", "logs.csv", "--name", "logs")
    outcome = project.alarms("nightly")
    assert (outcome.code, "look inverted" in outcome.err, statuses(project)) == (3, True, ["held"])
    assert project.written_by("nightly") == set()
    recorded().write_csv("logs.csv")
    project.ok("nightly")
    assert statuses(project) == ["rejected", "champion"]


def test_a_person_can_accept_a_first_version_that_is_held(project):
    write("logs.csv", flipped(recorded()).write_csv())
    project.ok("add", "logs.csv", "--name", "logs")
    project.ok("run")
    project.ok("promote", "logs")
    assert statuses(project) == ["champion"]
    assert project.value("SELECT count(held_since) FROM arrivals") == 0


def test_inverted_labels_that_come_with_a_new_model_are_held(project):
    write("days/0.csv", recorded().with_columns(model=pl.lit("old")).write_csv())
    project.ok("add", "days/*.csv", "--name", "logs", "--column", "system=model")
    project.ok("run")
    flipped(recorded(200, seed=1)).with_columns(model=pl.lit("new")).write_csv("days/1.csv")
    assert "look inverted" in project.alarms("nightly").err
    assert statuses(project) == ["champion", "held"]


def test_scores_that_are_nearly_all_above_four_nines_still_rank(project):
    def saturated(rows):
        odds = pl.col("score_stated").clip(0.01, 0.999) / (1 - pl.col("score_stated").clip(0.01, 0.999))
        return rows.with_columns(score_stated=1 - 1e-6 / odds**2, question=pl.col("id"))

    later = saturated(LATER)
    probabilities = calibrant.fit(saturated(recorded(150))).predict(later)["probability"]
    assert probabilities.n_unique() > 100
    ranks = later.select(pl.col("score_stated").rank(), probabilities.rank())
    assert ranks.select(pl.corr("score_stated", "probability")).item() > 0.95


def test_a_stale_champion_that_nothing_replaces_rings_once(project):
    rows = recorded().with_columns(
        answer=pl.lit("a b"), gold=pl.when("correct").then(pl.lit("a b")).otherwise(pl.lit("c"))
    )
    rows.drop("correct").write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv", "task": "short_answer"}})
    project.ok("nightly")
    # This judge can tell nothing of answers that are no numbers.
    project.configure(datasets={"logs": {"path": "logs.csv", "task": "short_answer", "judge": "number"}})
    assert "The champion is stale: the answers were judged again" in project.alarms("nightly").err
    project.ok("nightly")
