"""`Calibrator.ask`: the gateway's work in the caller's own process."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from time import monotonic
from typing import Any

from calibrant.calibration.new_rows import UNKNOWN_CATEGORY
from calibrant.config import Budget, Model, Ray
from calibrant.datasets.messages import question_and_context
from calibrant.engines.completions import read_completion
from calibrant.engines.live import LiveEngines
from calibrant.engines.protocol import Reply, Request, adapt
from calibrant.engines.spending import DailyBudget
from calibrant.errors import CalibrantError
from calibrant.scoring.batch import LanguageModel
from calibrant.serving.calibrator import Calibrator
from calibrant.serving.gateway.calls import Calls
from calibrant.serving.gateway.chat import OWN_KEY, Row
from calibrant.serving.gateway.gateway import Gateway
from calibrant.serving.roles import models_of

Messages = Sequence[Mapping[str, Any]]


class Asker:
    """Asks the model that a calibrator was fitted on. A local one stays loaded."""

    def __init__(self, calibrator: Calibrator, configured: dict[str, Model]) -> None:
        self._calibrator, self._configured = calibrator, configured
        self._inputs = calibrator._fitted.inputs
        if not (model := self._inputs.gateway or self._inputs.model):
            raise CalibrantError(
                "This calibrator was fitted on recorded answers, and does not know their model. "
                "Name it in the dataset's models, and fit again."
            )
        self._model = model

    def ask(self, prompt: str | Messages, columns: Row) -> Row:
        # In a thread of its own, since a notebook's has an event loop already.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, self._ask(prompt, columns)).result()

    async def _ask(self, prompt: str | Messages, columns: Row) -> Row:
        engines = LiveEngines(DailyBudget(Budget()))
        try:
            # A bare question is put as the training questions were, if those were ours to word.
            if self._inputs.gateway or (self._model.engine == "openai" and not isinstance(prompt, str)):
                return await self._pass_on(prompt, columns, engines)
            return await self._word_and_ask(prompt, columns, engines)
        finally:
            await engines.close()

    async def _pass_on(self, prompt: str | Messages, columns: Row, engines: LiveEngines) -> Row:
        gateway = Gateway(self._model, self._configured, engines, lambda: self._calibrator)
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else [*map(dict, prompt)]
        chat = gateway.chat({"messages": messages, OWN_KEY: columns})
        completion = await gateway.upstream.complete(chat)
        verdict = await gateway.judge(chat, completion)
        del verdict["id"]
        return {"answer": read_completion(completion)[0].text, **verdict}

    async def _word_and_ask(self, prompt: str | Messages, columns: Row, engines: LiveEngines) -> Row:
        asked = {"question": prompt} if isinstance(prompt, str) else question_and_context([*map(dict, prompt)])
        unknown = {"category": UNKNOWN_CATEGORY} if "category" in self._inputs.required else {}
        calls = Calls(engines, monotonic() + self._model.timeout)
        roles = {
            role: calls.model(model)
            if model.engine == "openai"
            else LanguageModel(model, partial(self._ask_local, model))
            for role, model in models_of(self._calibrator._fitted, self._configured, None).items()
        }
        results = await calls.run(partial(self._calibrator._scored, [{**unknown, **asked, **columns}], roles))
        answer = "\n".join(results["answer"].drop_nulls()) or None
        weakest = self._calibrator._shown(results.sort("probability")).row(0, named=True)
        return {"answer": answer, "version": self._calibrator.version, **weakest}

    def _ask_local(self, model: Model, requests: Iterable[Request], _title: str) -> Iterator[Reply]:
        adapted = [adapt(request, model) for request in requests]
        batches = self._local_engines.engine(model, None).generate(list(dict.fromkeys(adapted))) if adapted else []
        replies = {request: reply for batch in batches for request, reply in batch}
        return (replies[request] for request in adapted)

    @cached_property
    def _local_engines(self) -> Any:
        from calibrant.engines.manager import EngineManager  # a light install cannot run a local model

        return EngineManager(Ray())
