"""Reading a file's bytes as lines of text."""

import io
import re
from collections.abc import Iterator
from typing import IO

from calibrant.datasets.rejections import STRICT, Rejections
from calibrant.datasets.sheet import row_error
from calibrant.datasets.sources import DataFile

MAX_LINE_CHARS = 2**24  # 16 MiB of ASCII
BYTE_ORDER_MARK = "\ufeff"
# A NUL, which is how UTF-16 looks in another encoding, or one of the surrogates that stand in for invalid bytes.
UNDECODED = re.compile("[\x00\udc80-\udcff]")


def read_lines(
    file: IO[bytes], source: DataFile, max_chars: int = MAX_LINE_CHARS, rejections: Rejections = STRICT
) -> Iterator[str]:
    """Yield the file's lines. Raise at one that is longer than `max_chars`, and reject one in another encoding."""
    # Invalid bytes are decoded as surrogates instead of failing at once, so that the error can name their row.
    text = io.TextIOWrapper(file, encoding=source.encoding or "utf-8", errors="surrogateescape")
    row = 0
    try:
        while line := text.readline(max_chars + 1):
            row += 1
            if len(line) > max_chars:
                raise row_error(source.name, row, f"the line is longer than the limit of {max_chars:,} characters.")
            needs_search = "\x00" in line or not line.isascii()  # much faster than the search, and mostly false
            if needs_search and UNDECODED.search(line):
                if row == 1:
                    raise row_error(source.name, row, _other_encoding(source))
                problem = "it holds a NUL character. Remove that." if "\x00" in line else _other_encoding(source)
                rejections.reject_row(source.name, row, problem)
                line = "\n"  # an empty line keeps the numbers of the later rows
            yield line.removeprefix(BYTE_ORDER_MARK) if row == 1 else line
    except UnicodeError as error:  # UTF-16 has no stand-ins
        raise row_error(source.name, row + 1, _other_encoding(source)) from error


def _other_encoding(source: DataFile) -> str:
    return (
        f"the file is not {source.encoding or 'UTF-8'}. Name its encoding: Excel's plain CSV is often cp1252, and its "
        f"Unicode text is utf-16. The setting is encoding: {{'{source.name}': cp1252}} for this file alone, or "
        "encoding: cp1252 for all logs and labels. For predict, pass --encoding."
    )
