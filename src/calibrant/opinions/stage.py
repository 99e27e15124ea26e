"""The calibrator's last stage, which corrects a probability by the second opinions that a row has.

No earlier stage reads them, so a row without any is calibrated too.
"""

from typing import Any

import numpy as np
import polars as pl

from calibrant.calibration.calibrator import ALONE, CalibratorVersion
from calibrant.calibration.classifiers import Floats
from calibrant.calibration.missing import names_by_row
from calibrant.calibration.rows import Rows
from calibrant.calibration.stages import Stage
from calibrant.datasets.layout import OPINION_PREFIX, SCORE_PREFIX
from calibrant.metrics.summary import WITHOUT_OPINIONS_SLICE
from calibrant.opinions.gathering import ask_opinions, beside_answers, recorded_opinions
from calibrant.opinions.model import OpinionModel, has_opinions, opinion_features
from calibrant.opinions.path import join_opinions
from calibrant.opinions.value import worth_asking
from calibrant.scoring.batch import Batch
from calibrant.tables import EXAMPLES, FLAG, TEXT

MISSING_OPINIONS = pl.col("missing_opinions")


class OpinionStage(Stage):
    name = "opinions"
    models: list[OpinionModel]  # those that read the most come first

    @property
    def optional_inputs(self) -> list[str]:
        return sorted({OPINION_PREFIX + name for model in self.models for name in model.names})

    def adjust(self, logits: Floats, rows: Rows, ignored: str | None) -> Floats:
        """Correct each row's logit by the first of the models whose opinions it has."""
        corrected = logits.copy()
        is_left = np.ones(len(rows), bool)
        for model in self.models:
            used = is_left & has_opinions(rows, model.names)
            if used.any() and ignored not in [OPINION_PREFIX + name for name in model.names]:
                features = opinion_features(rows.where(used), logits[used], model.names, model.scores)
                corrected[used] = model.blend.logits(features)
                is_left &= ~used
        return corrected

    def describe(self, rows: Rows) -> list[pl.Series]:
        """Name, for each row, those that it lacks of the largest set of opinions that was fitted on."""
        masks = {name: ~has_opinions(rows, [name]) for name in self.models[0].names}
        return [names_by_row(masks, len(rows)).alias("missing_opinions")]

    def certified(self) -> tuple[pl.Expr, pl.Expr]:
        """A row that lacks an opinion has a guarantee of its own."""
        lacks_one = pl.when(MISSING_OPINIONS.is_not_null())
        return lacks_one.then(pl.lit(WITHOUT_OPINIONS_SLICE)), lacks_one.then(ALONE).otherwise("probability")

    def gather(self, rows: Rows, batch: Batch, fitted: CalibratorVersion) -> Rows:
        """Add the opinions that came with the examples, and those that are worth asking a model for."""
        examples = batch.read(EXAMPLES)
        opinions = recorded_opinions(examples)
        if roles := [role for role in self.optional_inputs if role in batch.models.by_role]:
            is_worth_it = worth_asking(fitted, fitted.probability_model.apply(rows)["probability"])
            examples = examples.join(rows.frame.filter(is_worth_it), on="example_id", how="semi")
        read = {score.name for model in self.models for score in model.scores}
        for role in roles:
            name, prefix = role.removeprefix(OPINION_PREFIX), f"{role}:{SCORE_PREFIX}"
            methods = sorted(score.removeprefix(prefix) for score in read if score.startswith(prefix))
            lacking = examples.join(opinions.filter(opinion=name), on="example_id", how="anti")
            opinions = opinions.vstack(ask_opinions(lacking, name, batch.models.by_role[role], methods, batch))
        opinions = beside_answers(opinions, rows.frame, batch.spec.dataset.judge, batch.models.nli)
        return Rows(join_opinions(rows.frame, opinions), rows.vectors)

    def result_schema(self, reasons: bool) -> dict[str, Any]:
        return {"missing_opinions": TEXT, "ask_opinion": FLAG}

    def add_results(
        self, results: pl.DataFrame, rows: Rows, batch: Batch, fitted: CalibratorVersion, reasons: bool
    ) -> pl.DataFrame:
        alone = results[ALONE] if fitted.is_calibrated else results[ALONE].fill_null(0)
        is_worth_it = worth_asking(fitted, alone) & (results["status"] == "ok")
        return results.with_columns(ask_opinion=MISSING_OPINIONS.is_not_null() & is_worth_it)
