import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics as reference

from calibrant.metrics.formulas import values
from calibrant.metrics.intervals import measure

ROWS = st.lists(st.tuples(st.integers(1, 19).map(lambda n: n / 20), st.booleans()), min_size=2, max_size=40)


def columns(rows):
    return [np.array(column) for column in zip(*rows, strict=True)]


@given(ROWS)
def test_metrics_agree_with_scikit_learn_whatever_the_order(rows):
    scores, correct = columns(rows)
    assume(min(correct.sum(), (~correct).sum()) >= 3)
    ours = values(scores, correct)
    assert ours == pytest.approx(values(scores[::-1], correct[::-1]))
    assert ours["auroc"] == pytest.approx(reference.roc_auc_score(correct, scores))
    assert ours["auprc"] == pytest.approx(reference.average_precision_score(correct, scores))
    assert ours["brier"] == pytest.approx(reference.brier_score_loss(correct, scores))
    assert ours["log_loss"] == pytest.approx(reference.log_loss(correct, scores))


@pytest.mark.parametrize(
    ("rows", "ece"),
    [([(0.7, True), (0.79, False)], 0.245), ([(0.69, True), (0.7, False)], 0.505), ([(0.9, True), (1, False)], 0.45)],
)
def test_an_edge_belongs_to_the_bin_above_and_one_to_the_last(rows, ece):
    assert values(*columns(rows))["ece"] == pytest.approx(ece)


def test_equal_scores():
    found = values(np.full(20, 0.9), np.arange(20) % 2 == 0)
    assert [found[name] for name in ("ece", "ece_equal_mass", "auroc", "aurc")] == pytest.approx([0.4, 0.4, 0.5, 0.5])


def test_what_is_undefined_is_null_with_a_reason():
    figures = measure(np.array([-3.0, -1.0]), np.array([True, True]), np.arange(2), is_probability=False, seed=0)
    assert (figures["auroc"].value, figures["auroc"].reason) == (None, "every answer is right")
    assert (figures["ece"].value, figures["ece"].reason) == (None, "the score is not a probability")


def test_intervals_count_groups_and_match_the_binomial():
    random = np.random.default_rng(0)
    scores = random.random(180)
    correct = random.random(180) < scores
    once = measure(scores, correct, np.arange(180), True, 0)
    repeated = measure(np.tile(scores, 5), np.tile(correct, 5), np.tile(np.arange(180), 5), True, 0)
    assert once["accuracy"].high - once["accuracy"].low == pytest.approx(2 * 1.96 * np.sqrt(0.25 / 180), rel=0.15)
    assert repeated["auroc"][:3] == pytest.approx(once["auroc"][:3], abs=0.015)
    assert once["ece_floor"].value == pytest.approx(0.075, abs=0.015)
