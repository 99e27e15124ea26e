"""The way in to a model: cached replies first, and the engine only for the rest."""

import json
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from calibrant.engines.fleet import Fleet
from calibrant.engines.protocol import FAILURES, Batch, Cache, Reply, Request
from calibrant.engines.spending import Purse, Spent, money
from calibrant.errors import CalibrantError
from calibrant.hashing import digest, digest_file
from calibrant.progress import progress_bar
from calibrant.settings import Model

# Fewer calls than this say too little about the share that will fail.
CALLS_BEFORE_GIVING_UP = 50
REPLIES_IN_MEMORY = 2000


class Client:
    """Asks one model, and never pays for a reply twice. Its engine starts at the first miss."""

    def __init__(
        self, model: Model, adapter: Path | None, cache: Cache, fleet: Fleet, purse: Purse, max_failed_share: float
    ) -> None:
        self._model, self._adapter = model, adapter
        self._cache, self._fleet, self._purse = cache, fleet, purse
        self._max_failed_share = max_failed_share
        self._space = f"replies/{digest(model.identity())}"
        if adapter:
            self._space += f"/{digest([digest_file(path) for path in sorted(adapter.glob('adapter_*'))])}"

    def ask(self, requests: Iterable[Request], description: str) -> Iterator[Reply]:
        """A reply for each request, in their order. All are fetched now, and read from the cache as they are used."""
        keys, missing = self._look_up(requests)
        failures = self._fetch(missing, len(set(keys)), description) if missing else {}
        return (reply or failures[key] for key, reply in zip(keys, self._cached(keys), strict=True))

    def peek(self, requests: Iterable[Request]) -> tuple[Iterator[Reply | None], list[Request]]:
        """Each request's cached reply, and the distinct requests that `ask` would send to the model."""
        keys, missing = self._look_up(requests)
        return self._cached(keys), missing

    def _look_up(self, requests: Iterable[Request]) -> tuple[list[str], list[Request]]:
        sent = [*map(self._adapt, requests)]
        keys = [request.key for request in sent]
        found = zip(keys, sent, self._stored(keys), strict=True)
        return keys, [*{key: request for key, request, value in found if value is None}.values()]

    def _adapt(self, request: Request) -> Request:
        if self._model.thinking_tokens:
            request = replace(request, max_tokens=request.max_tokens + self._model.thinking_tokens)
        if not self._model.logprobs:
            request = replace(request, logprobs=False)
        if not (self._model.logprobs and self._model.top_logprobs):
            request = replace(request, alternatives=False)
        return request if self._model.structured_output else replace(request, schema=None, pattern=None)

    def _stored(self, keys: Sequence[str]) -> Iterator[bytes | None]:
        for start in range(0, len(keys), REPLIES_IN_MEMORY):
            page = keys[start : start + REPLIES_IN_MEMORY]
            yield from map(self._cache.get(self._space, page).get, page)

    def _cached(self, keys: Sequence[str]) -> Iterator[Reply | None]:
        return (Reply(**json.loads(value)) if value else None for value in self._stored(keys))

    def _fetch(self, missing: list[Request], total: int, description: str) -> dict[str, Reply]:
        """Fills the cache. The failures stay out of it, so that a later run can try them again, and are returned."""
        failures: dict[str, Reply] = {}
        cached = settled = total - len(missing)
        spent = Spent()
        with progress_bar(description, len(missing), "calls") as bar, closing(self._generate(missing)) as batches:
            for batch in batches:
                paid = {request.key: _stored_form(reply) for request, reply in batch if reply.status not in FAILURES}
                self._cache.put(self._space, paid)
                failures |= {request.key: reply for request, reply in batch if reply.status in FAILURES}
                spent, settled = spent + self._purse.pay(self._model, batch), settled + len(batch)
                rate = spent.tokens / max(bar.format_dict["elapsed"], 1e-3)
                cost = f", cost {money(spent.cost)}" * bool(self._model.prices)
                bar.set_postfix_str(f"{rate:,.0f} tokens/s, {cached:,} cached, {len(failures):,} failed{cost}", False)
                bar.update(len(batch))
                self._check(failures, settled, total)
        return failures

    def _generate(self, missing: list[Request]) -> Generator[Batch]:
        # vLLM shows no hidden states while it generates, so it makes way for transformers.
        by_model: dict[bool, list[Request]] = {False: [], True: []}
        for request in missing:
            by_model[request.hidden and self._model.engine == "vllm"].append(request)
        for probing, requests in by_model.items():
            model = self._model.in_transformers() if probing else self._model
            for portion in self._purse.portions(self._model, requests) if requests else ():
                yield from self._fleet.engine(model, self._adapter).generate(portion)

    def _check(self, failures: dict[str, Reply], settled: int, total: int) -> None:
        last = next(reversed(failures.values()), None)
        # Overlong prompts come in runs, since requests are sorted, so those count against the whole job.
        calls = settled if last and last.status == "failed" and settled >= CALLS_BEFORE_GIVING_UP else total
        if last and len(failures) > self._max_failed_share * calls:
            raise CalibrantError(
                f"{len(failures)} of {calls} calls to {self._model.model} failed, the last with: "
                f"{last.reason}\nFinished replies are kept. Mend the cause, or raise "
                f"max_failed_share from {self._max_failed_share}, and run again."
            )


def _stored_form(reply: Reply) -> bytes:
    return json.dumps({name: value for name, value in vars(reply).items() if value is not None}).encode()
