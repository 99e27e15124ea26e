"""The kinds of answer by name, and the conditions by which a table's rows are told apart by them."""

from importlib import import_module

import polars as pl

from calibrant.answers.kind import Kind
from calibrant.registry import KIND_NAMES

KINDS: dict[str, Kind] = {name: import_module(f"{__name__}.{name}").KIND for name in KIND_NAMES}

IS_LIST = pl.col("kind").is_in([name for name, kind in KINDS.items() if kind.is_list])
IS_PROSE = pl.col("kind").is_in([name for name, kind in KINDS.items() if kind.is_prose])
HAS_FIELDS = pl.col("kind").is_in([name for name, kind in KINDS.items() if kind.has_fields])
IS_ACTION = pl.col("kind").is_in([name for name, kind in KINDS.items() if kind.is_action])
KINDS_WITH_CLAIMS = [name for name, kind in KINDS.items() if kind.has_claims]
HAS_CLAIMS = pl.col("kind").is_in(KINDS_WITH_CLAIMS)


def reads(kind: str | None, column: str) -> bool:
    """Whether the kind of this name, if there is one, reads a column that only some kinds do."""
    return kind in KINDS and column in KINDS[kind].columns
