"""`Rows`: the calibrator's input, with each answer joined to its question, its scores and its embedding."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant._internal.column_hashes import integer_hashes
from calibrant.answers.extraction import canonical_labels
from calibrant.answers.kinds import KINDS
from calibrant.datasets.identity import document_ids
from calibrant.datasets.layout import FEATURE_PREFIX, KIND_FIELDS, OPINION_PREFIX, SCORE_PREFIX
from calibrant.errors import CalibrantError
from calibrant.metrics.audit import CHOSEN, LABELLED
from calibrant.scoring.path import path_steps
from calibrant.scoring.registry import CROSS_FITTED_METHODS
from calibrant.tables import ANSWER_KEY, ANSWERS, EMBEDDINGS, EXAMPLES, GENERATIONS, SCORES, TEXT, VECTOR, Table
from calibrant.tables.frames import join_by_example
from calibrant.tables.listing import SCORE_TABLES
from calibrant.values.columns import ThousandsMark, parse_numbers

FIRST_LABELS, FIRST_GROUPS = 10, 5  # that a probability needs, since its fit starts from the prior
MIN_LABELS, MIN_GROUPS = 30, 10  # that a fit with no prior needs
FEW_LABELS = 100  # with fewer, each new one is worth a refit, and a fair comparison of two fits cannot be had
MIN_EFFECTIVE_ROWS = 5
MAX_GROUP_MULTIPLE = 3  # of the median group's size
TRAINING = LABELLED & (pl.col("split") == "train")
HOLDOUT = LABELLED & (pl.col("split") == "holdout")
IS_CROSS_FITTED = pl.col("method").is_in(CROSS_FITTED_METHODS)
# What the answer's calibrator reads of its claims' probabilities.
CLAIM_SCORES = (SCORE_PREFIX + "all_claims_right", SCORE_PREFIX + "weakest_claim")
COLUMNS_NOT_FITTED_ON = (
    "split", "timestamp", "kept", "gold", "judge", "reason", "file", "label_file", "log_deleted",
    "recorded_completion", "recorded_scores", "recorded_opinions", "cost", "document_id", "answer_hash",
    "second_results", "predicted_label", "doubtful_step", "step_doubt",
)  # fmt: skip
# The columns that identify an answer's content. Saved calibrators hold hashes of these, so the list must not change.
SIGNATURE_COLUMNS = (
    "question", "context", "options", "category", "features", "answer",
    "recorded_reply", "recorded_samples", "recorded_scores", "recorded_completion", "recorded_probabilities",
)  # fmt: skip
KINDS_BY_TEXT = {text: name for name, kind in KINDS.items() for text in kind.texts}

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Rows:
    """Answers with everything that a calibrator may read about them, sorted by their key."""

    frame: pl.DataFrame  # the columns of the answer and of its example, `hidden`, each `score_<method>`, any `claims`
    vectors: NDArray[np.float32]  # the embedding of each row's question, of unit length

    @classmethod
    def from_tables(
        cls,
        examples: pl.DataFrame,
        answers: pl.DataFrame,
        embeddings: pl.DataFrame,
        scores: pl.DataFrame | None = None,
        generations: pl.DataFrame | None = None,
    ) -> "Rows":
        """Join the tables into one row for each answer. Calls that gave no answer are left out."""
        frame = with_scores(answers.drop("signature", strict=False), scores)
        if generations is not None and generations["hidden"].count():
            states = generations.select(*ANSWER_KEY, "hidden").drop_nulls()
            frame = frame.join(states, on=ANSWER_KEY, how="left", maintain_order="left")
        else:
            frame = frame.with_columns(hidden=pl.lit(None, VECTOR))
        for other in (examples.drop("recorded_embedding"), embeddings):
            frame = join_by_example(frame, other)
        if (documents := document_ids(frame)).count():
            frame = frame.with_columns(documents)
        frame = frame.drop_nulls("answer")
        vectors = as_matrix(frame.drop_in_place("vector"))
        # Embeddings that came with the user's file may not be normalised.
        return cls(frame, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

    @classmethod
    def read(cls, read: Callable[[Table], pl.DataFrame], with_adapter: bool) -> "Rows":
        """Return the rows of a batch, from all the tables of the path. `with_adapter` adds an adapter's scores."""
        adapted = [read(table).filter(IS_CROSS_FITTED) for table in SCORE_TABLES if with_adapter]
        scores = pl.concat([read(SCORES), *adapted])
        rows = cls.from_tables(read(EXAMPLES), read(ANSWERS), read(EMBEDDINGS), scores, read(GENERATIONS))
        frame = rows.frame
        for table, _, join, _ in path_steps().values():
            if join and (own := read(table)).height:
                frame = join(frame, own)
        return cls(frame, rows.vectors)

    def __len__(self) -> int:
        return self.frame.height

    def where(self, wanted: pl.Expr | Mask) -> "Rows":
        """Return the rows that a Polars condition or a boolean mask selects."""
        mask = self.frame.select(wanted).to_series().to_numpy() if isinstance(wanted, pl.Expr) else wanted
        return self if mask.all() else Rows(self.frame.filter(mask), self.vectors[mask])

    def followed_by(self, others: "Rows") -> "Rows":
        frame = pl.concat([self.frame, others.frame], how="diagonal_relaxed")
        return Rows(frame, np.concat([self.vectors, others.vectors]))

    @property
    def correct(self) -> Mask:
        return self.frame["correct"].to_numpy()

    @property
    def weights(self) -> NDArray[np.float64]:
        """The sample weights, scaled to a mean of 1. A missing weight counts as 1."""
        weights = self.frame["weight"].fill_null(1).to_numpy()
        return np.asarray(weights / weights.mean()) if len(self) else weights

    @cached_property
    def repeat_limit(self) -> int:
        """The most rows that one group may count for in a fit, so that a frequent question cannot rule it."""
        group_sizes = self.frame["group_id"].unique_counts().to_numpy()
        return int(MAX_GROUP_MULTIPLE * np.median(group_sizes)) if len(self) else 0

    @cached_property
    def repeat_discounts(self) -> NDArray[np.float64]:
        """For each row, 1, or less if its group has more rows than `repeat_limit`."""
        discount = (self.repeat_limit / pl.len().over("group_id")).clip(upper_bound=1)
        return self.frame.select(discount).to_series().to_numpy()

    @property
    def fit_weights(self) -> NDArray[np.float64]:
        """The sample weights with repeats discounted. Their sum is the number of rows that they are worth."""
        weights = self.weights * self.repeat_discounts
        return np.asarray(weights * (self.repeat_discounts.sum() / weights.sum()))

    @property
    def audited(self) -> Mask:
        """Which rows were drawn at random for labelling."""
        return self.frame["audited"].fill_null(False).to_numpy()

    @property
    def chosen(self) -> Mask:
        """Which rows are known not to have been drawn at random, such as those with feedback."""
        return self.frame.select(CHOSEN).to_series().to_numpy()

    @property
    def score_columns(self) -> list[str]:
        return [name for name in self.frame.columns if name.startswith(SCORE_PREFIX)]

    @property
    def methods(self) -> list[str]:
        """The methods that have scored any of these rows."""
        return [name.removeprefix(SCORE_PREFIX) for name in self.score_columns if self.frame[name].count()]

    @property
    def opinions(self) -> list[str]:
        """The second opinions that any of these rows have. The column `opinion_<name>` holds the agreement."""
        columns = (column for column in self.frame if column.name.startswith(OPINION_PREFIX) and ":" not in column.name)
        return [column.name.removeprefix(OPINION_PREFIX) for column in columns if column.count()]

    @property
    def has_claims(self) -> bool:
        return "claims" in self.frame and self.frame["claims"].count() > 0

    @property
    def features(self) -> list[str]:
        """The names of the user's own `feature_<name>` columns."""
        names = self.frame["features"].map.keys().explode().drop_nulls().unique().sort()
        return [FEATURE_PREFIX + name for name in names]

    @cached_property
    def chosen_index(self) -> pl.Series:
        """The index of each answer among its row's possible `labels`, or null if it is not one of them."""
        if not self.frame["labels"].count():
            return pl.Series(dtype=pl.Int64).clear(len(self))
        pairs = zip(canonical_labels(self.frame, "answer"), self.frame["labels"].to_list(), strict=True)
        indices = [labels.index(label) if labels and label else None for label, labels in pairs]
        return pl.Series(indices, dtype=pl.Int64)

    @cached_property
    def _answer_text(self) -> pl.Series:
        if not self.frame["options"].count():
            return self.frame["answer"]
        return self.frame["options"].list.get(self.chosen_index, null_on_oob=True).fill_null(self.frame["answer"])

    def text(self, name: str) -> pl.Series:
        """Return a field as text, by the name that users know. An answer that picks an option is that option's text."""
        if name.startswith(FEATURE_PREFIX):
            return self.frame["features"].map.get(name.removeprefix(FEATURE_PREFIX))
        if name == "answer":
            return self._answer_text
        if name in KINDS_BY_TEXT:
            own, kind = KINDS_BY_TEXT[name], KINDS[KINDS_BY_TEXT[name]]
            rows = self.frame.select("kind", *kind.columns).iter_rows(named=True)
            return pl.Series([kind.text(name, row) if row["kind"] == own else None for row in rows], dtype=TEXT)
        return self.frame["recorded_reply" if name == "reply" else name].cast(TEXT)

    def number(self, name: str, thousands_mark: ThousandsMark | None = None) -> NDArray[np.float64]:
        """Return a score or a feature as numbers, with NaN where there is none.

        A feature is stored as text, and `thousands_mark` tells `parse_numbers` how to read it.
        """
        if name.startswith((SCORE_PREFIX, OPINION_PREFIX)):
            return self.frame[name].to_numpy() if name in self.frame else np.full(len(self), np.nan)
        return parse_numbers(self.text(name), thousands_mark)

    @cached_property
    def signatures(self) -> pl.Series:
        """A hash of each row that changes when its question or answer changes, but not when its label does."""
        return signatures_of(self.frame)

    def fingerprint(self) -> str:
        """Return a hash of everything that a fit reads from these rows. Columns that are all null are left out."""
        inputs = self.frame.drop(COLUMNS_NOT_FITTED_ON, strict=False)
        inputs = inputs.select(column.name for column in inputs if column.count())
        digest = hashlib.sha256(self.vectors.tobytes())
        for part in inputs.iter_slices():
            digest.update(part.write_ndjson().encode())
        return digest.hexdigest()


def is_ample(training: Rows) -> bool:
    """Whether the labels are enough for a fit that has no prior to start from."""
    has_enough = len(training) >= MIN_LABELS and training.frame["group_id"].n_unique() >= MIN_GROUPS
    return has_enough and training.correct.min() != training.correct.max() and not why_not_fittable(training)


def why_not_fittable(training: Rows) -> str | None:
    """Say why these rows cannot give probabilities, or return None if they can."""
    if len(training) < FIRST_LABELS:
        return f"{len(training)} training answers have a label that can be used, and it takes {FIRST_LABELS}."
    # Long answers may all have a mistake somewhere, and still have claims to learn from.
    claim_labels = training.frame["claims"].explode().struct.field("correct") if "claims" in training.frame else None
    has_both_by_claim = claim_labels is not None and claim_labels.drop_nulls().n_unique() > 1
    # A few labels may be all alike by chance. Many were probably chosen for it, unless they were drawn at random.
    may_be_chosen = not training.audited.any() and training.frame["example_id"].n_unique() >= MIN_LABELS
    is_alike = training.correct.min() == training.correct.max()
    if is_alike and not has_both_by_claim and (may_be_chosen or training.chosen.all()):
        seen, lacking = ("right", "wrong") if training.correct[0] else ("wrong", "right")
        return f"all {len(training)} labelled training answers are {seen}. Add some {lacking} ones."
    if (groups := training.frame["group_id"].n_unique()) < FIRST_GROUPS:
        return f"the labels fall in {groups} groups, and it takes {FIRST_GROUPS}. Label more distinct questions."
    effective_rows = len(training) / (training.weights**2).mean()
    if effective_rows < MIN_EFFECTIVE_ROWS:
        heaviest = training.frame["example_id"][int(training.weights.argmax())]
        return f"a few rows outweigh all the others. Check the weight and timestamp of {heaviest}."
    return None


def with_scores(answers: pl.DataFrame, scores: pl.DataFrame | None) -> pl.DataFrame:
    """Return the answers, sorted by their key, with a column `score_<method>` for each method."""
    answers = answers.sort(ANSWER_KEY)
    if scores is None:
        return answers
    # Every method has a row for every answer, so sorting lines them up.
    lined_up = scores.select(*ANSWER_KEY, "method", "answer_score").sort(ANSWER_KEY)
    by_method = {method: part for (method,), part in lined_up.partition_by("method", as_dict=True).items()}
    if not all(part["example_id"].equals(answers["example_id"]) for part in by_method.values()):
        raise CalibrantError("The table scores is older than the table answers. Materialise scores too.")
    return answers.hstack([by_method[name]["answer_score"].alias(SCORE_PREFIX + name) for name in sorted(by_method)])


def signatures_of(answers: pl.DataFrame) -> pl.Series:
    """Return a hash of each answer's content. `answers` must be joined with their examples."""
    json_lines = [pl.Series(dtype=TEXT)]  # so that there is something to concatenate if there are no rows
    for part in answers.iter_slices():
        lines = pl.Series(part.select(SIGNATURE_COLUMNS).write_ndjson().split("\n")[:-1])
        # These count only where a row has them, so the hash of any other row is as it always was.
        further = [pl.lit(name) + pl.col(name) for name in KIND_FIELDS]
        json_lines.append(part.select(pl.concat_str(lines, *further, ignore_nulls=True)).to_series())
    return integer_hashes(pl.concat(json_lines)).alias("signature")


def as_matrix(vectors: pl.Series) -> NDArray[np.float32]:
    """Convert a series of lists of equal length to an array of shape (n_rows, n_dimensions)."""
    if not len(vectors):
        return np.empty((0, 0), np.float32)
    return vectors.explode().to_numpy().reshape(len(vectors), -1)
