"""A team's way from logs with no labels to its first probabilities."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import calibrant
from calibrant.errors import CalibrantError
from support.data import grounded, paired, recorded, write

LOGS = recorded(400).with_columns(split=pl.lit("train"))


def with_labels(frame, count):
    return frame.with_columns(correct=pl.when(pl.int_range(pl.len()) < count).then("correct"))


def test_logs_are_ranked_with_no_labels_and_calibrated_with_ten(project):
    write("logs/0.csv", with_labels(LOGS, 0).write_csv())
    project.ok("add", "logs/*.csv", "--name", "logs")
    assert "Each answer has a percentile, from stated" in project.ok("run")
    ranked = pl.DataFrame(project.sql("FROM confidences ORDER BY example_id"))
    assert ranked["probability"].count() == ranked["first_probability"].count() == 0
    assert np.allclose(ranked["percentile"].sort(), np.linspace(0, 1, 400), atol=0.01)
    assert roc_auc_score(LOGS["correct"], ranked["percentile"]) > 0.7
    assert ranked["decision"].unique().to_list() == ["escalate"]
    assert ranked["decision_reason"].str.contains("too few answers have a label").all()
    served = calibrant.load(project.root, "logs").predict(LOGS.drop("correct"))
    assert served["percentile"].to_list() == pytest.approx(ranked["percentile"].to_list())
    project.ok("report")
    report = next(project.root.rglob("report.html")).read_text()
    assert LOGS.sort("score_stated")["question"][0] in report
    assert "calibrant review" in report

    for count, version in ((9, 1), (10, 2), (12, 3)):
        write("logs/0.csv", with_labels(LOGS, count).write_csv())
        said = project.ok("run")
        assert project.sql("SELECT DISTINCT version, probability IS NULL AS unknown FROM confidences") == [
            {"version": version, "unknown": count < 10}
        ]
    assert "With 12 labels, the level of the probabilities is still uncertain" in said


@pytest.mark.parametrize("count", [0, 100])
def test_percentiles_follow_the_traffic_as_it_grows(project, count):
    write("logs/0.csv", with_labels(LOGS.head(100), count).write_csv())
    project.configure(datasets={"logs": {"path": "logs/*.csv"}}, decisions={"review_share": 0.2})
    project.ok("run")
    less_sure = with_labels(recorded(300, 1), 0).with_columns(pl.col("score_stated") ** 4, split=pl.lit("train"))
    write("logs/1.csv", less_sure.write_csv())
    project.call("run", code=(0, 3))
    assert project.value("SELECT avg((decision = 'escalate')::INTEGER) FROM confidences") == pytest.approx(
        0.2, abs=0.01
    )
    assert project.value("SELECT max(version) FROM calibrators") == (1 if count else 2)


def test_a_share_is_escalated_even_if_most_scores_tie(project):
    rows = LOGS.drop("correct").with_columns(pl.col("score_stated").round(0).clip(0.5, 0.9))
    calibrator = calibrant.fit(rows, decisions={"review_share": 0.3})
    results = calibrator.predict(rows)
    assert (results["decision"] == "escalate").mean() == pytest.approx(0.3, abs=0.05)
    assert results["decision_reason"].count() == 0
    assert calibrator.predict(rows[7])["percentile"][0] == results["percentile"][7]
    lacking = calibrator.explain(rows.head(1).with_columns(score_stated=None)).row(0, named=True)
    assert (lacking["percentile"], lacking["decision"]) == (None, "escalate")
    calibrator.save("saved")
    assert calibrant.load("saved").predict(rows).equals(results)
    assert calibrator.hedge(rows.head(2))["hedged"].count() == 0
    assert "percentile" in calibrator._repr_html_()


def test_answers_with_a_context_are_ranked_by_claim_with_no_setting(project):
    truth = grounded(60).with_columns(pl.col("answer") + " We hope that this is what you wanted to know of the shop.")
    rows = truth.drop("correct", "claims", "spans")
    results = calibrant.fit(rows).predict(rows)
    assert results["probability"].count() == 0
    assert roc_auc_score(truth["correct"], results["percentile"]) > 0.9
    claims = results["claims"].list.head(3).explode().struct.unnest()
    assert claims["probability"].count() == 0
    assert roc_auc_score(truth["claims"].explode().struct.field("correct"), claims["percentile"]) > 0.9


def test_a_short_answer_is_ranked_by_whether_its_context_has_it(project):
    rows = [
        {
            "question": f"What does lamp {n} cost?",
            "context": f"It costs {100 + n}.",
            "answer": str(100 + n + 500 * (n % 2)),
        }
        for n in range(20)
    ]
    percentiles = calibrant.fit(rows).predict(rows)["percentile"]
    assert percentiles[::2].min() > percentiles[1::2].max()


def test_a_second_opinion_ranks_with_no_labels(project):
    small, large = paired(200).values()
    rows = small.select("question", "answer", opinion_large=large["answer"])
    assert roc_auc_score(small["correct"], calibrant.fit(rows).predict(rows)["percentile"]) > 0.85


def test_rows_with_no_signal_get_a_reason_and_advice(project):
    write("logs.csv", LOGS.select("question", "answer").head(20).write_csv())
    assert "These cost no further call" in project.ok("add", "logs.csv", "--name", "logs")
    assert "no percentiles either" in project.ok("run")
    assert project.value("SELECT count(percentile) FROM confidences") == 0
    assert "no score to be ranked by" in project.value("SELECT DISTINCT decision_reason FROM confidences")


def test_thumbs_up_alone_give_no_probabilities(project):
    rows = LOGS.with_columns(correct=pl.when(pl.int_range(pl.len()) < 20).then(True), audited=False)
    assert calibrant.fit(rows).predict(rows)["probability"].count() == 0


def test_a_share_and_a_target_cannot_both_decide(project):
    with pytest.raises(CalibrantError, match="target_error or review_share"):
        calibrant.fit(LOGS, decisions={"review_share": 0.1, "target_error": 0.1})
