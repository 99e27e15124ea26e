"""How a calibrator's training rows came about, so that new rows can be read and scored in the same way."""

from typing import Any

import polars as pl
from pydantic import Field

from calibrant.calibration.saved import Array, Saved
from calibrant.config import Dataset, Model, Sampling

SAME_VECTOR = 0.999  # precision and hardware move a vector less than this


class Inputs(Saved):
    dataset: Dataset
    model: Model | None
    sampling: Sampling
    prompts: dict[str, str]
    encoder: str
    nli: str
    own_embeddings: bool
    # A training question and its vector, by which a changed encoder is noticed.
    sample_embedding: tuple[str, Array] = Field(alias="landmark")
    fields: list[str]  # that a row must have, besides its scores
    methods: dict[str, str]  # the scores that are read, and the field that each came from

    @property
    def required(self) -> list[str]:
        return list(dict.fromkeys([*self.fields, *self.methods.values()]))

    def mismatch(self, examples: pl.DataFrame, encoder: str) -> str | None:
        """Why these examples' vectors cannot be compared with the training rows'."""
        own, wanted = examples["recorded_embedding"].list.len().first(), len(self.sample_embedding[1])
        if bool(own) != self.own_embeddings or (not own and encoder != self.encoder):
            needed = "an embedding column" if self.own_embeddings else f"the encoder {self.encoder}"
            return f"the calibrator needs {needed}."
        if own and own != wanted:
            return f"the calibrator needs embeddings of length {wanted}, and these have {own!r}."
        return None

    def encodes_like_before(self, vector: Any) -> bool:
        return len(vector) == len(self.sample_embedding[1]) and bool(vector @ self.sample_embedding[1] > SAME_VECTOR)

    def identity(self) -> dict[str, Any]:
        """All but where the rows lay and how fast the model was asked."""
        incidental = {"path", "labels", "limit", "keep", "judge", "decisions", "recency", "adapter", "platt_from"}
        described = self.model_dump(exclude={"dataset": incidental, "sample_embedding": True}, exclude_defaults=True)
        return described | {"model": self.model and self.model.identity()}
