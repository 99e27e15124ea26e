"""Extracts: what a night needs of a table's old parts, kept in one memo so that it need not read them again.

The last part still grows, and is always read. So a table of one part has no memo.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import polars as pl

from calibrant._internal.files import atomic_write

PART = "__part"
# What Polars raises for a file that is not Parquet, or not all of it.
UNREADABLE = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)

Bases = dict[int, str]  # by part, in order: a hash of all that its extract depends on


def extract_by_part(memo: Path, bases_now: Callable[[], Bases], extract: Callable[[int], pl.DataFrame]) -> pl.DataFrame:
    """Return the extracts of all the parts, in order, with the column PART."""

    def of(part: int) -> pl.DataFrame:
        return extract(part).with_columns(pl.repeat(part, pl.len(), dtype=pl.Int32).alias(PART))

    bases = bases_now()
    *old, last = bases
    if not old:
        with suppress(OSError):
            memo.unlink()
        return of(last)
    rows, before = _read(memo)
    if before != (wanted := {part: bases[part] for part in old}):
        valid = [part for part in old if before.get(part) == bases[part]]
        kept = [rows.filter(pl.col(PART).is_in(valid))] if valid else []
        rows = pl.concat([*kept, *(of(part) for part in old if part not in valid)], how="diagonal")
        rows = rows.sort(PART, maintain_order=True)
        # `status` holds no lock, and may have no right to write.
        if bases_now() == bases:
            with suppress(OSError), atomic_write(memo) as draft:
                rows.write_parquet(draft, compression="lz4", metadata={"bases": json.dumps(list(wanted.items()))})
    return pl.concat([rows, of(last)], how="diagonal")


def _read(memo: Path) -> tuple[pl.DataFrame, Bases]:
    try:
        content = memo.read_bytes()
        return pl.read_parquet(content), dict(json.loads(pl.read_parquet_metadata(content)["bases"]))
    except (KeyError, *UNREADABLE):
        return pl.DataFrame(), {}
