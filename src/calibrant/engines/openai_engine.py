"""Any server that speaks OpenAI's chat completions API, kept as busy as it will bear."""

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
from calibrant.engines.endpoint import Endpoint, Outcome
from calibrant.engines.pacing import Quota, Window, pause
from calibrant.engines.protocol import FAILURES, Batch, Request, by_prompt
from calibrant.errors import CalibrantError

TRIES_AT_A_SILENT_ADDRESS = 3
CALLS_LOST_IN_AN_OUTAGE = 8  # in a row, each after all its tries


@dataclass(order=True)
class Call:
    """The samples of one prompt that still lack a reply."""

    due: float
    samples: list[Request] = field(compare=False)
    without: frozenset[str] = field(default=frozenset(), compare=False)
    tries: int = 0
    sent_at: float = 0
    window: int = 0  # its size when the call was sent


class OpenAIEngine:
    """Threads do nothing but single tries. All that is decided about them is decided here, in one thread."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._endpoint = Endpoint(model)
        self._window = Window(model.concurrency)
        self._requests, self._tokens = Quota(model.requests_per_minute), Quota(model.tokens_per_minute)
        self._refused: frozenset[str] = frozenset()
        self._reached, self._lost = False, 0
        self._waiting: deque[list[Request]] = deque()
        self._resting: list[Call] = []  # a heap

    def generate(self, requests: Sequence[Request]) -> Generator[Batch]:
        self._waiting, self._resting, self._lost = deque(by_prompt(requests)), [], 0
        running: dict[Future[Outcome], Call] = {}
        finished: SimpleQueue[Future[Outcome]] = SimpleQueue()
        hopeless: CalibrantError | None = None
        with ThreadPoolExecutor(self._window.limit) as threads:
            # After an error, what is in flight is paid for all the same: it is handed over first.
            while running or (not hopeless and (self._waiting or self._resting)):
                while (delay := math.inf if hopeless else self._delay(len(running))) <= 0:
                    call = self._take()
                    future = threads.submit(self._endpoint.call, call.samples[0], len(call.samples), call.without)
                    running[future] = call
                    future.add_done_callback(finished.put)
                batch: Batch = []
                for future in _drain(finished, delay):
                    try:
                        batch += self._settle(running.pop(future), future.result())
                    except CalibrantError as error:
                        hopeless = hopeless or error
                if batch:
                    yield batch
        if hopeless:
            raise hopeless

    def close(self) -> None:
        self._endpoint.close()

    def _delay(self, running: int) -> float:
        """Seconds until another call may be sent, unless a reply comes first."""
        if running >= self._window.size:
            return math.inf
        # Only so many calls may rest, or an outage would use up the tries of the whole queue.
        has_room = self._waiting and len(self._resting) < self._window.size
        due = 0 if has_room else self._resting[0].due if self._resting else math.inf
        return max(due, self._requests.free_at, self._tokens.free_at) - monotonic()

    def _take(self) -> Call:
        now = monotonic()
        is_retry = self._resting and self._resting[0].due <= now
        call = heapq.heappop(self._resting) if is_retry else Call(now, self._waiting.popleft())
        call.sent_at, call.window, call.without = now, self._window.size, call.without | self._refused
        self._requests.take(1, now)
        self._tokens.take(call.samples[0].rough_tokens + sum(each.max_tokens for each in call.samples), now)
        return call

    def _settle(self, call: Call, outcome: Outcome) -> Batch:
        """The replies that are final. The rest of the call goes back into the queue."""
        self._reached |= outcome.trouble != "unreachable"
        if outcome.refused:
            call.without |= {outcome.refused}
            heapq.heappush(self._resting, call)
            return []
        if outcome.trouble:
            if self._try_again(call, outcome):
                return []
        elif outcome.replies[0].status not in FAILURES:
            # Only a call that succeeds without a parameter shows that the parameter was to blame.
            self._refused |= call.without
            self._lost = 0
            # A server that queues, and never refuses, shows its limit in its latency.
            if self._waiting and monotonic() - call.sent_at < self._model.timeout / 4:
                self._window.widen()
        # Where a server ignores `n`, each other sample gets a call of its own.
        self._waiting.extendleft([sample] for sample in call.samples[len(outcome.replies) :])
        return list(zip(call.samples, outcome.replies, strict=False))

    def _try_again(self, call: Call, outcome: Outcome) -> bool:
        model = self._model
        if outcome.trouble in ("throttled", "slow", "unavailable"):
            self._window.narrow(call.window)
        if not self._reached and call.tries >= min(model.max_retries, TRIES_AT_A_SILENT_ADDRESS):
            raise CalibrantError(
                f"Cannot reach {model.base_url}. Start the server or correct base_url, then run again."
            )
        if call.tries < model.max_retries:
            call.due, call.tries = monotonic() + pause(call.tries, outcome.headers), call.tries + 1
            heapq.heappush(self._resting, call)
            return True
        self._lost += outcome.trouble in ("throttled", "unreachable", "unavailable")
        if self._lost >= CALLS_LOST_IN_AN_OUTAGE:
            raise CalibrantError(
                f"{model.base_url} has stopped answering: {outcome.replies[0].reason}\n"
                "Finished replies are kept. Run again when it is back."
            )
        return False


def _drain(finished: SimpleQueue[Future[Outcome]], seconds: float) -> list[Future[Outcome]]:
    """All that have finished, after waiting at most so long for the first."""
    done = []
    with suppress(Empty):
        done.append(finished.get(timeout=None if seconds == math.inf else seconds))
        while True:
            done.append(finished.get_nowait())
    return done
