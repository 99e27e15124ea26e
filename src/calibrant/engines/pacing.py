"""How hard to press a server."""

import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

FIRST_WINDOW, WIDEST_WINDOW = 8, 256
PROBING = 0.02  # once the limit is found, about this share of calls tests whether it has risen
FIRST_PAUSE, LONGEST_PAUSE, LONGEST_RETRY_AFTER = 0.5, 30, 600


class Window:
    """How many calls may be in flight. It doubles each round until the server objects, and then keeps to its limit."""

    def __init__(self, limit: int | None) -> None:
        self.limit = limit or WIDEST_WINDOW
        self._size = float(limit or FIRST_WINDOW)
        self._found = False

    @property
    def size(self) -> int:
        return int(self._size)

    def widen(self) -> None:
        self._size = min(self._size + (max(PROBING, 1 / self._size) if self._found else 1), self.limit)

    def narrow(self, size_when_sent: int) -> None:
        """Each refusal gives up one place. When all are refused, as when a minute's quota ends, half remain."""
        self._found = True
        self._size = min(self._size, max(self._size - 1, size_when_sent / 2, 1))


class Quota:
    """Spreads an amount evenly over each minute, since servers enforce theirs over shorter spans."""

    def __init__(self, per_minute: float | None) -> None:
        self._seconds_each = 60 / per_minute if per_minute else 0
        self.free_at = 0.0

    def take(self, amount: int, now: float) -> None:
        self.free_at = max(self.free_at, now) + amount * self._seconds_each


def pause(tries: int, headers: Mapping[str, str]) -> float:
    """Seconds until the next try: as the server says, or else twice as long each time."""
    own = min(FIRST_PAUSE * 2.0 ** min(tries, 16), LONGEST_PAUSE) * random.uniform(0.5, 1)
    asked = _retry_after(headers)
    return min(asked, LONGEST_RETRY_AFTER) if asked > 0 else own


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            return float(headers.get(name, "")) * unit
    with suppress(ValueError):
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    return 0
