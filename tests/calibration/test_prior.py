import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from calibrant.calibration.fitting import fit_blend
from calibrant.calibration.folds import assign_folds
from calibrant.calibration.prior import rank_by_prior, shipped_prior
from calibrant.metrics.intervals import measure
from support.rows import chances, make_rows

PRIOR = shipped_prior("answers")


def simulated(count, seed, slope=1.2):
    random = np.random.default_rng(seed)
    skill = random.normal(size=count)
    correct = random.random(count) < expit(1 + slope * skill)
    return make_rows(correct, expit(skill + 3), random.normal(size=(count, 8)))


def fit(training, traffic):
    ranking = rank_by_prior(traffic, traffic.methods, PRIOR)
    return fit_blend(training, assign_folds(training, 5, 0), {}, 0, ranking)[0]


def weights_of(rows):
    ranking = rank_by_prior(rows, rows.methods, PRIOR)
    return {score.name: weight for score, weight in zip(ranking.scores, ranking.weights, strict=True)}


@pytest.mark.parametrize("count", [10, 30, 100])
def test_no_number_of_labels_ranks_much_worse_than_none(count):
    test = simulated(3000, 99)
    alone = roc_auc_score(test.correct, test.number("score_s"))
    draws = [chances(fit(simulated(count, seed), test), test) for seed in range(4)]
    assert min(roc_auc_score(test.correct, predicted) for predicted in draws) > alone - 0.02
    assert np.mean([log_loss(test.correct, predicted) for predicted in draws]) < 0.6


def test_ten_right_answers_give_high_probabilities_that_still_rank_beyond_their_scores():
    test = simulated(1000, 0)
    predicted = chances(fit(make_rows(np.ones(10, bool), np.linspace(0.94, 0.96, 10)), test), test)
    assert 0.75 < predicted.mean() < 0.95
    assert roc_auc_score(test.correct, predicted) > roc_auc_score(test.correct, test.number("score_s")) - 0.02


@pytest.mark.parametrize(("slope", "most"), [(6, 0.27), (-2, 0.5)])
def test_labels_overrule_the_prior_where_a_score_is_far_stronger_or_the_wrong_way_up(slope, most):
    test = simulated(3000, 99, slope)
    assert log_loss(test.correct, chances(fit(simulated(150, 0, slope), test), test)) < most


def test_copies_of_a_score_share_its_weight():
    one, other = np.random.default_rng(0).random((2, 500))
    weights = weights_of(make_rows(one > 0.5, one, score_copy=one, score_third_copy=one**2, score_other=other))
    assert weights["score_s"] == pytest.approx(weights["score_copy"])
    assert weights["score_other"] > 1.8 * weights["score_s"]


def test_an_unknown_score_that_runs_against_a_known_one_is_left_to_the_labels():
    stated, noise = np.random.default_rng(0).random((2, 500))
    weights = weights_of(make_rows(stated > 0.5, np.full(500, 0.5), score_stated=stated, score_risk=noise - stated))
    assert weights.keys() == {"score_stated", "score_risk"}
    assert weights["score_stated"] > weights["score_risk"] == 0


def test_a_missing_score_does_not_hide_the_others():
    stated = np.linspace(0, 1, 200)
    rows = make_rows(stated > 0.5, pl.Series([None, 0.3] * 100), score_stated=stated)
    assert np.all(np.diff(rank_by_prior(rows, rows.methods, PRIOR).logits(rows)) > 0)


def test_no_auroc_rests_on_one_wrong_answer():
    results = measure(np.linspace(0, 1, 20), np.arange(20) > 0, np.arange(20), True, 0)
    assert results["auroc"] == (None, None, None, "fewer than 3 answers are wrong")
    assert results["accuracy"].value == 0.95
