"""Prediction-powered accuracy, on simulated rows whose true accuracy is known."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy import stats

from calibrant._internal.column_hashes import uniform
from calibrant.metrics.accuracy import build_accuracy_table
from calibrant.metrics.audit import QUEUE_SALT, complete_audit
from calibrant.metrics.prediction_powered import Sample, best_coefficient, estimate_accuracy, wilson_interval
from calibrant.metrics.sampling import why_not_random
from calibrant.tables import EXAMPLES

DRAWS = 400


def draw(seed, labels, sharpness=0.4, repeats=1, predictor=lambda chances: chances):
    """The true accuracy is 0.75. The repeats of a question share its chance and its label."""
    random = np.random.default_rng(seed)
    chances = random.beta(3 * sharpness, sharpness, 2000 // repeats)
    correct = random.random(len(chances)) < chances
    weights = (random.permutation(2000) < labels).astype(float)
    groups = np.arange(len(chances)).repeat(repeats)
    sample = Sample(predictor(chances)[groups], correct[groups].astype(float), weights, groups)
    return sample, estimate_accuracy(sample, best_coefficient(sample))


@pytest.mark.parametrize(
    "case",
    [
        {"labels": 30},
        {"labels": 200},
        {"labels": 2000},
        {"labels": 60, "sharpness": 0.02},
        {"labels": 300, "repeats": 20},
        {"labels": 200, "predictor": lambda chances: chances**4},
        {"labels": 200, "predictor": lambda chances: 1 - chances},
    ],
)
def test_the_interval_covers_the_truth(case):
    estimates = [draw(seed, **case)[1] for seed in range(DRAWS)]
    assert np.mean([each.low <= 0.75 <= each.high for each in estimates]) >= 0.93
    assert np.mean([each.estimate for each in estimates]) == pytest.approx(0.75, abs=0.012)


def test_a_good_predictor_narrows_the_interval_and_a_useless_one_does_not_widen_it():
    for seed in range(20):
        for predictor, widest in ((lambda chances: chances, 0.95), (lambda chances: 1 - chances, 1.02)):
            sample, estimate = draw(seed, 200, predictor=predictor)
            low, high = wilson_interval(sample.correct[sample.weights > 0].mean(), 200)
            assert estimate.high - estimate.low <= widest * (high - low)


def test_the_labels_that_halve_the_interval_do():
    before = draw(0, 100)[1]
    after = draw(0, 100 + before.labels_to_halve)[1]
    assert (after.high - after.low) / (before.high - before.low) == pytest.approx(0.5, abs=0.1)


def traffic(rows=3000):
    random = np.random.default_rng(0)
    chances = random.random(rows)
    given = {
        "example_id": np.arange(rows).astype(str),
        "group_id": np.arange(rows).astype(str),
        "category": np.where(chances > 0.5, "easy", "hard"),
        "timestamp": [datetime(2026, 6, 1, tzinfo=UTC) + timedelta(days=row % 14) for row in range(rows)],
    }
    frame = EXAMPLES.conform(pl.DataFrame(given))
    return frame.with_columns(
        probability=chances, score_s=chances, unclear=False, correct=random.random(rows) < chances
    )


def test_labels_chosen_by_doubt_are_left_out_or_else_noticed():
    is_random, is_doubted = pl.int_range(3000) < 300, pl.col("probability") < 0.3
    rows = traffic().with_columns(correct=pl.when(is_random | is_doubted).then("correct"))
    table = build_accuracy_table(rows.with_columns(audited=is_random), ["score_s"])
    assert table.select("slice", pl.col("week").dt.day()).sort("slice", "week").rows() == [
        (None, None), (None, 1), (None, 8), ("category=easy", None), ("category=hard", None),
    ]  # fmt: skip
    truth = pl.col("slice").replace_strict({"category=easy": 0.75, "category=hard": 0.25}, default=0.5)
    assert table.select(truth.is_between("low", "high").all()).item()
    assert table["random_labels"][0] == 300

    unmarked = build_accuracy_table(rows, ["score_s"])
    assert unmarked["estimate"].count() == 0
    assert "unlike the others in score_s" in unmarked["reason"][0]
    weight = pl.when(is_doubted).then(1).otherwise(10)
    weighted = build_accuracy_table(rows.with_columns(weight=weight), ["score_s"]).row(0, named=True)
    assert weighted["low"] < 0.5 < weighted["high"]


def test_a_range_of_scores_without_labels_is_noticed():
    rows, in_sample = traffic(), pl.int_range(3000) < 600
    assert why_not_random(rows, in_sample, ["score_s"]) is None
    problem = why_not_random(rows, in_sample & (pl.col("score_s") < 0.93), ["score_s"])
    assert "have a score_s from 0.93 to 1.00, and none of those has a label" in problem


def test_an_audit_that_did_not_come_from_the_queue_is_left_as_it_is():
    rows = traffic().with_columns(audited=pl.int_range(3000) < 300)
    assert complete_audit(rows).equals(rows)


def test_test_rows_that_people_chose_join_the_audit_only_once_the_queue_has_come_to_test_rows():
    rows = traffic().with_columns(
        split=pl.when(pl.int_range(3000) % 3 == 0).then(pl.lit("test")).otherwise(pl.lit("train"))
    )
    is_doubted = pl.col("probability") < 0.3
    is_drawn = (uniform(rows["example_id"], QUEUE_SALT) < 0.1) & ~is_doubted & (pl.col("split") == "train")
    completed = complete_audit(
        rows.with_columns(audited=is_drawn, correct=pl.when(is_drawn | is_doubted).then("correct"))
    )
    assert completed.filter("audited", is_doubted)["split"].unique().to_list() == ["train"]


def test_each_systems_labels_stand_for_its_own_rows():
    row, is_easy = pl.int_range(3000), pl.col("category") == "easy"
    system = pl.when(row >= 2000).then(pl.lit("retired")).when(is_easy).then(pl.lit("new")).otherwise(pl.lit("old"))
    audited = row < pl.when(is_easy).then(1000).otherwise(200)
    rows = traffic().with_columns(system=system, audited=audited, correct=pl.when(audited).then("correct"))
    overall = build_accuracy_table(rows, ["score_s"]).row(0, named=True)
    assert overall["rows"] == 2000
    assert overall["low"] < 0.5 < overall["high"]


def test_probabilities_that_differ_only_by_their_fit_are_no_sign_of_bias():
    in_sample = pl.int_range(3000) < 600
    rows = traffic().with_columns(probability=pl.when(in_sample).then(0.74).otherwise(0.75))
    assert why_not_random(rows, in_sample, ["probability"]) is None
    assert why_not_random(rows.with_columns(probability=0.75 - 0.2 * in_sample), in_sample, ["probability"])


@pytest.mark.parametrize("seed", range(20))
def test_a_sample_is_doubted_from_the_distance_that_scipy_finds(seed, monkeypatch):
    random = np.random.default_rng(seed)
    in_sample = np.arange(300) < 40
    scores = (random.random(300) + 0.1 * in_sample).round(1)  # with many ties
    rows = pl.DataFrame({"score": scores, "group_id": np.arange(300), "weight": 1.0})
    distance = stats.ks_2samp(scores[in_sample], scores[~in_sample], method="asymp").statistic
    monkeypatch.setattr("calibrant.metrics.sampling._has_gap", lambda *_: None)
    for margin, is_doubted in ((-1e-9, True), (1e-9, False)):
        monkeypatch.setattr("calibrant.metrics.sampling.MIN_DISTANCE", distance + margin)
        assert bool(why_not_random(rows, pl.lit(pl.Series(in_sample)), ["score"], 3)) == is_doubted
