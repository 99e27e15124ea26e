"""Refit in the background, so that the labelling goes on meanwhile."""

import logging
from collections.abc import Callable
from threading import Lock, Thread
from typing import Literal

from pydantic import BaseModel

from calibrant.errors import CalibrantError, first_line

logger = logging.getLogger(__name__)


class Refit(BaseModel):
    state: Literal["idle", "running", "done", "failed"]
    error: str | None = None


class Refitter:
    """Runs one refit at a time, and remembers how the last one went."""

    def __init__(self, refit: Callable[[], None]) -> None:
        self._refit = refit
        self._lock = Lock()
        self.last = Refit(state="idle")

    def start(self) -> None:
        """Start a refit, unless one is running."""
        with self._lock:
            if self.last.state != "running":
                self.last = Refit(state="running")
                Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        try:
            self._refit()
            self.last = Refit(state="done")
        except Exception as error:  # whatever it was, the page must not wait for ever
            cause = str(error) if isinstance(error, CalibrantError) else first_line(error)
            logger.warning("The refit failed: %s", cause)
            self.last = Refit(state="failed", error=cause)
