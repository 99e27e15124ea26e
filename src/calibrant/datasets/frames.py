"""Take the rows that a caller passes, in any of the usual forms, as a sheet."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import polars as pl
from pydantic import BaseModel

from calibrant.datasets.layout import MESSAGES
from calibrant.datasets.records import records_to_frame
from calibrant.datasets.sheet import BadRowsError, Sheet
from calibrant.errors import CalibrantError

NAME = "The frame"  # in messages


def as_sheet(frame: Any) -> Sheet:
    """Accept a Polars or pandas frame, an Arrow table, a dict of columns, a list of dicts, or a single row."""
    if isinstance(frame, Sheet):
        return frame
    rows = frame if isinstance(frame, pl.DataFrame) else _to_polars(frame)
    return Sheet(NAME, rows) if rows.is_empty() else Sheet.of(NAME, rows)


def _to_polars(frame: Any) -> pl.DataFrame:
    is_pandas = hasattr(frame, "iloc")
    if is_pandas and frame.ndim == 1:
        return _to_polars([_without_nan(frame).to_dict()])
    if isinstance(frame, Mapping) and _is_one_row(frame):
        frame = [frame]
    if isinstance(frame, Sequence) and all(isinstance(row, Mapping | BaseModel) for row in frame):
        return records_to_frame(enumerate(map(_plain, frame), 1), NAME)
    if not (is_pandas or isinstance(frame, Mapping) or _has_named_columns(frame)):
        raise CalibrantError(f"Give a DataFrame or a list of dicts, and not this {type(frame).__name__}.")
    try:
        return pl.DataFrame(frame, nan_to_null=True, strict=False)
    except (TypeError, ValueError):
        if not is_pandas:
            raise
        return _to_polars(_without_nan(frame).to_dict("records"))  # a column mixes types, as a spreadsheet's may


def _has_named_columns(frame: Any) -> bool:
    return hasattr(frame, "__arrow_c_stream__") or bool(getattr(getattr(frame, "dtype", None), "names", None))


def _without_nan(pandas_frame: Any) -> Any:
    return pandas_frame.astype(object).where(pandas_frame.notna(), None)


def _is_one_row(values: Mapping[str, Any]) -> bool:
    chat = values.get(MESSAGES)
    is_one_chat = isinstance(chat, list) and any(isinstance(message, Mapping) for message in chat)
    has_object = any(isinstance(value, Mapping) for value in values.values())
    return isinstance(values.get("question"), str) or is_one_chat or has_object


def _plain(value: Any) -> Any:
    """Return a row as JSON values. It may hold an OpenAI completion object, dates or NumPy values."""
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Mapping):
        return {str(name): _plain(child) for name, child in value.items()}
    if isinstance(value, date):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else value


def for_caller(error: CalibrantError) -> str:
    """Return an error about rows that were sent to a server, without any advice for the command line."""
    message = next(error.reasons())[2] if isinstance(error, BadRowsError) else str(error).replace(NAME, "The request")
    first, *others = re.split(r"(?<=\.)\s+(?=[A-Z])", message)
    return " ".join(
        [first, *(sentence for sentence in others if not re.search(r"\(--|`calibrant predict|setting", sentence))]
    )
