from dataclasses import replace

import numpy as np
import pytest

from calibrant.cascades.fitting import Fitter, Questions, choose
from calibrant.cascades.policy import Answers
from calibrant.config.cascades import Cascade, Person

STAGES = ["small", "large"]


def questions(seed, count=2000, person=None, costs=(1, 10)):
    """The large model knows more, but is just as lost on the hardest fifth, where the small one is least sure."""
    random = np.random.default_rng(seed)
    small = random.random(count) ** 0.5
    large = np.where(small < 0.45, small, 0.97)
    chances = np.column_stack([small, large])
    correct = random.random((count, 1)) < chances
    agreements = np.tile(np.eye(2), (count, 1, 1))
    agreements[:, 0, 1] = agreements[:, 1, 0] = correct[:, 0] == correct[:, 1]
    all_costs = np.tile([*costs, person.cost] if person else costs, (count, 1)).astype(float)
    outcomes = np.column_stack([correct, *([np.full(count, person.accuracy)] if person else [])]).astype(float)
    answers = Answers(STAGES, chances, agreements, np.ones(count))
    return Questions(answers, outcomes, all_costs, np.ones(count), np.arange(count), person)


def chosen(train, **settings):
    candidate = choose(Fitter(train).candidates(), Cascade(stages=STAGES, **settings))
    return candidate and candidate.policy


def test_a_question_is_passed_on_where_the_next_stage_does_better_and_not_merely_where_the_first_is_unsure():
    test = questions(1, 20_000)
    run = test.run(chosen(questions(0), max_accuracy_loss=0.02))
    assert test.correct[:, 1].mean() - run.correct.mean() < 0.025
    assert run.costs.mean() < 8
    sureness = test.answers.probabilities[:, 0]
    assert run.asked[sureness < 0.25, 1].mean() < 0.2 < 0.9 < run.asked[abs(sureness - 0.6) < 0.05, 1].mean()


def test_a_budget_is_kept_or_refused():
    run = questions(1).run(chosen(questions(0), max_cost=4))
    assert run.costs.mean() == pytest.approx(4, abs=0.6)
    assert run.correct.mean() > questions(1).correct[:, 0].mean() + 0.08
    assert chosen(questions(0), max_cost=0.5) is None


def test_a_single_model_is_chosen_if_no_cascade_beats_it():
    assert chosen(questions(0, costs=(9, 10))).route == ["large"]


def test_a_person_takes_the_questions_that_no_model_knows():
    person = Person(cost=100, accuracy=0.98)
    policy, test = chosen(questions(0, person=person), max_accuracy_loss=0.03), questions(1, person=person)
    run = test.run(policy)
    assert policy.route[-1] == "person"
    assert run.correct.mean() > 0.94
    assert run.costs.mean() < 40


def test_with_shuffled_labels_a_cascade_has_no_skill():
    def shuffled(seed, count):
        return replace(questions(seed, count), correct=questions(seed + 10, count).correct)

    test = shuffled(1, 20_000)
    run = test.run(chosen(shuffled(0, 2000), max_cost=5))
    small, large = test.correct.mean(axis=0)
    assert run.correct.mean() == pytest.approx(small + (run.answered_by == 1).mean() * (large - small), abs=0.01)
