"""Client-side flow control for a hosted model: adaptive concurrency, rate limits, time-outs and retry delays."""

import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

INITIAL_CONCURRENCY = 8
MAX_CONCURRENCY = 256
MIN_GROWTH_PER_SUCCESS = 0.02  # once the server's limit is found, about this share of calls tests whether it has risen
TOKENS_PER_TIMEOUT = 2048  # a model's `timeout` is for a reply of up to so many tokens, and grows with a longer one
MAX_PATIENCE = 8  # the most that calls which timed out can multiply the wait by
# In seconds.
FIRST_PAUSE = 0.5
MAX_PAUSE = 30
MAX_RETRY_AFTER = 600


class ConcurrencyWindow:
    """The number of calls that may be in flight, adapted like TCP's congestion window.

    It grows up to fourfold with each round of calls until the server first throttles one, and then stays near there.
    """

    def __init__(self, max_size: int | None) -> None:
        self.max_size = max_size or MAX_CONCURRENCY
        self._size = float(max_size or INITIAL_CONCURRENCY)
        self._was_throttled = False

    @property
    def size(self) -> int:
        return int(self._size)

    def widen(self, share_of_timeout: float) -> None:
        """Grow after a call that succeeded in this share of its time-out. Once the server has throttled, by little.

        Some servers queue calls instead of throttling them, so the window grows only as far as the latency allows.
        """
        if share_of_timeout >= 1 / 4:
            return
        unthrottled = 3 if share_of_timeout < 1 / 16 else 1
        growth = max(MIN_GROWTH_PER_SUCCESS, 1 / self._size) if self._was_throttled else unthrottled
        self._size = min(self._size + growth, self.max_size)

    def narrow(self, size_when_sent: int) -> None:
        """Shrink by one after a throttled call, but not below half the size at which that call was sent.

        So even if every call in flight is throttled, as when a minute's quota runs out, half of the window remains.
        """
        self._was_throttled = True
        smaller = max(self._size - 1, size_when_sent / 2, 1)
        self._size = min(self._size, smaller)


class RateLimiter:
    """Spreads a per-minute quota evenly over the minute, because servers enforce their quotas over shorter spans."""

    def __init__(self, per_minute: float | None) -> None:
        self._seconds_per_unit = 60 / per_minute if per_minute else 0
        self.free_at = 0.0  # the time from which the next call may be sent

    def consume(self, amount: int, now: float) -> None:
        self.free_at = max(self.free_at, now) + amount * self._seconds_per_unit


def retry_delay(retries: int, headers: Mapping[str, str]) -> float:
    """Return the seconds to wait before a retry: what the server asks for, or else exponential backoff with jitter."""
    requested = _retry_after(headers)
    if requested > 0:
        return min(requested, MAX_RETRY_AFTER)
    backoff = FIRST_PAUSE * 2.0 ** min(retries, 16)  # the exponent is capped so that it cannot overflow
    return min(backoff, MAX_PAUSE) * random.uniform(0.5, 1)


def _retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds that the Retry-After headers ask for, as a number or as a date, or 0 if they do not."""
    for name, seconds_per_unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            return float(headers.get(name, "")) * seconds_per_unit
    with suppress(ValueError):
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    return 0
