"""The public `Cascade`: given what its stages have answered so far, which answer to give, or whom to ask next."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from calibrant.calibration.calibrator import ALONE, CalibratorVersion
from calibrant.calibration.new_rows import all_examples, read_sheet_for
from calibrant.calibration.predictor import Predictor, Roles
from calibrant.cascades.joining import line_up
from calibrant.cascades.policy import FORMAT, Policy
from calibrant.config.cascades import PERSON
from calibrant.datasets.cells import Cells
from calibrant.datasets.formats import with_judge_of_format
from calibrant.datasets.frames import as_sheet
from calibrant.datasets.records import records_to_frame
from calibrant.datasets.sheet import FILE, ROW, Sheet, plain, row_error
from calibrant.engines.protocol import Cache
from calibrant.errors import CalibrantError
from calibrant.scoring.batch import ANSWERER
from calibrant.tables import NUMBER, TEXT

RESULTS = {"decision": TEXT, "ask": TEXT, "answer": TEXT, "answered_by": TEXT, "probability": NUMBER}
STAGE_RESULTS = {"answer": TEXT, "probability": NUMBER, "has_replied": pl.Boolean()}


class Cascade:
    """One fitted version of a cascade, with its stages' calibrators. Get it from `calibrant.load`."""

    def __init__(
        self,
        version: int,
        saved_policy: str,
        find_champion: Callable[[str], CalibratorVersion],
        cache: Cache | None = None,
    ) -> None:
        if (found := json.loads(saved_policy)["format"]) > FORMAT:
            raise CalibrantError(
                f"The cascade has format {found}, and this release reads up to {FORMAT}. Upgrade Calibrant."
            )
        self.version = version
        self._policy = Policy.model_validate_json(saved_policy)
        self._champions = {stage: find_champion(stage) for stage in self._policy.models}
        self._predictors = {stage: Predictor(champion, cache) for stage, champion in self._champions.items()}
        for predictor in self._predictors.values():
            predictor.load_models()

    @property
    def stages(self) -> list[str]:
        """Those that it may ask, in order."""
        return self._policy.route

    def predict(self, frame: Any) -> pl.DataFrame:
        """Return, for each row, the `decision`: `answer`, `ask` the stage that `ask` names, or `escalate` to a person.

        Beside its question, a row has a column for each stage that has replied, named after it. That holds the answer,
        or an object with what the stage's calibrator reads, such as `{"answer": ..., "score_stated": ...}`.
        `answer`, `answered_by` and `probability` are those of the best answer so far. No language model is called.
        """
        return self.run(as_sheet(frame), {})

    def run(self, sheet: Sheet, models: Mapping[str, Roles]) -> pl.DataFrame:
        """As `predict`, but a stage that has a model is asked in its turn. It is not part of the public API."""
        count, policy = sheet.rows.height, self._policy
        if not count:
            return pl.DataFrame(schema=RESULTS)
        if not policy.models:
            return pl.DataFrame([("escalate", PERSON, None, None, None)] * count, RESULTS, orient="row")
        first = policy.models[0]
        inputs, nli_model = self._champions[first].inputs, self._predictors[first].nli_model
        headers = {
            stage: header for stage in policy.models for header in sheet.headers if plain(header) == plain(stage)
        }
        shared = sheet.rows.drop(headers.values())
        questions = all_examples(read_sheet_for(Sheet(sheet.name, shared), inputs))
        stages = {
            stage: self._read_stage(stage, sheet, shared, headers.get(stage), models.get(stage, {}))
            for stage in policy.models
        }
        while True:
            answers = line_up(questions, stages, with_judge_of_format(inputs.dataset).judge, nli_model)
            replied = np.array([rows["has_replied"].to_numpy() for rows in stages.values()], int).reshape(-1, count)
            answered = replied.cumprod(axis=0).sum(axis=0)
            outcome = policy.follow(answers, answered)
            waiting = {stage: (outcome.last_asked == place) & (answered == place) for place, stage in enumerate(stages)}
            stage = next(
                (stage for stage in stages if ANSWERER in models.get(stage, {}) and waiting[stage].any()), None
            )
            if not stage:
                break
            used = waiting[stage]
            stages[stage] = self._with_replies(stage, stages[stage], shared.filter(used), used, models[stage])

        texts = [rows["answer"].to_list() for rows in stages.values()]
        results = []
        for row, (last, best, probability) in enumerate(zip(*outcome, strict=True)):
            ask = policy.route[last] if last >= answered[row] else None
            so_far = (texts[best][row], policy.route[best], probability) if probability > 0 else (None, None, None)
            needs_person = ask == PERSON or not (ask or so_far[0])
            results.append(("escalate" if needs_person else "ask" if ask else "answer", ask, *so_far))
        return pl.DataFrame(results, RESULTS, orient="row")

    def _read_stage(
        self, stage: str, sheet: Sheet, shared: pl.DataFrame, header: str | None, models: Roles
    ) -> pl.DataFrame:
        """Return each row's `STAGE_RESULTS`, from the stage's column."""
        results = pl.DataFrame(schema=STAGE_RESULTS).clear(shared.height).with_columns(has_replied=False)
        if not header or not (cells := Cells(sheet.rows, header).text()).count():
            return results
        has_replied = cells.is_not_null()
        given = shared.filter(has_replied)
        replies = [
            (row, _as_fields(cell, sheet.name, row, stage))
            for row, cell in zip(given[ROW], cells.drop_nulls(), strict=True)
        ]
        rows = Sheet(sheet.name, given).beside(records_to_frame(iter(replies), sheet.name)).rows
        return self._with_replies(stage, results, rows, has_replied.to_numpy(), models)

    def _with_replies(
        self,
        stage: str,
        results: pl.DataFrame,
        rows: pl.DataFrame,
        used: Any,
        models: Roles,
    ) -> pl.DataFrame:
        """Return the results with those of the `used` rows filled in by the stage's calibrator."""
        name = f"{rows[FILE][0]}, in {stage},"
        parts = read_sheet_for(Sheet(name, rows), self._champions[stage].inputs)
        predicted = self._predictors[stage].predict(parts, models)
        probability = pl.when(status="ok").then(ALONE if ALONE in predicted else "probability")
        updates = predicted.select(
            "answer", probability=probability, has_replied=True, index=pl.Series(np.flatnonzero(used), dtype=pl.UInt32)
        )
        return results.with_row_index().update(updates, on="index").drop("index")


def _as_fields(cell: str, file: str, row: int, stage: str) -> dict[str, Any]:
    """Return a stage's cell as that stage's own columns. Any text but an object of those is its answer."""
    try:
        fields = json.loads(cell) if cell.startswith("{") else None
    except RecursionError as error:
        raise row_error(file, row, f"{stage} is nested too deeply.") from error
    except ValueError:
        fields = None
    if isinstance(fields, dict) and fields.keys() & {"answer", "completion", "probabilities"}:
        return fields
    return {"answer": cell}
