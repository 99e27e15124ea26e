"""Take the rows that a caller passes, in any of the usual forms, as a sheet."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from pydantic import BaseModel

from calibrant.datasets.records import records_to_frame
from calibrant.datasets.sheet import Sheet

NAME = "The frame"  # in messages


def as_sheet(frame: Any) -> Sheet:
    """Accept a Polars or pandas frame, an Arrow table, a dict of columns, a list of dicts, or one such dict."""
    if isinstance(frame, Sheet):
        return frame
    if isinstance(frame, Mapping) and _is_one_row(frame):
        frame = [frame]
    if isinstance(frame, Sequence):
        frame = records_to_frame(enumerate(map(_plain, frame), 1), NAME)
    elif not isinstance(frame, pl.DataFrame):
        frame = pl.DataFrame(frame, nan_to_null=True, strict=False)
    return Sheet(NAME, frame) if frame.is_empty() else Sheet.of(NAME, frame)


def _is_one_row(values: Mapping[str, Any]) -> bool:
    return isinstance(values.get("question"), str) or any(isinstance(value, Mapping) for value in values.values())


def _plain(value: Any) -> Any:
    """Return a row as JSON values. It may hold an OpenAI completion object, or NumPy values."""
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Mapping):
        return {name: _plain(child) for name, child in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value
