"""The terminal. Results go to standard output, and progress and errors to standard error."""

import logging
import re
import sys

from rich.console import Console
from tqdm import tqdm

# A user's text is never markup. In a pipe or a log, a table is not squeezed to 80 columns.
out = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Return the text with its control characters spelled out, so that a terminal does not obey them."""
    return CONTROL.sub(lambda found: ascii(found[0]).strip("'"), text)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def print_result(text: str = "", style: str | None = None) -> None:
    out.print(printable(text), style=style, soft_wrap=True)


def print_status(text: str) -> None:
    tqdm.write(printable(text), sys.stderr)


class StatusHandler(logging.Handler):
    """Prints the library's log records as status lines."""

    def emit(self, record: logging.LogRecord) -> None:
        print_status(record.getMessage())


def show_library_logs() -> None:
    logger = logging.getLogger("calibrant")
    logger.setLevel(logging.INFO)
    logger.handlers = [StatusHandler()]
    logger.propagate = False  # a dependency may have given the root logger a handler too
