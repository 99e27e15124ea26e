"""A fitted calibrator: what it reads, and how it turns that into a probability."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from calibrant._internal.column_hashes import uniform
from calibrant.calibration.classifiers import Blend, Classifier, Floats, sigmoid
from calibrant.calibration.inputs import Inputs
from calibrant.calibration.missing import is_missing, names_by_row, needed_inputs
from calibrant.calibration.neighbors import Neighbors, Reference
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.saved import Array, Saved
from calibrant.calibration.signals import NormalScore, Signal, Trained
from calibrant.calibration.slices import slice_by
from calibrant.calibration.stages import SavedStage, Stage
from calibrant.config import Decisions
from calibrant.datasets.layout import FEATURE_PREFIX, SCORE_PREFIX
from calibrant.metrics.summary import WITHOUT_OPINIONS_SLICE
from calibrant.tables import ANSWER_KEY, FLAG, NUMBER, TEXT

UNFAMILIAR_SHARE = 0.01
DIGITS = 10  # of a probability that count for its percentile. The last few may depend on its batch
ALONE = "probability_alone"  # a further column of the predictions, if the model has optional inputs
LACKING = "lacking"  # another, which names the needed inputs that the row lacks
PREDICTED = {"probability": NUMBER, "probability_partly_right": NUMBER, "probability_wrong": NUMBER, "unfamiliar": FLAG}


class ProbabilityModel(Saved):
    """Turns rows into features, and those into the probability that each answer is right."""

    reference: Reference
    signals: list[Signal]
    typical: Array  # each feature's mean over the training rows, which fills in a missing value
    bounds: tuple[Array, Array]  # each feature's range in training; values outside it are clipped
    blend: Blend
    grader: Classifier | None  # tells partly right answers from wrong ones, where labels have grades
    familiar_from: float  # a question whose nearest neighbour is less similar than this is `unfamiliar`
    systems: list[str] = Field(default_factory=list)  # those of the newest training rows, the commonest first
    # Where several systems wrote the training rows, the slope and intercept that each applies to the blend's logit.
    system_scalings: dict[str, tuple[float, float]] = Field(default_factory=dict)
    stages: list[SavedStage] = Field(default_factory=list)
    needed: list[str] = Field(default_factory=list)  # inputs that it has not learnt to do without
    is_calibrated: bool = True  # if not, it was made without labels. Its numbers then only rank, and are never shown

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
        familiar_from = float(np.quantile(nearest, UNFAMILIAR_SHARE, method="lower"))
        # A normal score's range is the traffic's, which a few labels do not span. Those columns come last.
        n_clipped = features.shape[1] - sum(isinstance(signal, NormalScore) for signal in signals)
        slack = np.where(np.arange(features.shape[1]) < n_clipped, 0, np.inf)
        return cls(
            reference=reference,
            signals=signals,
            typical=features.mean(0),
            bounds=(features.min(0) - slack, features.max(0) + slack),
            blend=blend,
            grader=grader,
            familiar_from=familiar_from,
        )

    def with_stage(self, stage: Stage) -> "ProbabilityModel":
        return self.model_copy(update={"stages": [*self.stages, stage]})

    def needing(self, names: Iterable[str], training: Rows) -> "ProbabilityModel":
        """Return the model, knowing which of these inputs its training rows have not taught it to do without."""
        return self.model_copy(update={"needed": needed_inputs(names, training, self.signals)})

    def lacking(self, rows: Rows) -> pl.Series:
        """Name, for each row, the needed inputs that it lacks."""
        masks = self.lacking_masks(rows)
        for stage in self.stages:
            masks |= stage.lacking(rows)
        return names_by_row(masks, len(rows)).alias(LACKING)

    def lacking_masks(self, rows: Rows) -> dict[str, Mask]:
        """Return the rows that lack each input which the blend itself needs."""
        return {name: is_missing(rows, name, self.signals) for name in self.needed}

    def is_ranked(self, rows: Rows, lacking: pl.Series) -> Mask:
        """Return which rows get a percentile: those with a probability or, before there are labels, with any score."""
        if self.is_calibrated:
            return lacking.is_null().to_numpy()
        rows, has_score = self.prepare(rows), np.zeros(len(rows), bool)
        for name in (*(signal.name for signal in self.signals), *self.optional_inputs):
            has_score |= ~np.isnan(rows.number(name))
        return has_score

    def prepare(self, rows: Rows) -> Rows:
        for stage in self.stages:
            rows = stage.prepare(rows)
        return rows

    def read(self, rows: Rows) -> tuple[Floats, list[str], Neighbors]:
        """Return the rows' features, the name of each column's signal, and the rows' neighbours."""
        neighbors = self.reference.search(rows.vectors, self.reference.groups_of(rows))
        parts = [(signal.name, signal.of(rows, neighbors)) for signal in self.signals]
        features = np.hstack([np.empty((len(rows), 0)), *(columns for _, columns in parts)])
        owners = [name for name, columns in parts for _ in range(columns.shape[1])]
        return np.where(np.isnan(features), self.typical, features.clip(*self.bounds)), owners, neighbors

    def apply(self, rows: Rows) -> pl.DataFrame:
        """Return the `PREDICTED` columns for each row."""
        if not len(rows):
            return pl.DataFrame(schema=PREDICTED | ({ALONE: NUMBER} if self.optional_inputs else {}))
        rows = self.prepare(rows)
        features, _, neighbors = self.read(rows)
        partly = sigmoid(self.grader.logits(features)) if self.grader else None
        # A question of the reference set is not its own neighbour, but it is familiar.
        is_known = np.isin(self.reference.groups_of(rows), self.reference.groups)
        nearest = np.where(is_known, 1, neighbors.similarities.max(axis=1, initial=-1))
        if self.systems:
            nearest = np.where(self._system_of(rows).is_in([*self.systems, *self.system_scalings]), nearest, -np.inf)
        alone, logits = self._logits(features, rows)
        predicted = self.describe(sigmoid(logits), partly, nearest)
        if not self.is_calibrated:
            predicted = predicted.with_columns(unfamiliar=pl.lit(None, FLAG))
        return predicted.hstack([pl.Series(ALONE, sigmoid(alone))]) if self.optional_inputs else predicted

    @property
    def optional_inputs(self) -> list[str]:
        return [name for stage in self.stages for name in stage.optional_inputs]

    def logits(self, features: Floats, rows: Rows, ignored: str | None = None) -> Floats:
        """Return the final logits. The stages go without the signal that is `ignored`."""
        return self._logits(features, rows, ignored)[1]

    def _logits(self, features: Floats, rows: Rows, ignored: str | None = None) -> tuple[Floats, Floats]:
        """Return the logits without any optional input, and the final ones."""
        logits = self.blend.logits(features)
        if self.system_scalings:
            slopes, intercepts = np.array([self.system_scalings.get(name, (1, 0)) for name in self._system_of(rows)]).T
            logits = slopes * logits + intercepts
        alone = logits
        for stage in self.stages:
            logits = stage.adjust(logits, rows, ignored)
            alone = alone if stage.optional_inputs else logits
        return alone, logits

    def _system_of(self, rows: Rows) -> pl.Series:
        """A row that names no system is taken to be from the current one."""
        return rows.frame["system"].fill_null(self.systems[0])

    def describe(self, right: Floats, partly_if_not: Floats | None, nearest: Any) -> pl.DataFrame:
        """Make the `PREDICTED` columns. `partly_if_not` is the chance of being partly right, if not fully right."""
        share = np.nan if partly_if_not is None else partly_if_not
        columns = [right, (1 - right) * share, (1 - right) * (1 - share), nearest < self.familiar_from]
        return pl.DataFrame(dict(zip(PREDICTED, columns, strict=True)), PREDICTED, nan_to_null=True)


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
    slice: str | None = None
    target_by: str | None = None  # the column of its slice. Without a slice, it sums up those of that column

    @property
    def own_slice(self) -> str:
        """The slice of the traffic that it is for, with second opinions or without. It is blank for all."""
        return (self.slice or "").removeprefix(WITHOUT_OPINIONS_SLICE).removeprefix(", ")

    def tightened_to(self, stricter: "Certificate | None") -> "Certificate":
        if not stricter or self.threshold is None or (stricter.threshold or np.inf) <= self.threshold:
            return self
        return stricter.model_copy(update={"slice": self.slice, "target_by": self.target_by})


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
    """The training rows, each with its label and the predictions of a fit that left it out."""

    example_id: list[str]
    answer_index: Array
    question: list[str | None]  # cut short, like the answer, since they are only shown. None if not stored
    answer: list[str | None]
    correct: Array
    out_of_fold: dict[str, Array]
    signature: Array | None = None  # format 1 had none

    @property
    def keys(self) -> pl.DataFrame:
        return pl.DataFrame({"example_id": pl.Series(self.example_id, dtype=TEXT), "answer_index": self.answer_index})

    def look_up(self, rows: Rows) -> pl.DataFrame:
        """Return each row's out-of-fold values, and as `fitted_on` its label then. Null for a new or changed row."""
        known: dict[str, Any] = self.keys.to_dict()
        if self.signature is not None:
            known["signature"] = self.signature
        record = pl.DataFrame({**known, "fitted_on": self.correct, **self.out_of_fold}, nan_to_null=True)
        keys = rows.frame.select(ANSWER_KEY).with_columns(rows.signatures)
        return keys.join(record, on=list(known), how="left", maintain_order="left")

    def has_labels(self, rows: Rows) -> Mask:
        """Return, for each row, whether it was fitted on unchanged and with its present label."""
        return (self.look_up(rows)["fitted_on"] == rows.frame["correct"]).fill_null(False).to_numpy()


class CrossValidatedModel(NamedTuple):
    """A model fitted on all training rows, with what fits that left each row out made of it."""

    probability_model: ProbabilityModel
    rows: Rows  # as the blend read them
    out_of_fold: pl.DataFrame  # as `ProbabilityModel.apply` gives it, for each of the rows
    cv_losses: dict[str, float]
    suspect_signals: Sequence[str] = ()
    ablations: Sequence[Ablation] = ()
    certificates: Sequence[Certificate] = ()  # if a stage has made its own
    parts: Mapping[str, "CrossValidatedModel"] = {}  # by stage, the fits of parts that have labels of their own

    def record(self, others: Mapping[str, Floats] | None = None, shown_chars: int = 0) -> TrainingRecord:
        """Return the record of its rows, with any `others` as further out-of-fold values."""
        text = pl.when(shown_chars > 0).then(pl.col("question", "answer").str.head(shown_chars))
        return TrainingRecord(
            **self.rows.frame.select("example_id", text).to_dict(as_series=False),
            answer_index=self.rows.frame["answer_index"].to_numpy(),
            correct=self.rows.correct,
            out_of_fold={**{column.name: column.to_numpy() for column in self.out_of_fold}, **(others or {})},
            signature=self.rows.signatures.to_numpy(),
        )


class Fitted(Saved):
    """A model of answers, or of their parts, with the rows that it was fitted on and what is certified for it."""

    probability_model: ProbabilityModel
    training_record: TrainingRecord
    certificates: list[Certificate]  # the first is for the target that was set
    traffic: Array | None = None  # the probabilities of a sample of the traffic, in ascending order

    @property
    def is_calibrated(self) -> bool:
        return self.probability_model.is_calibrated

    def percentiles(self, probabilities: Floats, rows: Rows, lacking: pl.Series) -> pl.Series:
        """Return the share of the traffic that has a lower probability than each row."""
        shares = np.full(len(rows), np.nan)
        if self.traffic is not None and len(self.traffic):
            below, up_to = (self.traffic.searchsorted(probabilities.round(DIGITS), side) for side in ("left", "right"))
            # Rows that tie are spread over their range by a hash of their text, or no share of them could be escalated.
            texts = rows.frame["question"] + rows.frame["answer"]
            place = uniform(texts, "tie").to_numpy() if (up_to > below).any() else 0
            is_ranked = self.probability_model.is_ranked(rows, lacking)
            shares[is_ranked] = (below + place * (up_to - below))[is_ranked] / len(self.traffic)
        return pl.Series("percentile", shares, nan_to_null=True)

    def withhold(self, predicted: pl.DataFrame) -> pl.DataFrame:
        """Return predictions without the probabilities that would be guesses, for want of an input or of labels."""
        is_known = pl.col(LACKING).is_null() & self.is_calibrated
        return predicted.with_columns(pl.when(is_known).then(pl.col("^.*probability.*$")).name.keep())

    def held_out_probabilities(self, rows: Rows) -> Floats:
        """Return each row's probability from a fit that did not see its label."""
        probabilities = self.training_record.look_up(rows)["probability"].to_numpy().copy()
        unseen = np.isnan(probabilities)
        probabilities[unseen] = self.probability_model.apply(rows.where(unseen))["probability"].to_numpy()
        return probabilities


class CalibratorVersion(Fitted):
    """One fitted version of the calibrator: everything that its folder holds."""

    version: int
    inputs: Inputs
    published: ProbabilityModel | None  # for comparison, unless it is the model in use
    trained: dict[str, Trained]
    decisions: Decisions
    people_only: bool = False  # as `hedging.people_only`, for `Calibrator.hedge`
    shows_text: bool = True  # whether `explain` may look up the text of similar questions in the warehouse
    # Why the certificates do not hold for the traffic as it now is. While this is set, every answer is escalated.
    void_reason: str | None = None
    ablations: list[Ablation]
    # Where served answers broke the promise, what the labels since then allow. The key is a slice, or blank for all.
    tightened: dict[str, Certificate] = Field(default_factory=dict)
    previews: list[Certificate] = Field(default_factory=list)  # for the usual targets, if none is set
    traffic_fingerprint: str | None = None  # of the rows behind `traffic`

    @property
    def parts(self) -> dict[str, "CalibratorVersion"]:
        """By the name of each stage that scores the answers' parts, this version as a calibrator of those."""
        stages = self.probability_model.stages
        return {
            stage.name: self.model_copy(update={**dict(stage.inner), "tightened": {}})
            for stage in stages
            if stage.inner
        }

    @property
    def certificates_in_force(self) -> list[Certificate]:
        if not self.void_reason:
            return [
                each.tightened_to(self.tightened.get("")).tightened_to(self.tightened.get(each.own_slice))
                if each.target_error == self.decisions.target_error
                else each
                for each in self.certificates
            ]
        kept = {"target_error", "confidence", "n", "slice", "target_by"}
        return [
            Certificate(**certificate.model_dump(include=kept), reason=self.void_reason)
            for certificate in self.certificates
        ]

    def predict(self, rows: Rows) -> pl.DataFrame:
        """Return each row's key, its `PREDICTED` columns, its percentile, and what it lacks."""
        return self.complete(rows.frame.select(ANSWER_KEY).hstack(self.probability_model.apply(rows)), rows)

    def complete(self, predicted: pl.DataFrame, rows: Rows) -> pl.DataFrame:
        """Add `percentile`, `missing_scores`, LACKING and the stages' columns to the rows' predictions."""
        model = self.probability_model
        lacking = model.lacking(rows)
        percentiles = self.percentiles(predicted["probability"].to_numpy(), rows, lacking)
        of_stages = [column for stage in model.stages for column in stage.describe(rows)]
        predicted = predicted.with_columns(target_slice=self._target_slices(rows))
        return self.withhold(predicted.hstack([percentiles, self.missing_scores(rows), lacking, *of_stages]))

    def _target_slices(self, rows: Rows) -> pl.Series:
        """Return the slice whose certificate decides each row: its own by `target_by`, or one that is broken."""
        if self.decisions.target_by:
            return slice_by(rows, self.decisions.target_by)
        found = pl.Series(dtype=TEXT).clear(len(rows))
        for each in self.certificates:
            if each.target_by:
                found = found.zip_with(slice_by(rows, each.target_by) != each.own_slice, pl.Series([each.own_slice]))
        return found

    def missing_scores(self, rows: Rows) -> pl.Series:
        """Name, for each row, the calibrator's scores and required features that it lacks."""
        features = [name for name in self.inputs.required if name.startswith(FEATURE_PREFIX)]
        signals = [*self.probability_model.signals, *self.trained.values()]
        masks = {
            name.removeprefix(SCORE_PREFIX): is_missing(rows, name, signals)
            for name in (*(SCORE_PREFIX + method for method in self.inputs.methods), *features)
        }
        return names_by_row(masks, len(rows)).alias("missing_scores")
