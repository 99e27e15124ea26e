"""A cascade's policy: after each stage, which answer is best so far, and whether the next stage is worth asking."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from calibrant.calibration.classifiers import Floats, logit, sigmoid
from calibrant.config.cascades import PERSON, Person

FORMAT = 1


@dataclass(frozen=True)
class Answers:
    """What some stages answered to the same questions."""

    stages: list[str]
    probabilities: Floats  # shape (n_questions, n_stages), by each stage's own calibrator; NaN where it gave no answer
    agreements: Floats  # shape (n_questions, n_stages, n_stages)
    lengths: Floats  # of each question with its context, in characters, which foretell what a stage will cost

    def of(self, stages: Sequence[str]) -> "Answers":
        columns = [self.stages.index(stage) for stage in stages]
        agreements = self.agreements[:, columns][:, :, columns]
        return Answers(list(stages), self.probabilities[:, columns], agreements, self.lengths)

    def features(self, candidate: int) -> Floats:
        """Return what tells whether one stage's answer is right: its own logit, and the others' for it and against."""
        logits = logit(np.nan_to_num(self.probabilities, nan=0.5))
        others = np.arange(len(self.stages)) != candidate
        agrees = self.agreements[:, candidate, others]
        for_it, against_it = agrees * logits[:, others], (1 - agrees) * logits[:, others]
        return np.column_stack([logits[:, candidate], agrees, for_it, against_it, np.ones(len(logits))])


class Choice(NamedTuple):
    """The best answer so far to each question."""

    stage: NDArray[np.intp]
    probability: Floats
    support: Floats  # the share of the stages so far that agree with it


class Stop(BaseModel):
    """What the policy does once a stage has answered."""

    stage: str
    chances: list[list[float]]  # for each stage so far, the weights of its `Answers.features`
    knots: list[float] = []  # probabilities of the best answer, between which the gain is linear
    gain: list[float] = []  # the weights of `gain_features`: the accuracy that going on adds, less any later costs
    next_cost: tuple[float, float] = (0, 0)  # for a question, and for each of its characters

    def choose(self, answers: Answers) -> Choice:
        chances = np.column_stack([answers.features(index) @ weights for index, weights in enumerate(self.chances)])
        chances = np.where(np.isnan(answers.probabilities), 0, sigmoid(chances))
        best = chances.argmax(axis=1)
        return Choice(best, chances.max(axis=1), answers.agreements[np.arange(len(best)), best].mean(axis=1))

    def goes_on(self, choice: Choice, lengths: Floats, price: float) -> NDArray[np.bool_]:
        if not self.gain:
            return np.zeros(len(lengths), bool)
        cost = (self.next_cost[0] + self.next_cost[1] * lengths).clip(min=0)
        # With no answer at all so far, there is nothing else to do.
        return np.asarray((gain_features(choice, self.knots) @ self.gain > price * cost) | (choice.probability == 0))


def gain_features(choice: Choice, knots: Sequence[float]) -> Floats:
    hats = [np.interp(choice.probability, knots, unit) for unit in np.eye(len(knots))]
    return np.column_stack([*hats, (1 - choice.support) * (1 - choice.probability)])


class Outcome(NamedTuple):
    """Where a policy ends for each question, as positions on its route."""

    last_asked: NDArray[np.intp]
    answered_by: NDArray[np.intp]
    probability: Floats


class Policy(BaseModel):
    format: int = FORMAT
    stops: list[Stop]
    person: Person | None = None  # who comes after the last stop
    price: float  # the accuracy that a unit of cost must buy

    @property
    def models(self) -> list[str]:
        return [stop.stage for stop in self.stops]

    @property
    def route(self) -> list[str]:
        return [*self.models, PERSON] if self.person else self.models

    def follow(self, answers: Answers, answered: NDArray[np.intp] | None = None) -> Outcome:
        """Follow the route until it ends or, given how many stages have `answered` each question, until one has not.

        So `last_asked` may be a stage that is still to be asked. `answered_by` is -1 until there is an answer.
        """
        count = len(answers.lengths)
        answered = np.full(count, len(self.stops)) if answered is None else answered
        last_asked, answered_by, probability = np.zeros(count, np.intp), np.full(count, -1), np.full(count, np.nan)
        for place, stop in enumerate(self.stops):
            is_here = (last_asked == place) & (answered > place)
            choice = stop.choose(answers.of(self.models[: place + 1]))
            answered_by[is_here], probability[is_here] = choice.stage[is_here], choice.probability[is_here]
            last_asked += is_here & stop.goes_on(choice, answers.lengths, self.price)
        return Outcome(last_asked, answered_by, probability)
