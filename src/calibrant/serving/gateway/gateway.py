"""One experiment's gateway: it gives a model's answer its verdict, logs it, and acts on it if it is to."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from time import monotonic
from typing import Any

import polars as pl

from calibrant.calibration.inputs import Inputs
from calibrant.calibration.new_rows import UNKNOWN_CATEGORY
from calibrant.calibration.predictor import RESULT_COLUMNS
from calibrant.calibration.rows import FEW_LABELS
from calibrant.config import Model
from calibrant.config.datasets import Gateway as GatewaySettings
from calibrant.datasets.frames import for_caller
from calibrant.datasets.system_prompts import known_system
from calibrant.engines.completions import read_completion
from calibrant.engines.live import LiveEngines
from calibrant.engines.reply_shapes import Json
from calibrant.errors import CalibrantError, first_line
from calibrant.scoring.answering import makes_extra_calls
from calibrant.scoring.batch import ANSWERER
from calibrant.scoring.method import Method
from calibrant.scoring.registry import known_methods
from calibrant.serving.batching import Batcher, OverloadedError
from calibrant.serving.calibrator import Calibrator
from calibrant.serving.gateway.calls import Calls, gather
from calibrant.serving.gateway.chat import Chat, Row
from calibrant.serving.gateway.upstream import Upstream
from calibrant.serving.roles import models_of
from calibrant.steps.calibrator_inputs import inputs_before_any_fit
from calibrant.steps.experiments import Experiment

logger = logging.getLogger(__name__)

NO_CALIBRATOR = "there is no calibrator yet. Run `calibrant run` once some answers have passed through"
EXPLORED_SHARE = 0.1  # of the answers whose extra calls seem not worth it. Those keep that estimate honest

Verdict = dict[str, Any]
Log = Callable[[Row, Inputs], Awaitable[str]]  # puts a row on the disk, and returns its id


@dataclass
class Gateway:
    model: Model
    configured: dict[str, Model]  # the project's `models`
    engines: LiveEngines
    find_champion: Callable[[], Calibrator | None]
    experiment: Experiment | None = None  # None for a calibrator that was loaded by itself
    log: Log | None = None
    observe: Callable[[Calibrator, pl.DataFrame], None] = lambda _champion, _results: None
    next_stage: "Gateway | None" = None
    _batcher: Batcher = field(default_factory=Batcher)

    @property
    def settings(self) -> GatewaySettings:
        return self.experiment.dataset.gateway if self.experiment else GatewaySettings()

    @cached_property
    def upstream(self) -> Upstream:
        return Upstream(self.engines.of(self.model))

    def chat(self, body: Any) -> Chat:
        experiment = self.experiment
        names = {experiment.name, experiment.model_name or self.settings.model or ""} if experiment else set()
        return Chat(body, self.model, names)

    async def judge(self, chat: Chat, completion: Json) -> Verdict:
        """Return the verdict on a completion's first answer, once its row is logged. Whatever fails is its reason."""
        champion, deadline = self.find_champion(), monotonic() + self.settings.deadline
        verdict = unscored(champion)
        try:
            inputs = champion._fitted.inputs if champion else self.first_inputs
            row = self._row(chat, completion, inputs)
        except Exception as error:
            return verdict | {"decision_reason": _describe(error)}
        calls, logging_row = Calls(self.engines, deadline), None
        try:
            async with asyncio.timeout(deadline - monotonic()):
                results = await self._complete(row, chat, champion, inputs, calls)
                logging_row = asyncio.create_task(self._log(row, inputs))
                if not champion:
                    raise CalibrantError(NO_CALIBRATOR)
                results = await self._score(champion, row, calls) if results is None else results
            self.observe(champion, results)
            verdict |= champion._shown(results, hedged=self.settings.on_escalate == "hedge").row(0, named=True)
        except TimeoutError:
            verdict["decision_reason"] = f"its scoring passed the deadline of {self.settings.deadline:g} seconds"
        except Exception as error:
            verdict["decision_reason"] = _describe(error)
        return verdict | await (logging_row or self._log(row, inputs))

    def _row(self, chat: Chat, completion: Json, inputs: Inputs) -> Row:
        reply = read_completion(completion)[0]
        if reply.status == "failed":
            raise CalibrantError(reply.reason)
        row = chat.row(completion)
        if inputs.dataset.gateway.model:
            return row
        if inputs.model and chat.model_name != inputs.model.model:
            raise CalibrantError(f"the calibrator is for the answers of {inputs.model.model}")
        return row | {"system": chat.columns.get("system")}

    async def _complete(
        self, row: Row, chat: Chat, champion: Calibrator | None, inputs: Inputs, calls: Calls
    ) -> pl.DataFrame | None:
        """Add the extra calls' columns to the row. If its cheap signals settle it, return their results instead."""
        if not (methods := self._dear_methods(champion)):
            return None
        # A champion that was fitted before the calls became optional still needs them.
        optional = bool(self.experiment and self.experiment.has_optional_calls)
        optional &= inputs.methods.keys().isdisjoint(method.name for method in methods)
        if optional and champion and len(champion._fitted.training_record.correct) >= FEW_LABELS:
            results = await self._score(champion, row, calls)
            if "ask_opinion" in results and not results["ask_opinion"][0] and random.random() >= EXPLORED_SHARE:
                return results
        row |= await calls.run(partial(gather, chat, dict(row), methods, inputs, self.model, calls, optional))
        return None

    def _dear_methods(self, champion: Calibrator | None) -> list[Method]:
        """Those that the champion reads and, for the next one to learn from, those that a gateway's dataset names."""
        is_own_dataset = self.experiment and self.settings.model
        names = self.experiment.methods_with_free_ones if self.experiment and is_own_dataset else []
        names = list(dict.fromkeys([*names, *(champion._fitted.inputs.methods if champion else [])]))
        return [method for method in known_methods(names) if makes_extra_calls(method)]

    async def _score(self, champion: Calibrator, row: Row, calls: Calls) -> pl.DataFrame:
        fitted, hedged = champion._fitted, self.settings.on_escalate == "hedge"
        systems = [*fitted.probability_model.systems, *fitted.probability_model.system_scalings]
        row = {"tools": None} | row | {"system": row["system"] and known_system(str(row["system"]), systems)}
        if "category" in fitted.inputs.required:
            row.setdefault("category", UNKNOWN_CATEGORY)
        models = {
            role: model
            for role, model in models_of(fitted, self.configured, self.experiment).items()
            if role != ANSWERER
        }
        if models:
            roles = {role: calls.model(model) for role, model in models.items()}
            return await calls.run(partial(champion._scored, [row], roles, hedged=hedged))

        def score_batch(rows: list[Row]) -> list[pl.DataFrame]:
            return list(champion._scored(rows, hedged=hedged).iter_slices(1))

        results: pl.DataFrame = (await self._batcher.submit(champion, score_batch, [row]))[0]
        return results

    async def _log(self, row: Row, inputs: Inputs) -> Verdict:
        try:
            return {"id": await self.log(row, inputs)} if self.log else {}
        except Exception as error:
            return {"warnings": [f"The answer was not logged: {_describe(error)}."]}

    @cached_property
    def first_inputs(self) -> Inputs:
        assert self.experiment
        return inputs_before_any_fit(self.experiment)


def unscored(champion: Calibrator | None) -> Verdict:
    """Return the verdict on an answer that has no score, less its reason."""
    version = champion.version if champion else None
    return {"id": None, "version": version, **dict.fromkeys(RESULT_COLUMNS), "decision": "escalate"}


def _describe(error: Exception) -> str:
    if isinstance(error, CalibrantError):
        return for_caller(error).rstrip(".")
    if isinstance(error, OverloadedError):
        return "too many answers are waiting to be scored"
    if isinstance(error, OSError):
        return error.strerror or first_line(error)
    logger.warning("Scoring failed with %s.", type(error).__name__)  # its message may quote the chat
    return f"its scoring failed ({type(error).__name__})"
