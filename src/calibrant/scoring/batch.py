"""A `Batch`: some examples, with the spec and the models that take them along the path to their signals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import polars as pl

from calibrant.answers.judges import JudgeRunner
from calibrant.config import Dataset, Model, Sampling
from calibrant.engines.encoder import Encoder
from calibrant.engines.model_pool import ModelPool
from calibrant.engines.nli import NliModel
from calibrant.engines.protocol import Ask
from calibrant.registry import provided
from calibrant.scoring.method import MethodInputs
from calibrant.scoring.selection import Selection
from calibrant.tables import ANSWERS, EXAMPLES, Table
from calibrant.tables.frames import join_by_example

# The roles of language models. A feature may name others.
ANSWERER, JUDGE = "answerer", "judge"
ADAPTED = "adapted"  # the answerer with a trained adapter


class LanguageModel(NamedTuple):
    settings: Model
    ask: Ask


@dataclass(frozen=True)
class Models:
    """The models that a batch may call. A service has no language model."""

    encoder: Encoder
    nli: NliModel
    by_role: Mapping[str, LanguageModel] = field(default_factory=dict)

    def ask(self, role: str) -> Ask | None:
        return self.by_role[role].ask if role in self.by_role else None


class Spec(NamedTuple):
    """How examples become signals. What it infers from data, it infers from all of a dataset's rows."""

    dataset: Dataset
    sampling: Sampling
    selection: Selection
    whole_lists: bool = False  # whether a recorded list of answers stays one answer
    grades: bool = False  # whether the judge scores each answer without a gold
    labels: bool = False  # whether answers are being labelled, for which a judge may run queries or the user's code


@dataclass(frozen=True)
class Batch:
    """A step of the pipeline reads a batch's tables from the warehouse. Elsewhere, `path.follow` computes them."""

    spec: Spec
    models: Models
    read: Callable[[Table], pl.DataFrame]

    @cached_property
    def answers(self) -> pl.DataFrame:
        """The answers, joined with their examples."""
        return join_by_example(self.read(ANSWERS), self.read(EXAMPLES))

    @cached_property
    def method_inputs(self) -> MethodInputs:
        return MethodInputs(self.answers.drop_nulls("answer"), self.read, self.models.encoder, self.models.nli)

    @property
    def judge(self) -> JudgeRunner:
        settings = self.spec.dataset.judge
        return JudgeRunner(
            settings if self.spec.labels else settings.running_nothing(), self.models.nli, self.models.ask(JUDGE)
        )


def named_models(dataset: Dataset) -> dict[str, Model | str | None]:
    """Return, by role, the language models that a dataset's settings name."""
    named = {JUDGE: dataset.judge.model}
    for roles in provided("path", "roles"):
        named |= roles(dataset)
    return named


def by_role(model_pool: ModelPool, models: Mapping[str, Model]) -> dict[str, LanguageModel]:
    return {role: LanguageModel(model, model_pool.client(model).ask) for role, model in models.items()}
