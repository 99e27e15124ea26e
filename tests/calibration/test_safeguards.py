"""A fit must not be ruled by one frequent question, lose to a simple baseline, or trust a leak in silence."""

import numpy as np
import pytest

from calibrant.metrics.formulas import values
from support.rows import blend, chances, make_rows


def overconfident(seed, count):
    random = np.random.default_rng(seed)
    scores = random.uniform(0.6, 1, count)
    return random.random(count) < 2 * (scores - 0.55), scores, random.normal(size=(count, 8))


@pytest.mark.parametrize("is_right", [True, False])
def test_one_question_asked_a_thousand_times_does_not_rule_the_fit(is_right):
    correct, scores, vectors = overconfident(0, 201)
    correct[0], scores[0] = is_right, 0.65 if is_right else 0.97
    groups = np.concat([np.zeros(999, int), np.arange(201)])
    test = make_rows(*overconfident(1, 3000))
    alone = values(chances(blend(make_rows(correct, scores, vectors)), test), test.correct)
    repeated = blend(make_rows(correct[groups], scores[groups], vectors[groups], groups))
    assert values(chances(repeated, test), test.correct)["log_loss"] < alone["log_loss"] + 0.02


def test_a_signal_that_gives_the_label_away_is_named():
    correct, scores, vectors = overconfident(0, 120)
    assert blend(make_rows(correct, scores, vectors)).suspect_signals == []
    leaky = make_rows(correct, scores, vectors, score_thumbs=np.where(correct, 0.1, 0.9))
    assert blend(leaky).suspect_signals == ["score_thumbs"]
