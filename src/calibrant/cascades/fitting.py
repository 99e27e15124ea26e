"""Fit a cascade's policies on training questions, and choose one.

For a price of accuracy, the best policy on a route follows by backward induction: a question is passed on where the
expected gain is worth the next stage's cost. Every route through the stages is fitted at many prices.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from calibrant.calibration.classifiers import Floats, sigmoid
from calibrant.cascades.policy import Answers, Policy, Stop, gain_features
from calibrant.config.cascades import PERSON, Cascade, Person

N_KNOTS = 3  # with more, the gain follows the noise of a thousand questions
# The accuracy that must be bought by a unit of cost, where the dearest stage costs one unit.
PRICES = np.geomspace(1e-3, 30, 60)
GAIN_PENALTY = 1e-3
MARGIN = 0.5  # standard errors of a policy's loss, since the cheapest of many that seem to pass was probably lucky
MIN_SAVING = 0.02  # of its cost, for a cascade to be preferred to a single model that will do


@dataclass(frozen=True)
class Questions:
    """Labelled questions that every stage has answered. A person, if there is one, is the last column."""

    answers: Answers
    correct: Floats  # shape (n_questions, n_columns); for a person, the chance of being right
    costs: Floats  # likewise
    weights: Floats
    groups: NDArray[np.intp]
    person: Person | None

    @property
    def columns(self) -> list[str]:
        return [*self.answers.stages, PERSON] if self.person else self.answers.stages

    @property
    def best_stage(self) -> int:
        return int(np.argmax(self.weights @ self.correct))

    def mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self.weights))

    def run(self, policy: Policy) -> "Run":
        outcome = policy.follow(self.answers)
        columns = np.array([self.columns.index(stage) for stage in policy.route])
        asked = np.zeros(self.costs.shape, bool)
        asked[:, columns] = np.arange(len(columns)) <= outcome.last_asked[:, None]
        is_by_person = outcome.last_asked == len(policy.stops)
        answered_by = columns[np.where(is_by_person, -1, outcome.answered_by)]
        correct = self.correct[np.arange(len(answered_by)), answered_by]
        return Run(correct, (asked * self.costs).sum(axis=1), asked, answered_by)


class Run(NamedTuple):
    """How a policy fares on each question."""

    correct: Floats
    costs: Floats
    asked: Floats
    answered_by: NDArray[np.intp]  # a column of `Questions`


class Candidate(NamedTuple):
    policy: Policy
    loss: float  # a cautious estimate of the best stage's accuracy less the policy's
    cost: float


class Fitter:
    """Fits and assesses policies on one set of training questions."""

    def __init__(self, questions: Questions) -> None:
        self.questions = questions
        self._stops: dict[tuple[str, ...], Stop] = {}

    def candidates(self) -> list[Candidate]:
        return [self.assess(policy) for policy in self._policies()]

    def assess(self, policy: Policy) -> Candidate:
        """Estimate the loss from both the labels, which are noisy, and the probabilities, which may be off."""
        questions, run = self.questions, self.questions.run(policy)
        outcomes = (questions.correct + self._chances) / 2
        losses = outcomes[:, questions.best_stage] - outcomes[np.arange(len(outcomes)), run.answered_by]
        residuals = np.bincount(questions.groups, questions.weights * (losses - questions.mean(losses)))
        error = np.linalg.norm(residuals) / questions.weights.sum()
        return Candidate(policy, float(questions.mean(losses) + MARGIN * error), questions.mean(run.costs))

    @cached_property
    def _chances(self) -> Floats:
        """The chance that each answer is right, given them all."""
        answers = self.questions.answers
        chances = self.questions.correct.copy()
        for index, weights in enumerate(self._stop(answers.stages).chances):
            chances[:, index] = np.where(
                np.isnan(answers.probabilities[:, index]), 0, sigmoid(answers.features(index) @ weights)
            )
        return chances

    def _policies(self) -> Iterator[Policy]:
        stages, person = self.questions.answers.stages, self.questions.person
        if person:
            yield Policy(stops=[], person=person, price=0)
        for route in (route for size in range(1, len(stages) + 1) for route in combinations(stages, size)):
            for last in (None, person) if person else (None,):
                columns = [self.questions.columns.index(stage) for stage in (*route, *([PERSON] if last else []))]
                dearest = max(self.questions.mean(self.questions.costs[:, column]) for column in columns) or 1
                for price in (0, *PRICES / dearest) if len(columns) > 1 else (0,):
                    yield self._fit(route, last, float(price))

    def _fit(self, route: Sequence[str], person: Person | None, price: float) -> Policy:
        questions = self.questions
        stops: list[Stop] = []
        next_stage = PERSON if person else None
        next_values = np.full(len(questions.weights), person.accuracy if person else 0.0)
        for place in reversed(range(len(route))):
            stop = self._stop(route[: place + 1])
            choice = stop.choose(questions.answers.of(route[: place + 1]))
            values = choice.probability
            if next_stage:
                costs = questions.costs[:, questions.columns.index(next_stage)]
                knots = np.unique(np.quantile(choice.probability, np.linspace(0, 1, N_KNOTS) ** 1.5)).tolist()
                gain = self._regress(gain_features(choice, knots), next_values - values)
                cost = self._regress(np.column_stack([np.ones(len(costs)), questions.answers.lengths]), costs)
                stop = stop.model_copy(update={"knots": knots, "gain": gain, "next_cost": tuple(cost)})
                goes_on = stop.goes_on(choice, questions.answers.lengths, price)
                values = np.where(goes_on, next_values - price * costs, values)
            stops.insert(0, stop)
            next_stage, next_values = stop.stage, values
        return Policy(stops=stops, person=person, price=price)

    def _stop(self, stages: Sequence[str]) -> Stop:
        """Return a stop that knows the chance of each answer so far, once these stages have answered."""
        if tuple(stages) not in self._stops:
            answers = self.questions.answers.of(stages)
            chances = [self._fit_chance(answers, index) for index in range(len(stages))]
            self._stops[tuple(stages)] = Stop(stage=stages[-1], chances=chances)
        return self._stops[tuple(stages)]

    def _fit_chance(self, answers: Answers, candidate: int) -> list[float]:
        features = answers.features(candidate)[:, :-1]
        correct = self.questions.correct[:, self.questions.columns.index(answers.stages[candidate])] > 0
        answered = ~np.isnan(answers.probabilities[:, candidate])
        if len(answers.stages) == 1 or len(np.unique(correct[answered])) < 2:
            return [1.0, *[0.0] * features.shape[1]]  # its own calibrator's probability
        from sklearn.linear_model import LogisticRegression  # slow to import, and most projects have no cascade

        model = LogisticRegression(max_iter=1000).fit(
            features[answered], correct[answered], self.questions.weights[answered]
        )
        return [*model.coef_[0].tolist(), float(model.intercept_[0])]

    def _regress(self, features: Floats, targets: Floats) -> list[float]:
        weighted = features.T * self.questions.weights
        coefficients = np.linalg.solve(
            weighted @ features + GAIN_PENALTY * np.eye(features.shape[1]), weighted @ targets
        )
        return [float(coefficient) for coefficient in coefficients]


def meets_target(candidate: Candidate, settings: Cascade) -> bool:
    if settings.max_cost is None:
        return candidate.loss <= settings.max_accuracy_loss + 1e-12
    return candidate.cost <= settings.max_cost


def shortfall(candidate: Candidate, settings: Cascade) -> tuple[float, float]:
    """Return what is to be least among the candidates that meet the target."""
    return (candidate.cost, candidate.loss) if settings.max_cost is None else (candidate.loss, candidate.cost)


def choose(candidates: Sequence[Candidate], settings: Cascade) -> Candidate | None:
    """Return the best that meets the target, or None if the budget is too small. A tie goes to the shorter route."""
    feasible = sorted(
        (each for each in candidates if meets_target(each, settings)), key=lambda each: len(each.policy.route)
    )
    if not feasible:
        return None
    best = min(feasible, key=lambda each: shortfall(each, settings))
    for single in sorted((each for each in feasible if len(each.policy.route) == 1), key=lambda each: each.cost):
        is_as_accurate = settings.max_cost is None or single.loss <= best.loss
        if is_as_accurate and (1 - MIN_SAVING) * single.cost <= best.cost:
            return single
    return best


def frontier(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return those that no cheaper one matches in accuracy, cheapest first."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda each: (each.cost, each.loss, len(each.policy.route))):
        if not kept or candidate.loss < kept[-1].loss:
            kept.append(candidate)
    return kept
