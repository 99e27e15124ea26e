"""Make the extra calls about a live answer, on the one path, and return their results as columns of its row."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

import polars as pl

from calibrant.calibration.inputs import Inputs
from calibrant.calibration.new_rows import all_examples, read_sheet_for
from calibrant.config import Model
from calibrant.datasets.frames import as_sheet
from calibrant.datasets.layout import OPINION_PREFIX, SCORE_PREFIX
from calibrant.engines.encoder import Encoder
from calibrant.engines.live import LiveEngines, Reword
from calibrant.engines.nli import NliModel
from calibrant.engines.protocol import FAILURES, Reply, Request
from calibrant.engines.reply_shapes import Json
from calibrant.errors import CalibrantError
from calibrant.scoring import path
from calibrant.scoring.answering import SAMPLE
from calibrant.scoring.batch import ANSWERER, LanguageModel, Models, Spec
from calibrant.scoring.method import Method
from calibrant.scoring.prompts import Messages, answer_chat
from calibrant.scoring.selection import Selection
from calibrant.serving.gateway.chat import Chat, Row
from calibrant.tables import GENERATIONS

MAX_IN_FLIGHT = 1000
OWN_OPINION = OPINION_PREFIX + "own"  # the extra calls, where they are optional
# The app's parameters that a sample does not take over. It has a temperature of its own, as at the fit.
NOT_SAMPLED = {
    "stream", "stream_options", "n", "seed", "temperature", "top_p", "logprobs", "top_logprobs", "store", "metadata",
    "modalities", "audio", "prediction",
}  # fmt: skip
LIMITS = ("max_tokens", "max_completion_tokens")
FINISH_REASONS = {"truncated": "length", "refused": "content_filter", "tool_call": "tool_calls"}

Result = TypeVar("Result")
_threads = ThreadPoolExecutor(MAX_IN_FLIGHT)  # nearly all of them only wait


class Calls:
    """Lets the path, which is plain code in a thread, call models on the event loop until a deadline."""

    def __init__(self, engines: LiveEngines, deadline: float) -> None:
        self._engines, self._deadline = engines, deadline
        self._loop = asyncio.get_running_loop()
        self._made: list[Future[list[Reply]]] = []
        self._is_cancelled = False

    async def run(self, work: Callable[[], Result]) -> Result:
        """Do the work in a thread. If this is cancelled, so are its calls."""
        try:
            return await self._loop.run_in_executor(_threads, work)
        except asyncio.CancelledError:
            self._is_cancelled = True
            for future in self._made:
                future.cancel()
            raise

    def model(self, model: Model, reword: Reword | None = None) -> LanguageModel:
        if model.engine != "openai":
            raise CalibrantError(f"{model.model} is a local model, which a server does not load")
        return LanguageModel(model, partial(self._ask, model, reword))

    def _ask(self, model: Model, reword: Reword | None, requests: Iterable[Request], _title: str) -> Iterator[Reply]:
        async def generate(asked: list[Request]) -> list[Reply]:
            if self._is_cancelled:
                raise CancelledError
            return await self._engines.of(model).generate(asked, self._deadline, reword)

        if not (asked := list(requests)):
            return iter([])
        self._made.append(asyncio.run_coroutine_threadsafe(generate(asked), self._loop))
        replies = self._made[-1].result()
        # A score from only some of its calls is not the one that was fitted on.
        if failed := next((reply for reply in replies if reply.status in FAILURES), None):
            raise CalibrantError(f"a call to {model.model} failed: {failed.reason}")
        return iter(replies)


def gather(
    chat: Chat, row: Row, methods: Sequence[Method], inputs: Inputs, model: Model, calls: Calls, optional: bool
) -> Row:
    """Return the columns with the methods' samples and scores. If those are `optional`, they are a second opinion."""
    examples = all_examples(read_sheet_for(as_sheet([row]), inputs))
    own_prompt = answer_chat(examples.row(0, named=True), inputs.dataset.task)
    reads_tokens = any(
        method.source and method.source.field == "completion" for method in methods if SAMPLE in method.calls
    )
    answerer = calls.model(model, partial(_reword, chat, own_prompt, reads_tokens))
    nli = NliModel(inputs.nli, None, None, inputs.nli_precision, inputs.multilingual_nli)
    spec = Spec(inputs.dataset, inputs.sampling, Selection([], from_model=list(methods)), whole_lists=True)
    batch = path.follow(examples, spec, Models(Encoder(inputs.encoder), nli, {ANSWERER: answerer}))
    samples = batch.read(GENERATIONS).filter(purpose=SAMPLE.purpose).sort("sample").to_dicts()

    # What samples are worth depends on the kind of answer, which the night tells. So they are logged as they are.
    scored = [method for method in methods if (not method.reads if optional else SAMPLE not in method.calls)]
    scores = path.scores(replace(batch, spec=spec._replace(selection=Selection([], from_model=scored))))
    found = dict(scores.filter(answer_index=0).select(SCORE_PREFIX + pl.col("method"), "answer_score").rows())
    if optional:
        said = samples[0]["text"] if samples else examples["recorded_answer"][0]
        return {OWN_OPINION: said, **{f"{OWN_OPINION}_{name}": score for name, score in found.items()}}
    choices = [*row["completion"]["choices"], *map(_as_choice, samples)]
    return {**found, "completion": {**row["completion"], "choices": choices}}


def _reword(chat: Chat, own_prompt: Messages, reads_tokens: bool, request: Request, body: Json) -> Json:
    """Put the app's own messages and model where a call has our wording of the question."""
    body = {**body, "model": chat.model_name}
    if request.messages[: len(own_prompt)] != own_prompt:
        return body
    later = request.chat()[len(own_prompt) :]
    if later:
        # Some services refuse a chat that has tools' results, unless it offers the tools.
        tools = {"tools": chat.body["tools"], "tool_choice": "none"} if chat.body.get("tools") else {}
        return {**body, **tools, "messages": [*chat.body["messages"], *later]}
    if not reads_tokens:
        body.pop("logprobs", None)
    if any(name in chat.body for name in LIMITS):
        body = {name: value for name, value in body.items() if name not in LIMITS}
    return body | {name: value for name, value in chat.body.items() if name not in NOT_SAMPLED}


def _as_choice(sample: Row) -> Json:
    choice = {"message": {"content": sample["text"]}, "finish_reason": FINISH_REASONS.get(sample["status"], "stop")}
    if sample["tokens"]:
        tokens = zip(sample["tokens"], sample["logprobs"], strict=True)
        choice["logprobs"] = {"content": [{"token": token, "logprob": logprob} for token, logprob in tokens]}
    return choice
