"""Answers as a calibrator sees them."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant._internal.hashing import integer_hashes
from calibrant.datasets.layout import FEATURE_PREFIX, SCORE_PREFIX
from calibrant.errors import CalibrantError
from calibrant.judging.extraction import canonical_labels
from calibrant.tables import ANSWER_KEY, NUMBER, TEXT, VECTOR

MIN_LABELS = 30  # for any fit
LABELLED = pl.col("correct").is_not_null()
HELD = pl.col("held_since").is_not_null()  # of `arrivals`
TRAINING, HOLDOUT = (LABELLED & (pl.col("split") == split) for split in ("train", "holdout"))
# The question comes first, since an encoder reads only the start of a text.
EMBEDDED = pl.concat_str("question", "context", separator="\n", ignore_nulls=True)
NOT_READ = (
    "split", "timestamp", "kept", "gold", "judge", "reason", "label_file", "recorded_completion", "recorded_scores",
)  # fmt: skip
# What makes an answer the one that it is. Saved calibrators hold hashes of these, so the list may not change.
SIGNED = (
    "question", "context", "options", "category", "features", "answer",
    "recorded_reply", "recorded_samples", "recorded_scores", "recorded_completion", "recorded_probabilities",
)  # fmt: skip

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Rows:
    frame: pl.DataFrame  # in key order: the answer, its example's columns, `hidden`, and each `score_<method>`
    vectors: NDArray[np.float32]  # each row's question

    @classmethod
    def of(
        cls,
        examples: pl.DataFrame,
        answers: pl.DataFrame,
        embeddings: pl.DataFrame,
        scores: pl.DataFrame | None = None,
        generations: pl.DataFrame | None = None,
    ) -> "Rows":
        """Every answer that there is. A call that gave none has nothing to calibrate."""
        frame = answers.sort(ANSWER_KEY)
        if scores is not None:
            # Every method has a row for every answer, so sorting lines them up.
            parts = scores.sort("method", *ANSWER_KEY).partition_by("method")
            if parts and not parts[0]["example_id"].equals(frame["example_id"]):
                raise CalibrantError("scores is older than answers. Materialise it too.")
            frame = frame.hstack([part["answer_score"].alias(SCORE_PREFIX + part["method"][0]) for part in parts])
        if generations is not None and generations["hidden"].count():
            states = generations.select(*ANSWER_KEY, "hidden").drop_nulls()
            frame = frame.join(states, on=ANSWER_KEY, how="left", maintain_order="left")
        else:
            frame = frame.with_columns(hidden=pl.lit(None, VECTOR))
        for other in (examples.drop("recorded_embedding"), embeddings):
            frame = frame.join(other, on="example_id", maintain_order="left")
        frame = frame.drop_nulls("answer")
        matrix = as_matrix(frame.drop_in_place("vector"))
        return cls(frame, matrix / np.linalg.norm(matrix, axis=1, keepdims=True))  # a file's own may have any length

    def __len__(self) -> int:
        return self.frame.height

    def where(self, wanted: pl.Expr | Mask) -> "Rows":
        mask = self.frame.select(wanted).to_series().to_numpy() if isinstance(wanted, pl.Expr) else wanted
        return self if mask.all() else Rows(self.frame.filter(mask), self.vectors[mask])

    @property
    def correct(self) -> Mask:
        return self.frame["correct"].to_numpy()

    @property
    def weights(self) -> NDArray[np.float64]:
        """With a mean of 1. A row without a weight stands for itself."""
        weights = self.frame["weight"].fill_null(1).to_numpy()
        return np.asarray(weights / weights.mean())

    @property
    def audited(self) -> Mask:
        return self.frame["audited"].fill_null(False).to_numpy()

    @property
    def methods(self) -> list[str]:
        """The methods that have scored any of these rows."""
        columns = (column for column in self.frame if column.name.startswith(SCORE_PREFIX))
        return [column.name.removeprefix(SCORE_PREFIX) for column in columns if column.count()]

    @property
    def features(self) -> list[str]:
        """The user's own columns."""
        names = self.frame["features"].map.keys().explode().drop_nulls().unique().sort()
        return [FEATURE_PREFIX + name for name in names]

    @cached_property
    def chosen(self) -> pl.Series:
        """The place of each answer among its labels, where it has any."""
        if not self.frame["labels"].count():
            return pl.Series(dtype=pl.Int64).clear(len(self))
        pairs = zip(canonical_labels(self.frame, "answer"), self.frame["labels"].to_list(), strict=True)
        return pl.Series([labels.index(label) if labels and label else None for label, labels in pairs], dtype=pl.Int64)

    @cached_property
    def _answer_text(self) -> pl.Series:
        return self.frame["options"].list.get(self.chosen, null_on_oob=True).fill_null(self.frame["answer"])

    def text(self, name: str) -> pl.Series:
        """A field by the name that users know. An answer that picks an option is that option's text."""
        if name.startswith(FEATURE_PREFIX):
            return self.frame["features"].map.get(name.removeprefix(FEATURE_PREFIX))
        if name == "answer":
            return self._answer_text
        return self.frame["recorded_reply" if name == "reply" else name].cast(TEXT)

    def number(self, name: str) -> NDArray[np.float64]:
        """A score or a feature, with NaN where there is none."""
        if name.startswith(SCORE_PREFIX):
            return self.frame[name].to_numpy() if name in self.frame else np.full(len(self), np.nan)
        written = self.text(name).str.replace(",", ".").str.strip_chars_end("% ")
        numbers = written.cast(NUMBER, strict=False).to_numpy()
        return np.where(np.isfinite(numbers), numbers, np.nan)

    @cached_property
    def signatures(self) -> pl.Series:
        """For each row, a number that changes when its question or answer does, and not with its label."""
        parts = [
            pl.Series(dtype=TEXT),
            *(pl.Series(part.write_ndjson().split("\n")[:-1]) for part in self.frame.select(SIGNED).iter_slices()),
        ]
        return integer_hashes(pl.concat(parts)).alias("signature")

    def fingerprint(self) -> str:
        """Of all that a fit reads."""
        facts = self.frame.drop(NOT_READ).select(column.name for column in self.frame.drop(NOT_READ) if column.count())
        digest = hashlib.sha256(self.vectors.tobytes())
        for part in facts.iter_slices():
            digest.update(part.write_ndjson().encode())
        return digest.hexdigest()


def as_matrix(vectors: pl.Series) -> NDArray[np.float32]:
    return vectors.explode().to_numpy().reshape(len(vectors), -1) if len(vectors) else np.empty((0, 0), np.float32)


def embed(examples: pl.DataFrame, encode: Callable[[list[str]], NDArray[np.float32]]) -> pl.DataFrame:
    """The rows of `embeddings`."""
    if examples["recorded_embedding"].count():
        return examples.select("example_id", vector="recorded_embedding")
    texts = examples.select(EMBEDDED).to_series()
    return examples.select("example_id", vector=pl.Series(encode(texts.to_list())).arr.to_list())
