"""The claims' stages of a calibrator: their probabilities, which the answer's blend reads, and ceilings after it."""

from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from calibrant.answers.kinds import KINDS
from calibrant.calibration.calibrator import CalibratorVersion, Fitted
from calibrant.calibration.explaining import REASONS
from calibrant.calibration.inputs import Inputs
from calibrant.calibration.new_rows import NewRows
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.stages import Stage
from calibrant.claims.predictions import UNSPLIT, predict_claims, unsplit
from calibrant.claims.rows import claim_rows, with_claim_scores, with_flaws
from calibrant.claims.signals import CLAIM_JUDGE, SPLITTER
from calibrant.claims.tables import CLAIM_SIGNALS, CLAIMS
from calibrant.config import Dataset
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.scoring.batch import Batch, Models
from calibrant.scoring.grading import JUDGE_METHOD
from calibrant.tables import TEXT

FROM_ANSWERS = "from_answer_labels"  # the name of that classifier
SHOWN_COLUMNS = (
    "claim_index", "field", "text", "start", "end", "probability", "decision", "evidence", "decision_reason",
    "percentile",
)  # fmt: skip
REMEDY = ", or use `calibrant predict`, which asks that model."


class ClaimStage(Stage):
    name = CLAIMS.name
    fitted: Fitted | None = None  # None if no answer had any claim
    usual_fields: dict[str, list[str]] = Field(default_factory=dict)  # of records
    given_scores: list[str] = Field(default_factory=list)  # those that claims came with, or that a judge gave them

    @property
    def inner(self) -> Fitted | None:
        return self.fitted

    def with_inner(self, inner: Fitted) -> Stage:
        return self.model_copy(update={"fitted": inner})

    def parts_of(self, rows: Rows) -> Rows | None:
        return claim_rows(rows) if rows.has_claims else None

    @property
    def note(self) -> str | None:
        if not (self.fitted and self.fitted.is_calibrated):
            return "Claims have no probabilities, since too few have a label. A gold answer labels none of them."
        if FROM_ANSWERS in self.fitted.probability_model.blend.weights:
            return (
                "The claims' probabilities are inferred from the labels of whole answers. They rank claims, but their "
                "level cannot be checked until wrong answers have `spans`, or labels by claim."
            )
        return None

    def prepare(self, rows: Rows) -> Rows:
        if not (self.fitted and rows.has_claims):
            return rows
        claims = claim_rows(rows)
        probabilities = self.fitted.probability_model.apply(claims)["probability"].to_numpy()
        return with_flaws(with_claim_scores(rows, claims, probabilities), claims, self.usual_fields)

    def lacking(self, rows: Rows) -> dict[str, Mask]:
        masks = unsplit(rows)
        if self.fitted and self.fitted.probability_model.needed and rows.has_claims:
            claims = claim_rows(rows)
            for name, lacks in self.fitted.probability_model.lacking_masks(claims).items():
                masks[f"a claim's {name}"] = np.isin(np.arange(len(rows)), claims.frame["parent"].filter(lacks))
        return masks

    def check(self, new: NewRows, inputs: Inputs, models: Models) -> None:
        """What came with the training claims, or what a language model gave them, must be given or asked for."""
        if _needs_splitter(inputs.dataset, models) and "claims" not in new.fields:
            raise new.sheet.lacks(f"claims, which a model made in training. Give them{REMEDY}")
        needed = self.fitted.probability_model.needed if self.fitted else []
        for name in sorted(set(self.given_scores).intersection(needed)):
            is_verdict = name == SCORE_PREFIX + JUDGE_METHOD.name and inputs.dataset.claims.judge
            if is_verdict and models.ask(CLAIM_JUDGE):
                continue
            problem = f"a {name} for each claim. Give each one{REMEDY if is_verdict else '.'}"
            if "claims" not in new.fields and "claims" not in inputs.optional:
                raise new.sheet.lacks(problem)
            keys = pl.element().struct.field("scores").list.eval(pl.element().struct.field("key"))
            has_it = keys.list.contains(name.removeprefix(SCORE_PREFIX)).fill_null(False)
            new.refuse(~pl.col("recorded_claims").list.eval(has_it).list.all(), f"it lacks {problem}")

    def gather(self, rows: Rows, batch: Batch, fitted: CalibratorVersion) -> Rows:
        if not _needs_splitter(batch.spec.dataset, batch.models):
            return rows
        # A row's sentences are not the claims that it was fitted on.
        return Rows(rows.frame.with_columns(pl.col("recorded_claims").is_null().alias(UNSPLIT)), rows.vectors)

    def result_schema(self, reasons: bool) -> dict[str, Any]:
        claim = {name: CLAIMS.schema[name] for name in SHOWN_COLUMNS}
        signals = {"signals": REASONS["signals"]} if reasons else {}
        return {"claims": pl.List(pl.Struct(claim | signals)), "filtered": TEXT}

    def add_results(
        self, results: pl.DataFrame, rows: Rows, batch: Batch, fitted: CalibratorVersion, reasons: bool
    ) -> pl.DataFrame:
        """Add each answer's `claims`, and as `filtered` what remains of it without those that are escalated."""
        claims = predict_claims(
            fitted, rows, batch.read(CLAIM_SIGNALS), self.usual_fields, are_new=True, reasons=reasons
        )
        shown = [*SHOWN_COLUMNS, *(["signals"] if reasons else [])]
        results = results.join(claims.group_by("example_id").agg(claims=pl.struct(shown)), on="example_id", how="left")
        filtered = []
        for kind, answer, own in results.select("kind", "answer", "claims").iter_rows():
            kept = [claim for claim in own or [] if claim["decision"] == "answer"]
            filtered.append(KINDS[kind].keep(answer, kept) if kept else None)
        return results.with_columns(filtered=pl.Series(filtered, dtype=TEXT))


def _needs_splitter(dataset: Dataset, models: Models) -> bool:
    kind = dataset.task.kind
    return bool(dataset.claims.splitter and kind and KINDS[kind].is_prose) and not models.ask(SPLITTER)
