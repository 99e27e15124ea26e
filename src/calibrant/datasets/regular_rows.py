"""Parse the rows of a CSV file with Polars, for as long as they are so regular that all parsers agree on them.

Polars is ten times as quick as the csv module, but pads a short row in silence and cannot say which one is broken.
"""

from collections.abc import Iterator
from io import StringIO
from itertools import chain, islice

import polars as pl

LINES_PER_BLOCK = 20_000
MAX_WIDTH = 200  # the pattern for a wider row is slow to compile


def take_regular_rows(lines: Iterator[str], separator: str, names: list[str]) -> tuple[pl.DataFrame, Iterator[str]]:
    """Return the leading rows that have one sound cell for each name, and the lines that come after them."""
    schema = dict.fromkeys(names, pl.String)
    frames, rest = [pl.DataFrame(schema=schema)], ""
    while 1 < len(names) <= MAX_WIDTH:
        block = rest + "".join(islice(lines, LINES_PER_BLOCK))
        regular = pl.Series([block]).str.extract(_leading_rows(separator, len(names)), 0).item()
        rest = block[len(regular) :]
        if not regular:
            break
        # After a first line of our own, Polars cannot take the text's start for a byte order mark or a zipped file.
        source = f"-\n{regular}".encode()
        frames.append(
            pl.read_csv(
                source, skip_lines=1, has_header=False, separator=separator, schema=schema, empty_string_is_null=False
            )
        )
    return pl.concat(frames), chain(StringIO(rest), lines)


def _leading_rows(separator: str, width: int) -> str:
    mark = rf"\x{ord(separator):02x}"
    quoted, bare = r'"(?:[^"]|"")*"', rf'[^ "\n{mark}][^"\n{mark}]*'
    cell = f"(?:{quoted}|{bare})?"
    return rf"\A(?:{cell}(?:{mark}{cell}){{{width - 1}}}\n)*"
