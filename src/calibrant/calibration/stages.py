"""A `Stage`: what a feature adds to a calibrator, before its blend or after it."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
import polars as pl
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from calibrant.calibration.classifiers import Floats, logit
from calibrant.calibration.inputs import Inputs
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.saved import Saved
from calibrant.registry import feature_modules
from calibrant.scoring.batch import Batch, Models

if TYPE_CHECKING:
    from calibrant.calibration.calibrator import CalibratorVersion, Fitted
    from calibrant.calibration.new_rows import NewRows


class Stage(Saved):
    """A feature declares its own in its module `stage`, and overrides only what it changes."""

    name: ClassVar[str]  # in the saved form

    @property
    def inner(self) -> "Fitted | None":
        """The calibrator of the answers' parts, if the stage has one."""
        return None

    def with_inner(self, inner: "Fitted") -> "Stage":
        return self

    def parts_of(self, rows: Rows) -> Rows | None:
        """Return the rows that `inner` reads, if these answers have any."""
        return None

    @property
    def optional_inputs(self) -> list[str]:
        """The inputs that it reads if a row has them. A row without any keeps the logit that it came with."""
        return []

    @property
    def note(self) -> str | None:
        """What the user should know of how it was fitted."""
        return None

    def prepare(self, rows: Rows) -> Rows:
        """Return the rows with any further scores, before the blend reads them."""
        return rows

    def adjust(self, logits: Floats, rows: Rows, ignored: str | None) -> Floats:
        """Correct the blend's logits, doing without the signal that is `ignored`."""
        return logits

    def lacking(self, rows: Rows) -> dict[str, Mask]:
        """Return, by the name of each input that it needs, the rows that lack it."""
        return {}

    def describe(self, rows: Rows) -> list[pl.Series]:
        """Return its own columns of `confidences`."""
        return []

    def certified(self) -> tuple[pl.Expr, pl.Expr] | None:
        """If its rows differ in their certificates, return each row's slice, and the probability that is held to it."""
        return None

    # The rest is for new rows.

    def check(self, new: "NewRows", inputs: Inputs, models: Models) -> None:
        """Raise if the rows lack a column that it needs, and no model can supply it."""

    def gather(self, rows: Rows, batch: Batch, fitted: "CalibratorVersion") -> Rows:
        """Return the rows with those of its inputs that depend on the calibrator."""
        return rows

    def result_schema(self, reasons: bool) -> dict[str, Any]:
        """Return the columns that it adds to those of `predict`."""
        return {}

    def add_results(
        self, results: pl.DataFrame, rows: Rows, batch: Batch, fitted: "CalibratorVersion", reasons: bool
    ) -> pl.DataFrame:
        return results


class Ceilings(Stage):
    name = "ceilings"
    ceilings: dict[str, float]  # the highest probability of a row with 0 in that column

    def adjust(self, logits: Floats, rows: Rows, ignored: str | None) -> Floats:
        for name in self.ceilings.keys() - {ignored}:
            logits = np.where(rows.number(name) == 0, logits.clip(max=logit(np.array(self.ceilings[name]))), logits)
        return logits


def _save_stage(stage: Stage, info: SerializationInfo) -> dict[str, Any]:
    return {"name": stage.name, **stage.model_dump(mode="json", context=info.context)}


def _load_stage(stored: Any, info: ValidationInfo) -> Stage:
    if isinstance(stored, Stage):
        return stored
    feature_modules("stage")  # which declares their classes
    classes = {each.name: each for each in Stage.__subclasses__()}
    return classes[stored["name"]].model_validate(stored, context=info.context)


SavedStage = Annotated[Stage, PlainValidator(_load_stage), PlainSerializer(_save_stage)]
