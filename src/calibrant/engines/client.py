"""Ask a language model: replies come from the cache where it has them, and from the engine otherwise."""

import logging
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pydantic_core import from_json, to_json

from calibrant._internal.garbage import collecting_rarely
from calibrant._internal.hashing import digest, digest_file
from calibrant._internal.progress import progress_bar
from calibrant.config import Model
from calibrant.engines.allowance import Allowance, ran_out_while_reasoning
from calibrant.engines.manager import EngineManager
from calibrant.engines.protocol import (
    FAILURES,
    TIMED_OUT,
    Batch,
    Cache,
    Reply,
    Request,
    adapt,
    group_by_prompt,
    with_more,
)
from calibrant.engines.spending import BudgetTracker, format_cost
from calibrant.errors import CalibrantError

logger = logging.getLogger(__name__)

# Fewer calls than this say too little about the share that will fail.
CALLS_BEFORE_GIVING_UP = 50
FIRST_CALLS = 8  # to a server, which must show that the rest are worth paying for
MAX_RETRIES_AFTER_TIMEOUT = 3  # fewer than after other errors, since each try is billed
REPLIES_IN_MEMORY = 2000

Keys = dict[Request, str]  # each request with its cache key, which is slow to compute again


class Client:
    """Asks one model, and never pays for a reply twice. Its engine starts at the first miss."""

    def __init__(
        self,
        model: Model,
        adapter: Path | None,
        cache: Cache,
        engine_manager: EngineManager,
        budget_tracker: BudgetTracker,
        max_failed_share: float,
    ) -> None:
        self._model, self._adapter = model, adapter
        self._cache, self._engine_manager, self._budget_tracker = cache, engine_manager, budget_tracker
        self._max_failed_share = max_failed_share
        self._space = f"replies/{digest(model.identity())}"
        if adapter:
            self._space += f"/{digest([digest_file(path) for path in sorted(adapter.glob('adapter_*'))])}"
        self._allowance = Allowance(model, cache, self._space)

    def ask(self, requests: Iterable[Request], description: str) -> Iterator[Reply]:
        """Return a reply for each request, in order. All are fetched now, and read from the cache as they are used."""
        with collecting_rarely():
            keys, missing = self._look_up(requests)
            failures = self._fetch(missing, len(set(keys)), description) if missing else {}
        return (reply or failures[key] for key, reply in zip(keys, self._cached(keys), strict=True))

    def peek(self, requests: Iterable[Request]) -> tuple[Iterator[Reply | None], list[Request]]:
        """Return each request's cached reply or None, and the distinct requests that `ask` would send."""
        keys, missing = self._look_up(requests)
        extra = self._allowance.steps()[0]
        return self._cached(keys), [with_more(request, extra) for request in missing]

    def _look_up(self, requests: Iterable[Request]) -> tuple[list[str], Keys]:
        """Return each request's cache key, and the distinct requests that have no final reply in the cache."""
        adapted = [adapt(request, self._model) for request in requests]
        keys = [request.key for request in adapted]
        entries = zip(keys, adapted, self._stored(keys), strict=True)
        return keys, {request: key for key, request, stored in entries if not self._is_final(stored)}

    def _is_final(self, stored: bytes | None) -> bool:
        """Whether a cached reply stands. One cut off while reasoning does not, if it can be given more tokens."""
        if stored is None:
            return False
        return b'"truncated"' not in stored or not self._allowance.can_help(Reply(**from_json(stored)))

    def _stored(self, keys: Sequence[str]) -> Iterator[bytes | None]:
        for start in range(0, len(keys), REPLIES_IN_MEMORY):
            page = keys[start : start + REPLIES_IN_MEMORY]
            yield from map(self._cache.get(self._space, page).get, page)

    def _cached(self, keys: Sequence[str]) -> Iterator[Reply | None]:
        return (Reply(**from_json(value)) if value else None for value in self._stored(keys))

    def _fetch(self, missing: Keys, total: int, description: str) -> dict[str, Reply]:
        """Call the model, cache its replies and return the failures, which stay uncached so they can be retried."""
        failures: dict[str, Reply] = {}
        cached = settled = total - len(missing)
        before = self._budget_tracker.spent
        with progress_bar(description, len(missing), "calls") as bar, closing(self._replies(missing)) as batches:
            for batch in batches:
                failures |= {missing[request]: reply for request, reply in batch if reply.status in FAILURES}
                spent, settled = self._budget_tracker.spent - before, settled + len(batch)
                rate = spent.tokens / max(bar.format_dict["elapsed"], 1e-3)
                cost = f", cost {format_cost(spent.cost)}" if self._model.prices else ""
                bar.set_postfix_str(f"{rate:,.0f} tokens/s, {cached:,} cached, {len(failures):,} failed{cost}", False)
                bar.update(len(batch))
                self._stop_if_failing(failures, settled, total)
        return failures

    def _replies(self, keys: Keys) -> Generator[Batch]:
        """Yield batches of final replies, each after it has been cached."""
        missing = list(keys)
        if self._model.engine == "openai":
            first = _spread_sample(missing)
            taken = set(first)
            missing = [request for request in missing if request not in taken]
            yield from self._try_out(first, len(missing), keys)
        for batch in self._with_enough_tokens(missing):
            self._store(batch, keys)
            yield batch

    def _try_out(self, first: list[Request], waiting: int, keys: Keys) -> Generator[Batch]:
        """Make the first calls, learn the reasoning allowance, and stop the run if none was of any use."""
        replies: Batch = []
        # Blank replies may be the server's fault, and are kept only once it has given something better.
        blanks: Batch = []
        for batch in self._with_enough_tokens(first):
            replies += batch
            blanks += [pair for pair in batch if _is_blank(pair[1])]
            self._store([pair for pair in batch if not _is_blank(pair[1])], keys)
        useful = [reply for request, reply in replies if _is_useful(request, reply)]
        if waiting and not useful and self._max_failed_share < 1:
            raise CalibrantError(
                f"None of the first {len(first)} calls to {self._model.model} gave a usable reply, so the other "
                f"{waiting:,} were not made.\n{self._diagnosis(replies[-1][1])} To go on regardless, set "
                "max_failed_share: 1."
            )
        self._store(blanks, keys)
        if needed := max((reply.extra_tokens or 0 for reply in useful), default=0):
            self._allowance.remember(needed)
        yield replies

    def _with_enough_tokens(self, requests: list[Request]) -> Generator[Batch]:
        """Yield replies, asking again with a larger allowance wherever the model ran out while reasoning."""
        for step, extra in enumerate(self._allowance.steps()):
            if step and requests:
                allowed = self._model.thinking_tokens + extra
                logger.warning(
                    f"{self._model.model} ran out of tokens while reasoning, in {len(requests):,} calls. "
                    f"Allowing it {allowed:,}."
                )
            raised = [with_more(request, extra) for request in requests]
            original = dict(zip(raised, requests, strict=True)) if extra else {}
            requests = []
            for batch in self._generate(raised):
                replies = batch
                if extra:
                    replies = [(original[sent], replace(reply, extra_tokens=extra)) for sent, reply in batch]
                requests += [request for request, reply in replies if self._allowance.can_help(reply)]
                yield [(request, reply) for request, reply in replies if not self._allowance.can_help(reply)]

    def _store(self, batch: Batch, keys: Keys) -> None:
        paid = {keys[request]: _stored_form(reply) for request, reply in batch if reply.status not in FAILURES}
        # A reply with a larger allowance takes the place of one that was cut off.
        self._cache.put(self._space, paid, overwrite=any(reply.extra_tokens for _, reply in batch))

    def _generate(self, missing: list[Request]) -> Generator[Batch]:
        # vLLM shows no hidden states while it generates, so it makes way for transformers.
        if self._model.engine == "vllm":
            yield from self._generate_with(self._model, [request for request in missing if not request.hidden])
            yield from self._generate_with(
                self._model.in_transformers(), [request for request in missing if request.hidden]
            )
        else:
            yield from self._generate_with(self._model, missing)

    def _generate_with(self, model: Model, requests: list[Request]) -> Generator[Batch]:
        """Yield the model's replies, and ask again for those that timed out. Every try must fit in the budget."""
        retries_left = min(model.max_retries, MAX_RETRIES_AFTER_TIMEOUT)
        while requests:
            timed_out: list[Request] = []
            for portion in self._budget_tracker.portions(self._model, requests):
                for batch in self._engine_manager.engine(model, self._adapter).generate(portion):
                    self._budget_tracker.pay(self._model, batch)
                    if retries_left:
                        timed_out += [request for request, reply in batch if reply.reason == TIMED_OUT]
                        batch = [(request, reply) for request, reply in batch if reply.reason != TIMED_OUT]
                    yield batch
            requests = timed_out
            retries_left -= 1

    def _diagnosis(self, reply: Reply) -> str:
        if ran_out_while_reasoning(reply):
            allowed = self._model.thinking_tokens + (reply.extra_tokens or 0)
            return (
                f"It ran out of tokens while reasoning, with {allowed:,} allowed. Raise its max_thinking_tokens, "
                "or ask for less, as with options: {reasoning_effort: low}."
            )
        if reply.status == "truncated":
            return "The replies were cut off before an answer. Raise task.max_tokens."
        return f"The last: {reply.reason or repr((reply.text or '')[:200])}."

    def _stop_if_failing(self, failures: dict[str, Reply], settled: int, total: int) -> None:
        """Stop the run if more than `max_failed_share` of the calls have failed."""
        if not failures:
            return
        last = next(reversed(failures.values()))
        # Overlong prompts come in runs, since requests are sorted, so those count against the whole job.
        calls = settled if last.status == "failed" and settled >= CALLS_BEFORE_GIVING_UP else total
        if len(failures) > self._max_failed_share * calls:
            raise CalibrantError(
                f"{len(failures)} of {calls} calls to {self._model.model} failed, the last with: "
                f"{last.reason}\nFinished replies are kept. Mend the cause, or raise "
                f"max_failed_share from {self._max_failed_share}, and run again."
            )


def _spread_sample(requests: list[Request]) -> list[Request]:
    """Pick a few requests from all over the list, since a file may start with odd rows. Answers are preferred."""
    groups = group_by_prompt(requests)
    groups = [group for group in groups if len(group) == 1 and group[0].is_usable] or groups
    return [request for group in groups[:: max(len(groups) // FIRST_CALLS, 1)][:FIRST_CALLS] for request in group]


def _is_blank(reply: Reply) -> bool:
    return reply.status == "ok" and not (reply.text or "").strip()


def _is_useful(request: Request, reply: Reply) -> bool:
    if reply.status not in ("ok", "truncated") or not (reply.text or "").strip() or ran_out_while_reasoning(reply):
        return False
    return request.is_usable is None or request.is_usable(reply)


def _stored_form(reply: Reply) -> bytes:
    return to_json({name: value for name, value in vars(reply).items() if value is not None})
