"""A record of how a calibrator's training rows came about, so that new rows can be read and scored in the same way."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from calibrant.calibration.saved import Array, Saved
from calibrant.config import Dataset, Model, Precision, Sampling, Task
from calibrant.datasets.layout import FEATURE_PREFIX, SCORE_PREFIX
from calibrant.scoring import semantic
from calibrant.scoring.registry import known_methods

SAME_VECTOR_COSINE = 0.999  # precision and hardware move a vector less than this
SAMPLE_TEXT = "Which river flows through the capital, and how long is it?"
NLI_METHODS = {"grounding_nli", "sample_support_nli", *(method.name for method in semantic.METHODS)}
NULLABLE_FIELDS = ("context", "options", "category", "reply")  # besides scores and features


class Inputs(Saved):
    dataset: Dataset
    model: Model | None
    sampling: Sampling
    prompts: dict[str, str]
    encoder: str
    nli: str
    nli_precision: Precision
    multilingual_nli: str | None = None
    own_embeddings: bool
    # A text and its vector, by which a changed encoder is noticed.
    sample_embedding: tuple[str, Array]
    fields: list[str]  # the fields that a row must have, besides its scores
    methods: dict[str, str]  # the scores that are read, and the field that each came from
    method_versions: dict[str, int] = Field(default_factory=dict)  # of the user's own methods among those
    optional: list[str] = Field(default_factory=list)  # fields that count as empty if a row does not have them
    implied_task: Task = Task(kind="short_answer")  # of a row without options, if `dataset.task` names none
    splits_lists: bool = False  # whether it was fitted on the items of lists of answers
    gateway: Model | None = None  # what gave the answers, if they came through the gateway
    named_models: dict[str, Model] = Field(default_factory=dict)  # those that `dataset` names, such as its judge
    adapter: str | None = None  # the name of the training job whose adapter gives one of the scores

    @property
    def kind(self) -> str:
        """The kind of a row that has no options, and does not tell its own."""
        return self.dataset.task.named_kind or self.implied_task.kind or "short_answer"

    @property
    def all_fields(self) -> list[str]:
        return list(dict.fromkeys([*self.fields, *self.methods.values()]))

    @property
    def required(self) -> list[str]:
        required = [field for field in self.all_fields if field not in self.optional]
        # A completion gives the answer, so without one the answer must come by itself.
        return list(dict.fromkeys([*required, "answer"])) if "completion" in self.optional else required

    @property
    def scores_and_features(self) -> list[str]:
        features = [field for field in self.fields if field.startswith(FEATURE_PREFIX)]
        return [*(SCORE_PREFIX + method for method in self.methods if method != "probe"), *features]

    @property
    def nullable(self) -> list[str]:
        """The inputs that a row may have no value for."""
        fields = [field for field in self.fields if field in NULLABLE_FIELDS or field.startswith(FEATURE_PREFIX)]
        return [*(SCORE_PREFIX + method for method in self.methods), *fields]

    @property
    def reads_nli(self) -> bool:
        """Whether the NLI model computes one of its scores. A recorded score of that name is read as it is."""
        computed = [name for name, field in self.methods.items() if self.model or not field.startswith(SCORE_PREFIX)]
        return not NLI_METHODS.isdisjoint(computed)

    def changed_methods(self) -> list[str]:
        """Return the user's methods whose installed version is not the one that scored the training rows."""
        installed = known_methods(self.method_versions)
        return [method.name for method in installed if method.version != self.method_versions[method.name]]

    def mismatch(self, examples: pl.DataFrame, encoder: str) -> str | None:
        """Say why these examples' vectors cannot be compared with the training rows', if they cannot."""
        own_length = examples["recorded_embedding"].list.len().first()
        if self.own_embeddings:
            _, vector = self.sample_embedding
            if not own_length:
                return "the calibrator needs an embedding column."
            if own_length != len(vector):
                return f"the calibrator needs embeddings of length {len(vector)}, and these have {own_length!r}."
        elif own_length or encoder != self.encoder:
            return f"the calibrator needs the encoder {self.encoder}."
        return None

    def encodes_like_before(self, encode: Callable[[list[str]], NDArray[np.float32]]) -> bool:
        """Whether an encoder gives the sample text the vector that it had when the calibrator was fitted."""
        text, expected = self.sample_embedding
        if not text:  # it was not stored, or has been forgotten
            return True
        vector = encode([text])[0]
        return len(vector) == len(expected) and bool(vector @ expected > SAME_VECTOR_COSINE)
