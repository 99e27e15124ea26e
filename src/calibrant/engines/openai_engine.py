"""The engine for any server with OpenAI's chat completions API. It sends as many calls at once as the server allows."""

import heapq
import math
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from time import monotonic

from calibrant.config import Model
from calibrant.engines.connection import Connection
from calibrant.engines.endpoint import Outcome
from calibrant.engines.pacing import MAX_PATIENCE, TOKENS_PER_TIMEOUT, ConcurrencyWindow, RateLimiter, retry_delay
from calibrant.engines.protocol import FAILURES, Batch, Request, group_by_prompt
from calibrant.errors import CalibrantError

MAX_RETRIES_IF_NEVER_REACHED = 3  # a server that has never answered is probably not running
MAX_CONSECUTIVE_LOST_CALLS = 8  # so many calls in a row that fail all their retries mean an outage


@dataclass(order=True)
class Call:
    """One HTTP call, for the samples of a prompt that still lack a reply. Calls sort by when they are due."""

    due: float
    samples: list[Request] = field(compare=False)
    omitted_parameters: frozenset[str] = field(default=frozenset(), compare=False)
    retries: int = 0
    sent_at: float = 0
    window_when_sent: int = 0
    patience_when_sent: int = 1


class OpenAIEngine:
    """Sends calls concurrently, with rate limits and retries.

    The pool's threads only make single attempts. All scheduling happens in the caller's thread, so it needs no locks.
    A call that times out is not retried here: it is billed, so the client must find room in the budget for another.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._window = ConcurrencyWindow(model.concurrency)
        self._connection = Connection(model, self._window.max_size)
        self._request_limiter = RateLimiter(model.requests_per_minute)
        self._token_limiter = RateLimiter(model.tokens_per_minute)
        self._unsupported_parameters: frozenset[str] = frozenset()
        self._has_reached_server = False
        self._patience = 1  # multiplies every time-out
        self._consecutive_lost_calls = 0
        self._pending: deque[list[Request]] = deque()  # the samples of each prompt that is not yet sent
        self._n_prompts = 0
        self._retry_heap: list[Call] = []

    def generate(self, requests: Sequence[Request]) -> Generator[Batch]:
        """Yield each request with its reply, as the calls finish."""
        self._pending = deque(group_by_prompt(requests))
        self._n_prompts = len(self._pending)
        self._retry_heap = []
        self._consecutive_lost_calls = 0
        in_flight: dict[Future[Outcome], Call] = {}
        finished: SimpleQueue[Future[Outcome]] = SimpleQueue()
        fatal_error: CalibrantError | None = None
        batch: Batch = []
        with ThreadPoolExecutor(self._window.max_size) as threads:
            # After a fatal error nothing more is sent. The calls in flight are paid for, so their replies are yielded.
            while in_flight or (not fatal_error and (self._pending or self._retry_heap)):
                delay = math.inf if fatal_error else self._seconds_until_next_call(len(in_flight))
                while delay <= 0:
                    call = self._next_call()
                    timeout = self._timeout(call) * self._patience
                    future = threads.submit(
                        self._connection.call, call.samples[0], len(call.samples), call.omitted_parameters, timeout
                    )
                    in_flight[future] = call
                    future.add_done_callback(finished.put)
                    delay = self._seconds_until_next_call(len(in_flight))
                # Replies are stored while the next calls run, so that no slot stands empty meanwhile.
                if batch:
                    yield batch
                    batch = []
                    continue
                for future in _drain(finished, delay):
                    try:
                        batch += self._handle_outcome(in_flight.pop(future), future.result())
                    except CalibrantError as error:
                        fatal_error = fatal_error or error
        if batch:
            yield batch
        if fatal_error:
            raise fatal_error

    def close(self) -> None:
        self._connection.close()

    def _seconds_until_next_call(self, n_in_flight: int) -> float:
        """Return how long to wait before sending another call. Infinity means that a call must finish first."""
        if n_in_flight >= self._window.size:
            return math.inf
        # New calls stop while many await a retry, or an outage would use up the retries of the whole queue.
        if self._pending and len(self._retry_heap) < self._window.size:
            due = 0.0
        elif self._retry_heap:
            due = self._retry_heap[0].due
        else:
            return math.inf
        return max(due, self._request_limiter.free_at, self._token_limiter.free_at) - monotonic()

    def _next_call(self) -> Call:
        """Take a retry that is due, or else a new prompt, and count it against the rate limits."""
        now = monotonic()
        if self._retry_heap and self._retry_heap[0].due <= now:
            call = heapq.heappop(self._retry_heap)
        else:
            call = Call(due=now, samples=self._pending.popleft())
        call.sent_at = now
        call.window_when_sent = self._window.size
        call.patience_when_sent = self._patience
        call.omitted_parameters |= self._unsupported_parameters
        max_tokens = call.samples[0].estimated_prompt_tokens + sum(sample.max_tokens for sample in call.samples)
        self._request_limiter.consume(1, now)
        self._token_limiter.consume(max_tokens, now)
        return call

    def _timeout(self, call: Call) -> float:
        """Return the seconds that the call should need at most, given its limit on tokens, which covers reasoning."""
        limits = [call.samples[0].max_tokens, *map(self._model.options.get, ("max_tokens", "max_completion_tokens"))]
        max_tokens = max(limit for limit in limits if isinstance(limit, int))
        return self._model.timeout * max(1, max_tokens / TOKENS_PER_TIMEOUT)

    def _handle_outcome(self, call: Call, outcome: Outcome) -> Batch:
        """Return the call's replies that are final, and queue the rest of the call again."""
        if outcome.transient_error != "unreachable":
            self._has_reached_server = True
        if outcome.rejected_parameter:
            call.omitted_parameters |= {outcome.rejected_parameter}
            heapq.heappush(self._retry_heap, call)
            return []
        if outcome.transient_error == "slow":
            self._slow_down(call, outcome)
        elif outcome.transient_error:
            if self._schedule_retry(call, outcome):
                return []
        elif outcome.replies[0].status not in FAILURES:
            # Only a call that succeeds without a parameter shows that the parameter was to blame.
            self._unsupported_parameters |= call.omitted_parameters
            self._consecutive_lost_calls = 0
            if self._pending or call.window_when_sent <= self._n_prompts:  # or else the window was never filled
                self._window.widen((monotonic() - call.sent_at) / self._timeout(call))
        # If the server ignored `n`, each remaining sample gets a call of its own.
        unanswered = call.samples[len(outcome.replies) :]
        self._pending.extendleft([sample] for sample in unanswered)
        return list(zip(call.samples, outcome.replies, strict=False))

    def _slow_down(self, call: Call, outcome: Outcome) -> None:
        """Send fewer calls at once after one timed out, and wait twice as long for each."""
        self._window.narrow(call.window_when_sent)
        if call.patience_when_sent < MAX_PATIENCE:
            self._patience = max(self._patience, 2 * call.patience_when_sent)
        else:
            self._count_lost_call(outcome)

    def _schedule_retry(self, call: Call, outcome: Outcome) -> bool:
        """Queue the call again after a transient error, and return False if it has no retries left.

        Raise `CalibrantError` if the server was never reached or has stopped answering.
        """
        model = self._model
        if outcome.transient_error in ("throttled", "unavailable"):
            self._window.narrow(call.window_when_sent)
        if not self._has_reached_server and call.retries >= min(model.max_retries, MAX_RETRIES_IF_NEVER_REACHED):
            raise CalibrantError(
                f"Cannot reach {model.base_url}. Start the server or correct base_url, then run again. "
                f"{outcome.replies[0].reason}"
            )
        if call.retries < model.max_retries:
            call.due = monotonic() + retry_delay(call.retries, outcome.headers)
            call.retries += 1
            heapq.heappush(self._retry_heap, call)
            return True
        if outcome.transient_error in ("throttled", "unreachable", "unavailable"):
            self._count_lost_call(outcome)
        return False

    def _count_lost_call(self, outcome: Outcome) -> None:
        """Count a call that the server never answered, and raise `CalibrantError` after too many in a row."""
        self._consecutive_lost_calls += 1
        if self._consecutive_lost_calls >= MAX_CONSECUTIVE_LOST_CALLS:
            raise CalibrantError(
                f"{self._model.base_url} has stopped answering: {outcome.replies[0].reason}\n"
                "Finished replies are kept. Run again when it is back."
            )


def _drain(finished: SimpleQueue[Future[Outcome]], timeout: float) -> list[Future[Outcome]]:
    """Return all the futures in the queue, after waiting up to `timeout` seconds for the first."""
    futures = []
    with suppress(Empty):
        futures.append(finished.get(timeout=None if timeout == math.inf else timeout))
        while True:
            futures.append(finished.get_nowait())
    return futures
