"""A fitted calibrator: what it reads, and how it turns that into a probability."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from calibrant.calibration.classifiers import Blend, Classifier, Floats, sigmoid
from calibrant.calibration.inputs import Inputs
from calibrant.calibration.neighbors import Neighbors, Reference, group_codes
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.saved import Array, Saved
from calibrant.calibration.signals import Signal, Trained
from calibrant.config import Decisions
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.tables import ANSWER_KEY, FLAG, NUMBER, TEXT

UNFAMILIAR_SHARE = 0.01
PREDICTED = {"probability": NUMBER, "probability_partly_right": NUMBER, "probability_wrong": NUMBER, "unfamiliar": FLAG}


class ProbabilityModel(Saved):
    reference: Reference
    signals: list[Signal]
    typical: Array  # each column's mean over the training rows
    bounds: tuple[Array, Array]  # and its range, beyond which a linear classifier has nothing to go on
    blend: Blend
    grader: Classifier | None  # of partly right against wrong
    familiar_from: float  # a similarity to the nearest reference question

    @classmethod
    def of(
        cls,
        reference: Reference,
        signals: list[Signal],
        features: Floats,
        blend: Blend,
        nearest: Any,
        grader: Classifier | None = None,
    ) -> "ProbabilityModel":
        """`features` are the training rows', and `nearest` has each one's similarity to its nearest neighbour."""
        least = float(np.quantile(nearest, UNFAMILIAR_SHARE, method="lower"))
        return cls(
            reference=reference,
            signals=signals,
            typical=features.mean(0),
            bounds=(features.min(0), features.max(0)),
            blend=blend,
            grader=grader,
            familiar_from=least,
        )

    def read(self, rows: Rows) -> tuple[Floats, list[str], Neighbors]:
        """The rows' features, the name of each column's signal, and the rows' neighbours."""
        found = self.reference.search(rows.vectors, group_codes(rows))
        parts = [(signal.name, signal.of(rows, found)) for signal in self.signals]
        features = np.column_stack([columns for _, columns in parts])
        owners = [name for name, columns in parts for _ in range(columns.shape[1])]
        return np.where(np.isnan(features), self.typical, features.clip(*self.bounds)), owners, found

    def apply(self, rows: Rows) -> pl.DataFrame:
        if not len(rows):
            return pl.DataFrame(schema=PREDICTED)
        features, _, found = self.read(rows)
        partly = sigmoid(self.grader.logits(features)) if self.grader else None
        # A question of the reference set is not its own neighbour, but it is familiar.
        nearest = np.where(np.isin(group_codes(rows), self.reference.groups), 1, found.similarities[:, 0])
        return self.describe(sigmoid(self.blend.logits(features)), partly, nearest)

    def describe(self, right: Floats, partly_if_not: Floats | None, nearest: Any) -> pl.DataFrame:
        share = np.nan if partly_if_not is None else partly_if_not
        columns = [right, (1 - right) * share, (1 - right) * (1 - share), nearest < self.familiar_from]
        return pl.DataFrame(dict(zip(PREDICTED, columns, strict=True)), PREDICTED, nan_to_null=True)


class CrossValidatedModel(NamedTuple):
    probability_model: ProbabilityModel
    out_of_fold: pl.DataFrame  # as `Predictor.apply` gives it, for each training row
    cv_losses: dict[str, float]


class Certificate(Saved):
    """A row of `thresholds`."""

    target_error: float
    confidence: float
    n: int
    threshold: float | None = None
    coverage: float = 0
    observed_error: float | None = None
    labels_missing: int | None = None
    reason: str | None = None


class Ablation(Saved):
    """A row of `ablations`, less its savings."""

    left_out: str
    methods: list[str]
    auroc: float | None
    log_loss: float
    loss_change: float
    loss_change_low: float
    loss_change_high: float


class TrainingRecord(Saved):
    """The training rows: what each was, and what a fit that had not seen it made of it."""

    example_id: list[str]
    answer_index: Array
    question: list[str]  # cut short, like the answer: they are only shown
    answer: list[str]
    correct: Array
    out_of_fold: dict[str, Array]
    signature: Array | None = None  # the first release saved none

    @property
    def keys(self) -> pl.DataFrame:
        return pl.DataFrame({"example_id": self.example_id, "answer_index": self.answer_index})

    def look_up(self, rows: Rows) -> pl.DataFrame:
        """For each row, the label that was `fitted_on` and the out-of-fold values. Null if it is new or has changed."""
        known = {"example_id": self.example_id, "answer_index": self.answer_index}
        if self.signature is not None:
            known["signature"] = self.signature
        past = pl.DataFrame({**known, "fitted_on": self.correct, **self.out_of_fold}, nan_to_null=True)
        keys = rows.frame.select(ANSWER_KEY).with_columns(rows.signatures)
        return keys.join(past, on=list(known), how="left", maintain_order="left")

    def has_labels(self, rows: Rows) -> Mask:
        """Which rows were fitted on just as they are now."""
        return (self.look_up(rows)["fitted_on"] == rows.frame["correct"]).fill_null(False).to_numpy()


class CalibratorVersion(Saved):
    """All that a version's folder holds."""

    version: int
    inputs: Inputs
    probability_model: ProbabilityModel = Field(alias="predictor")
    published: ProbabilityModel | None  # for comparison, unless it is the predictor itself
    trained: dict[str, Trained]
    decisions: Decisions
    certificates: list[Certificate]  # the first is for the target that was set
    ablations: list[Ablation]
    training_record: TrainingRecord = Field(alias="past")

    def predict(self, rows: Rows) -> pl.DataFrame:
        return (
            rows.frame.select(ANSWER_KEY).hstack(self.probability_model.apply(rows)).hstack([self.missing_scores(rows)])
        )

    def held_out_probabilities(self, rows: Rows) -> Floats:
        """Each row's probability, owing nothing to its own label."""
        probabilities = self.training_record.look_up(rows)["probability"].to_numpy().copy()
        unseen = np.isnan(probabilities)
        probabilities[unseen] = self.probability_model.apply(rows.where(unseen))["probability"].to_numpy()
        return probabilities

    def missing_scores(self, rows: Rows) -> pl.Series:
        scores = {method: rows.number(SCORE_PREFIX + method) for method in self.inputs.methods}
        scores |= {
            method: each.of(rows)[:, 0] for method, each in self.trained.items() if method in scores and len(rows)
        }
        missing = [[method for method, values in scores.items() if np.isnan(values[at])] for at in range(len(rows))]
        return pl.Series("missing_scores", [", ".join(methods) or None for methods in missing], TEXT)

    def decision(self) -> pl.Expr:
        """By the certified threshold, or else the least expected cost. A refusal always goes to a person."""
        costs, right = self.decisions, pl.col("probability")
        if self.certificates:
            sure = right >= pl.lit(self.certificates[0].threshold, NUMBER)
        else:
            partly = pl.col("probability_partly_right").fill_null(0)
            partly_cost = costs.wrong_cost if costs.partly_right_cost is None else costs.partly_right_cost
            sure = (1 - right - partly) * costs.wrong_cost + partly * partly_cost <= costs.escalation_cost
        answer = sure & (pl.col("status") == "ok")
        return pl.when(answer).then(pl.lit("answer")).otherwise(pl.lit("escalate")).alias("decision")
