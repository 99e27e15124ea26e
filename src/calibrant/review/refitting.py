"""Refit in the background, so that the labelling goes on meanwhile."""

import logging
from collections.abc import Callable
from threading import Lock, Thread
from typing import Literal

from pydantic import BaseModel

from calibrant.errors import CalibrantError, first_line

logger = logging.getLogger(__name__)


class Refit(BaseModel):
    state: Literal["idle", "running", "reporting", "done", "failed"]  # the page has the new fit from `reporting` on
    error: str | None = None


class Refitter:
    """Runs one refit at a time, then writes its report, and remembers how the last one went."""

    def __init__(self, refit: Callable[[], None], report: Callable[[], None]) -> None:
        self._refit, self._report = refit, report
        self._lock, self._working = Lock(), Lock()
        self._started = 0
        self.last = Refit(state="idle")

    def start(self) -> None:
        """Start a refit, unless one is running. It waits for any report that is being written."""
        with self._lock:
            if self.last.state != "running":
                self.last = Refit(state="running")
                self._started += 1
                Thread(target=self._run, args=[self._started], daemon=True).start()

    def _run(self, number: int) -> None:
        with self._working:
            try:
                self._refit()
                self._tell(number, Refit(state="reporting"))
                self._report()
                self._tell(number, Refit(state="done"))
            except Exception as error:  # whatever it was, the page must not wait for ever
                cause = str(error) if isinstance(error, CalibrantError) else first_line(error)
                logger.warning("The refit failed: %s", cause)
                self._tell(number, Refit(state="failed", error=cause))

    def _tell(self, number: int, news: Refit) -> None:
        with self._lock:
            if number == self._started:  # or else a later refit is waiting
                self.last = news
