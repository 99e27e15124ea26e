"""The engine for calls that someone is waiting for. Many callers share it, and each may give up at any moment.

It words and reads calls as the batch engine does. It keeps no reply, so two requests never share a sample.
"""

import asyncio
import json
import secrets
from collections.abc import Callable, Sequence
from functools import cached_property
from time import monotonic

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError

from calibrant.config import Model
from calibrant.engines.address import BAD_PROXY, Address, tls_context
from calibrant.engines.endpoint import Endpoint, Outcome
from calibrant.engines.pacing import MAX_CONCURRENCY, RateLimiter, retry_delay
from calibrant.engines.protocol import FAILURES, TIMED_OUT, Reply, Request, adapt, group_by_prompt
from calibrant.engines.reply_shapes import Json
from calibrant.engines.spending import DailyBudget
from calibrant.errors import CalibrantError

CONNECTION_ERRORS = (aiohttp.ClientError, OSError, ProxyConnectionError, ProxyError, ProxyTimeoutError)
IDLE_SECONDS = 4  # vLLM closes an idle connection after 5, and a call that is sent just then is lost
MAX_RETRIES = 2  # someone is waiting
NOT_SENT = Reply(status="failed", reason="it was not sent")

Reword = Callable[[Request, Json], Json]  # returns the body to send for a request, given the usual one


class LiveEngine:
    """One hosted model. Use it from one event loop."""

    def __init__(self, model: Model, budget: DailyBudget) -> None:
        self.model, self.address, self._budget = model, Address(model), budget
        self._endpoint = Endpoint(model, self.address.key)
        self._slots = asyncio.Semaphore(model.concurrency or MAX_CONCURRENCY)
        self._request_limiter = RateLimiter(model.requests_per_minute)
        self._token_limiter = RateLimiter(model.tokens_per_minute)
        self._unsupported: dict[str, frozenset[str]] = {}  # parameters, by the model's name

    async def post(self, body: Json) -> aiohttp.ClientResponse:
        """Send a body as it is, outside the limits and the budget. The caller must release the response."""
        return await self._session.post(self.address.url, data=json.dumps(body).encode(), allow_redirects=False)

    async def generate(self, requests: Sequence[Request], deadline: float, reword: Reword | None = None) -> list[Reply]:
        """Return a reply for each request, in order, from calls that are made side by side.

        Raise `CalibrantError` if they do not all fit in the budget, or if no call to this server can succeed.
        """
        adapted = [adapt(request, self.model) for request in requests]
        distinct, tracker = list(dict.fromkeys(adapted)), self._budget.today()
        replies = dict.fromkeys(distinct, NOT_SENT)
        with tracker.reserving(self.model, distinct):
            try:
                async with asyncio.TaskGroup() as calls:
                    for samples in group_by_prompt(distinct):
                        calls.create_task(self._fetch(samples, deadline, reword, replies))
            except* CalibrantError as errors:
                raise errors.exceptions[0] from None
            finally:
                tracker.pay(self.model, list(replies.items()))
        return [replies[request] for request in adapted]

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    async def _fetch(
        self, samples: list[Request], deadline: float, reword: Reword | None, replies: dict[Request, Reply]
    ) -> None:
        """Put the replies for the samples of one prompt in `replies`, retrying while there is time."""
        name = reword(samples[0], {"model": self.model.model})["model"] if reword else self.model.model
        omitted, retries = self._unsupported.get(name, frozenset()), 0
        while True:
            await self._wait_for_turn(samples, deadline)
            async with self._slots:
                # A call that is cancelled may be billed all the same, so it counts as one that timed out.
                replies.update(dict.fromkeys(samples, Reply(status="failed", reason=TIMED_OUT)))
                outcome = await self._call(samples, omitted, reword)
            replies.update(dict.fromkeys(samples, NOT_SENT))
            replies.update(zip(samples, outcome.replies, strict=False))
            delay = retry_delay(retries, outcome.headers)
            may_retry = retries < min(self.model.max_retries, MAX_RETRIES) and monotonic() + delay < deadline
            if outcome.rejected_parameter:
                omitted |= {outcome.rejected_parameter}
            elif outcome.transient_error and may_retry:
                retries += 1
                await asyncio.sleep(delay)
            else:
                break
        if omitted and outcome.replies[0].status not in FAILURES:
            self._unsupported[name] = omitted
        # If the server ignored `n`, each remaining sample gets a call of its own.
        async with asyncio.TaskGroup() as calls:
            for sample in samples[len(outcome.replies) :]:
                calls.create_task(self._fetch([sample], deadline, reword, replies))

    async def _wait_for_turn(self, samples: list[Request], deadline: float) -> None:
        now = monotonic()
        due = max(self._request_limiter.free_at, self._token_limiter.free_at, now)
        if due > deadline:
            raise CalibrantError(f"the rate limit of {self.model.model} leaves no room before the deadline")
        self._request_limiter.consume(1, now)
        self._token_limiter.consume(samples[0].estimated_prompt_tokens + sum(each.max_tokens for each in samples), now)
        await asyncio.sleep(due - now)

    async def _call(self, samples: list[Request], omitted: frozenset[str], reword: Reword | None) -> Outcome:
        attempt = self._endpoint.prepare(samples[0], len(samples), omitted)
        if isinstance(attempt, Outcome):
            return attempt
        body = reword(samples[0], attempt.body) if reword else attempt.body
        if "seed" in body:  # or a cache on the way would give the same question the same samples
            body["seed"] = secrets.randbits(28)
        try:
            async with await self.post(body) as response:
                text = await response.text(errors="replace")
        except CONNECTION_ERRORS as error:
            return self._endpoint.unreachable(attempt, error)
        return self._endpoint.read(attempt, response.status, text, response.headers)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        proxy, ssl = self.address.proxy, tls_context() or True
        is_socks = proxy is not None and proxy.startswith("socks")
        try:
            connector = (
                ProxyConnector.from_url(proxy.replace("socks5h", "socks5"), limit=0, ssl=ssl)
                if proxy and is_socks
                else aiohttp.TCPConnector(limit=0, ssl=ssl, keepalive_timeout=IDLE_SECONDS)
            )
            return aiohttp.ClientSession(
                connector=connector,
                headers=self.address.headers,
                proxy=None if is_socks else proxy,
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=self.model.timeout),
            )
        except ValueError:  # its message may quote the password
            raise CalibrantError(BAD_PROXY) from None


class LiveEngines:
    """An engine for each hosted model, made when it is first needed. They share one budget."""

    def __init__(self, budget: DailyBudget) -> None:
        self._budget = budget
        self._engines: dict[str, LiveEngine] = {}

    def of(self, model: Model) -> LiveEngine:
        key = model.model_dump_json()
        if key not in self._engines:
            self._engines[key] = LiveEngine(model, self._budget)
        return self._engines[key]

    async def close(self) -> None:
        for engine in self._engines.values():
            await engine.close()
