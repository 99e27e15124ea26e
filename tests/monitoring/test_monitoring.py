"""The statistics behind held labels and alarms, on many seeded batches."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from calibrant.calibration.classifiers import sigmoid
from calibrant.calibration.rows import Rows, why_not_fittable
from calibrant.config import Recency
from calibrant.metrics.intervals import mean_with_interval
from calibrant.monitoring import shifts
from calibrant.monitoring.drift import measure_drift
from calibrant.monitoring.recency import timestamps_note, usable_rows
from calibrant.monitoring.screening import diagnose_labels
from calibrant.tables import ARRIVALS, DRIFT
from support.rows import make_rows

SCENARIOS = {
    "sound": lambda logits: sigmoid(logits),
    "lower odds": lambda logits: sigmoid(logits - 2),
    "right answers lost": lambda logits: 0.4 * sigmoid(logits),
    "a blunter champion": lambda logits: sigmoid(0.6 * logits),
    "inverted": lambda logits: 1 - sigmoid(logits),
    "shuffled": lambda logits: np.full(len(logits), 0.65),
    "coin tosses": lambda logits: np.full(len(logits), 0.5),
}


@pytest.mark.parametrize(
    ("scenario", "rows", "least", "most"),
    [
        *(("sound", rows, 0, 0.01) for rows in (12, 40, 300)),
        *((scenario, rows, 0, 0.02) for scenario in list(SCENARIOS)[1:4] for rows in (40, 300)),
        ("inverted", 40, 0.9, 1),
        ("inverted", 300, 1, 1),
        ("shuffled", 300, 0.95, 1),
        ("coin tosses", 300, 0.95, 1),
    ],
)
def test_the_share_of_batches_that_are_held(scenario, rows, least, most):
    random = np.random.default_rng(0)
    batches = random.normal(0.8, 1.4, (200, rows))
    held = [
        bool(diagnose_labels(sigmoid(logits), random.random(rows) < SCENARIOS[scenario](logits))) for logits in batches
    ]
    assert least <= np.mean(held) <= most


def test_doubtful_rows_picked_for_review_are_not_taken_for_random():
    random = np.random.default_rng(0)
    batches = random.uniform(0.45, 0.55, (100, 300))
    assert not any(diagnose_labels(chances, random.random(300) < chances) for chances in batches)


def test_p_values_are_honest_without_drift():
    random, rejections = np.random.default_rng(0), []
    for _ in range(300):
        chances = sigmoid(random.normal(1, 2, 500))
        correct, vectors = random.random(500) < chances, random.normal(size=(500, 16))
        tests = [
            shifts.question_shift(vectors[:100], vectors[100:]),
            shifts.score_shift(chances[:100].round(1), chances[100:].round(1)),
            shifts.accuracy_shift(correct[:100], correct[100:]),
            shifts.calibration_shift(chances[:100], correct[:100]),
        ]
        rejections.append([test.p_value < 0.05 for test in tests])
    assert np.mean(rejections, 0).max() <= 0.08


def test_a_lasting_change_rings_once_and_names_its_signals():
    random, nights = np.random.default_rng(0), np.repeat([1, 2, 3, 4, 5], 200)
    vectors = random.normal(size=(1000, 8)) + (nights >= 3)[:, None] * np.eye(8)[0] * 1.5
    rows = make_rows(random.random(1000) < 0.5, random.random(1000) + 0.3 * (nights >= 5), vectors)
    rows = Rows(rows.frame.with_columns(drift_place=random.random(1000)), rows.vectors)
    arrivals = rows.frame.with_columns(
        change=pl.lit("new"), night=nights, label_night=nights, corrected=False, label_probability=0.5
    )
    drift = DRIFT.empty()
    for night in range(1, 6):
        drift = measure_drift(
            rows.where(nights <= night),
            lambda ids: rows.vectors[ids.cast(int)],
            ARRIVALS.conform(arrivals.filter(nights <= night)),
            drift,
            0.01,
        )
    assert drift.filter("alarm").select("night", "signal").rows() == [(3, "questions"), (5, "score_s")]


def test_a_half_life_weighs_by_age_and_a_mistyped_year_is_named():
    def training(*days):
        stamps = [day and datetime(*day, tzinfo=UTC) for day in days for _ in range(20)]
        rows = make_rows(np.arange(60) % 2 == 0, np.zeros(60), timestamp=stamps)
        return rows, usable_rows(rows, ARRIVALS.empty(), Recency(half_life_days=7)).training

    rows, weighted = training(None, (2026, 1, 1), (2026, 1, 15))
    assert weighted.frame["weight"].gather([0, 20, 40]).to_list() == [0.25, 0.25, 1]
    assert "20 labelled training rows have no timestamp" in timestamps_note(rows, Recency(window_days=1))
    typo = pl.when(example_id="00030").then(datetime(2062, 1, 1, tzinfo=UTC)).otherwise("timestamp")
    rows = type(rows)(rows.frame.with_columns(timestamp=typo), rows.vectors)
    weighted = usable_rows(rows, ARRIVALS.empty(), Recency(half_life_days=7)).training
    assert weighted.frame["weight"].gather([20, 30, 40]).to_list() == [0.25, 1, 1]
    assert why_not_fittable(weighted) is None
    assert "long after all the others: 00030" in timestamps_note(rows, Recency(half_life_days=7))


def test_the_paired_interval_counts_groups_and_not_rows():
    changes = np.random.default_rng(0).normal(size=400)
    mean, low, high = mean_with_interval(changes.repeat(5), np.arange(400).repeat(5), np.ones(2000), 0)
    assert mean == pytest.approx(changes.mean())
    assert high - low == pytest.approx(2 * 1.96 * changes.std() / 20, rel=0.15)


def test_a_batch_too_small_for_an_auroc_is_still_diagnosed():
    assert diagnose_labels(np.array([0.99, 0.99, 0.01]), np.array([False, False, True])) == (
        "look inverted to the champion"
    )
