"""Costs, certified thresholds, grades and the user's own features."""

import numpy as np
import polars as pl
import pytest

import calibrant
from calibrant.calibration.thresholds import independent_rows
from support.certifying import CHANCES_OF_ERROR, FITS, broken_promises, share_of_best_coverage, simulate
from support.data import recorded, write
from support.rows import make_rows


@pytest.mark.parametrize("case", CHANCES_OF_ERROR)
def test_thresholds_break_their_promise_no_more_often_than_they_may(case):
    assert broken_promises(CHANCES_OF_ERROR[case]) <= 0.05 * FITS


def test_an_easy_case_reaches_most_of_the_best_coverage():
    assert share_of_best_coverage() > 0.8


def test_without_a_threshold_the_missing_labels_are_about_right():
    few = simulate(0, 40, lambda s: 1 - s, training=4000)
    assert (few.threshold, few.coverage) == (None, 0)
    size = 40 + few.labels_missing // 3
    passes = [simulate(seed, size, lambda s: 1 - s, training=4000).threshold is not None for seed in range(100)]
    assert 0.5 < np.mean(passes) < 0.97
    assert simulate(0, 1000, lambda s: 0.9 + 0 * s).labels_missing is None


def test_a_certificate_counts_each_group_once_and_thins_by_weight():
    count, groups = 3000, np.arange(3000) // 3
    rows = make_rows(np.ones(count, bool), np.ones(count), groups=groups)
    assert np.bincount(groups[independent_rows(rows, False)]).tolist() == [1] * 1000
    rows = make_rows(np.ones(count, bool), np.ones(count), groups=groups, audited=groups < 10)
    assert groups[independent_rows(rows, True)].tolist() == list(range(10))
    weighted = make_rows(np.ones(count, bool), np.ones(count), weight=np.where(groups < 500, 4.0, 1.0))
    assert independent_rows(weighted, False).reshape(2, -1).mean(1) == pytest.approx([1, 0.25], abs=0.04)


def run(project, rows, **settings):
    rows.write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv", **settings}})
    return project.ok("run")


def test_a_target_can_be_certified_on_only_the_rows_that_no_fit_has_seen(project):
    rows, decisions = recorded(780), {"target_error": 0.3, "certify_on": "holdout"}
    assert "at most 30% wrong with 95% confidence" in run(project, rows, decisions=decisions)
    (used,) = project.sql("FROM thresholds WHERE in_use")
    assert used["n"] == project.value("SELECT count(*) FROM examples WHERE split = 'holdout'")
    assert used["coverage"] > 0.2
    assert project.value(
        f"SELECT bool_and((decision = 'answer') = (probability >= {used['threshold']}::DOUBLE)) FROM confidences"
    )
    before, held = (
        project.column("SELECT probability FROM confidences"),
        project.column("SELECT example_id FROM examples WHERE split = 'holdout'"),
    )
    said = run(project, rows.with_columns(pl.col("correct") & ~pl.col("id").is_in(held)), decisions=decisions)
    assert "No threshold can be certified" in said
    assert project.column("SELECT probability FROM confidences") == before
    assert project.column("SELECT DISTINCT decision FROM confidences") == ["escalate"]


def test_by_default_training_rows_certify_too_unless_the_file_chose_its_holdout(project):
    rows = recorded(400)
    run(project, rows, decisions={"target_error": 0.3})
    certifying = "SELECT n FROM thresholds WHERE in_use ORDER BY version DESC LIMIT 1"
    assert project.value(certifying) == project.value("SELECT count(*) FROM examples WHERE split != 'test'")
    own = pl.when(pl.int_range(400) < 90).then(pl.lit("holdout")).otherwise(pl.lit("train"))
    run(project, rows.with_columns(split=own), decisions={"target_error": 0.3})
    assert project.value(certifying) == 90


def test_a_certificate_is_void_while_the_labels_are_unlike_the_traffic(project):
    rows = recorded(1500)
    escalated = pl.col("score_stated") < 0.93
    assert "Answering from" in run(project, rows.filter(escalated), decisions={"target_error": 0.6})
    rows.with_columns(correct=pl.when(escalated).then("correct")).write_csv("logs.csv")
    outcome = project.alarms("nightly")
    assert "no longer certified, so every answer is escalated: the labelled rows are unlike" in outcome.err
    assert project.sql("SELECT DISTINCT version, decision FROM confidences") == [{"version": 1, "decision": "escalate"}]
    assert set(calibrant.load(project.root, "logs").predict(rows.head(50))["decision"]) == {"escalate"}
    assert "no random sample" in project.value("SELECT reason FROM accuracy WHERE estimate IS NULL")
    project.ok("nightly")


def test_only_audited_rows_are_held_out_and_none_is_no_crash(project):
    said = run(
        project,
        recorded(100).with_columns(audited=pl.int_range(100) < 1),
        decisions={"target_error": 0.4, "holdout_share": 0.01},
    )
    assert "labels count as drawn at random" in said
    assert project.value("SELECT n FROM thresholds WHERE in_use") <= 1


def test_costs_move_the_line(project):
    run(project, recorded(), decisions={"wrong_cost": 10, "escalation_cost": 2})
    assert project.value("SELECT bool_and((decision = 'answer') = (probability >= 0.8)) FROM confidences")
    assert project.value("SELECT count(DISTINCT decision) FROM confidences") == 2


def test_grades_get_three_probabilities(project):
    is_law = pl.col("question").str.starts_with("law")
    grade = pl.when("correct").then(pl.lit("Right")).when(is_law).then(pl.lit("partly")).otherwise(pl.lit("wrong"))
    rows = recorded().with_columns(grade=grade).drop("correct")
    run(project, rows, decisions={"partly_right_cost": 0})
    new = [
        {"question": text, "answer": "something", "score_stated": 0.6}
        for text in ("law courts statutes question", "geography rivers maps question")
    ]
    law, geography = calibrant.load(project.root, "logs").predict(new).to_dicts()
    assert law["probability"] + law["probability_partly_right"] + law["probability_wrong"] == pytest.approx(1)
    assert law["probability_partly_right"] > 0.5 < geography["probability_wrong"]
    assert (law["decision"], geography["decision"]) == ("answer", "escalate")


def test_own_features_and_categories_are_read_and_required(project):
    random = np.random.default_rng(0)
    hits, plan = random.integers(10, size=390), random.choice(["free", "paid"], 390)
    rows = recorded(390).with_columns(feature_hits=hits, feature_plan=plan, correct=hits + 5 * (plan == "paid") > 7)
    run(project, rows)
    assert project.value("SELECT auroc FROM headline WHERE method = 'calibrated' AND split = 'test'") > 0.97
    with pytest.raises(calibrant.CalibrantError, match="lacks feature_plan"):
        calibrant.load(project.root, "logs").predict(rows.drop("feature_plan"))


def test_row_order_changes_nothing_and_trained_scores_join_the_others(project):
    rows = recorded().with_columns(score_p_true=pl.col("score_stated") ** 3)
    rows.write_csv("a.csv")
    rows.sample(fraction=1, shuffle=True, seed=0).write_csv("b.csv")
    project.configure(datasets={name: {"path": f"{name}.csv"} for name in "ab"}, methods=["apricot", "p_true_scaled"])
    project.ok("run")
    for view, column in (("confidences", "probability"), ("scores", "score")):
        one, other = (project.column(f"SELECT {column} FROM {view} WHERE experiment = '{name}'") for name in "ab")
        assert one == other
    assert project.value("SELECT count(score) FROM scores WHERE method IN ('apricot', 'p_true_scaled')") == 1200
    assert project.value("SELECT min(auroc) FROM leaderboard WHERE method = 'apricot'") > 0.6


def test_the_published_recipe_can_be_the_champion(project):
    recorded().write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv"}}, calibration={"recipe": "published"})
    project.ok("run")
    assert project.value("SELECT bool_and(probability = published_probability) FROM confidences")
    assert calibrant.load(project.root, "logs").explain(recorded(2))["signals"].list.len().to_list() == [2, 2]


@pytest.mark.parametrize(
    ("header", "cell", "message"),
    [
        ("weight", "-1", "Give a number above 0"),
        ("weight", '"1,000"', "decimals or thousands"),
        ("grade", "B+", "is not a grade"),
        ("grade", "partly", "correct and grade disagree"),
        ("probabilities", "[0.5]", "no labels"),
        ("probabilities", "likely", "not a probability for each label"),
    ],
)
def test_a_doubtful_cell_is_refused(read, header, cell, message):
    with pytest.raises(calibrant.CalibrantError, match=f"row 2: .*{message}"):
        read("rows.csv", f"question,answer,correct,{header}\nQ?,A,yes,{cell}\n")


def test_late_labels_bring_grades_weights_and_audit_marks(read, tmp_path):
    write(tmp_path / "labels.csv", "id;Grade;Weight;Audited\n1;Partial;2,5;yes\n")
    rows = read("rows.csv", "id,question,answer\n1,Q?,A\n2,R?,B\n", labels="labels.csv")
    assert rows.select("recorded_correct", "recorded_grade", "weight", "audited").rows() == [
        (False, "partly", 2.5, True),
        (None, None, None, None),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "question,gold,P1,p2,p3\nQ?,0,0.25,75%,\n",
        'question,gold,probabilities\nQ?,0,"[0.25, 0.75]"\n',
        'question,gold,probabilities\nQ?,0,"{""2"": 0.75, ""1"": 0.25}"\n',
    ],
)
def test_recorded_probabilities_in_any_form(read, content):
    rows = read("rows.csv", content, task={"kind": "ordinal", "labels": [1, 2, 3]}, unlabelled=[0])
    assert rows.select("recorded_probabilities", "recorded_answer", "gold").row(0) == (
        {"1": 0.25, "2": 0.75, "3": 0},
        "2",
        None,
    )


def test_spellings_of_a_question_share_a_group(read):
    assert read("rows.csv", "question,gold\nWho is it?,a\nWHO  is it,a\nwho is it ?,a\n")["group_id"].n_unique() == 1
