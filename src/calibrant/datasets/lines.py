"""Reading a file's bytes as lines of UTF-8 text."""

import io
import re
from collections.abc import Iterator
from typing import IO

from calibrant.datasets.rejections import STRICT, Rejections
from calibrant.datasets.sheet import row_error

MAX_LINE_CHARS = 2**24  # 16 MiB of ASCII
# A NUL, which is how UTF-16 looks when read as UTF-8, or one of the surrogates that stand in for invalid bytes.
NOT_UTF8 = re.compile("[\x00\udc80-\udcff]")


def read_lines(
    file: IO[bytes], name: str, max_chars: int = MAX_LINE_CHARS, rejections: Rejections = STRICT
) -> Iterator[str]:
    """Yield the file's lines. Raise at one that is longer than `max_chars`, and reject one that is not UTF-8."""
    # Invalid bytes are decoded as surrogates instead of failing at once, so that the error can name their row.
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")
    row = 0
    while line := text.readline(max_chars + 1):
        row += 1
        if len(line) > max_chars:
            raise row_error(name, row, f"the line is longer than the limit of {max_chars:,} characters.")
        needs_search = "\x00" in line or not line.isascii()  # much faster than the search, and false for most lines
        if needs_search and NOT_UTF8.search(line):
            problem = "the file is not UTF-8. Save it again as UTF-8 (in Excel, 'CSV UTF-8')."
            if row == 1:
                raise row_error(name, row, problem)
            rejections.reject_row(name, row, problem)
            line = "\n"  # an empty line keeps the numbers of the later rows
        yield line
