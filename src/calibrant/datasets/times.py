"""Reading timestamps in the forms that people and programs write. One without a time zone is taken as UTC."""

from datetime import UTC, datetime, timedelta
from warnings import catch_warnings

import polars as pl
from dateutil import parser

from calibrant.datasets.cells import CELL, Cells
from calibrant.datasets.sheet import refuse_rows
from calibrant.tables import TIME

# Two numbers and then the year, as in 03/04/2026 or 3.4.26. Only in this form is the order of day and month in doubt.
YEAR_LAST_DATE = r"^(\d{1,2})[/.-] ?(\d{1,2})[/.-] ?(\d{4}|\d{2})\b,?"
TWO_DIGIT_YEAR_DATE = r"^(\d{2}-\d{1,2}-\d)"  # the start of 26-4-3, once the year has been moved to the front
ISO_TEXT = pl.col("iso_text")
ISO_FORMATS = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M", "%Y-%m-%d"]
UNIX_TIME = r"^(\d{10}(?:\.\d+)?|\d{13})$"  # 10 digits of seconds, perhaps with decimals, or 13 of milliseconds
SERIAL_DATE = r"^([2-7]\d{4}(?:[.,]\d+)?)$"  # a spreadsheet's count of days, for the years from 1954 to 2119
SERIAL_OF_1970 = 25569
MAX_FUTURE_JUMP = timedelta(days=31)
MAX_UNIX_SECONDS = 1e11  # a larger Unix time is in milliseconds


def read_times(cells: Cells, order: str | None) -> pl.Series:
    """Return the cells as UTC timestamps. `order` is the setting `dates`; without it, the column must show it."""
    rows = cells.lowercase_rows().with_columns(CELL.str.to_uppercase())  # ISO's T and Z are capitals
    is_day_first = order == "day_first" if order else _infer_day_first(rows, cells.header)

    # Polars parses the common forms quickly, once they are rewritten as ISO dates.
    iso_text = CELL.str.replace(YEAR_LAST_DATE, "$3-$2-$1" if is_day_first else "$3-$1-$2")
    rows = rows.with_columns(iso_text=iso_text.str.replace(TWO_DIGIT_YEAR_DATE, "20$1"), time=pl.lit(None, TIME))
    has_t = ISO_TEXT.str.contains(r"^[\d-]+T\d")
    rows = rows.with_columns(
        iso_text=pl.when(has_t).then(ISO_TEXT.str.replace("T", " ", literal=True)).otherwise(ISO_TEXT)
    )
    iso_times = [ISO_TEXT.str.to_datetime(form, time_zone="UTC", strict=False).cast(TIME) for form in ISO_FORMATS]
    for time in (*iso_times, _from_unix_time(CELL), _from_serial(CELL)):
        if rows["time"].count() < rows["cell"].count():
            rows = rows.with_columns(pl.col("time").fill_null(time))

    # dateutil parses the rest, such as "3 Apr 2026 2:05 PM", one distinct text at a time.
    other_texts = rows.filter(pl.col("time").is_null())["iso_text"].drop_nulls().unique()
    other_times = pl.Series([_parse_with_dateutil(text) for text in other_texts], dtype=TIME)
    other_time = ISO_TEXT.replace_strict(other_texts, other_times, default=None)
    rows = rows.with_columns(time=pl.coalesce("time", other_time))

    problem = f"{cells.header} is {{}}, which is not a date. Write it as 2026-04-03 or 2026-04-03 14:05."
    refuse_rows(rows, CELL.is_not_null() & pl.col("time").is_null(), problem, CELL)
    return rows["time"]


def refuse_far_future(rows: pl.DataFrame) -> None:
    """Raise for rows that are dated in the future, long after all the others. They would make those seem old."""
    times = rows["timestamp"].drop_nulls().unique().sort()
    jumps = times.filter((times.diff() > MAX_FUTURE_JUMP) & (times > datetime.now(UTC) + timedelta(days=1)))
    if len(jumps):
        problem = "its timestamp, {}, is in the future and long after those of the other rows. Mend or empty it."
        refuse_rows(rows, pl.col("timestamp") >= jumps[0], problem, pl.col("timestamp").dt.date())


def _from_unix_time(text: pl.Expr) -> pl.Expr:
    """Return the time for text that is a Unix time in seconds or milliseconds, and null for any other."""
    number = text.str.extract(UNIX_TIME).cast(pl.Float64)
    seconds = pl.when(number > MAX_UNIX_SECONDS).then(number / 1000).otherwise(number)
    microseconds = (seconds * 1e6).round().cast(pl.Int64)
    return microseconds.cast(TIME)


def _from_serial(text: pl.Expr) -> pl.Expr:
    """Return the time, to the second, for text that is a spreadsheet's serial number, and null for any other."""
    days = text.str.extract(SERIAL_DATE).str.replace(",", ".").cast(pl.Float64) - SERIAL_OF_1970
    return ((days * 86_400).round().cast(pl.Int64) * 1_000_000).cast(TIME)


def _infer_day_first(rows: pl.DataFrame, header: str) -> bool:
    """Return whether the day comes before the month, which a number above 12 shows.

    If the column shows neither order, or both, raise at the first date that the order would change.
    """
    first_number = CELL.str.extract(YEAR_LAST_DATE, 1).cast(pl.Int64)
    second_number = CELL.str.extract(YEAR_LAST_DATE, 2).cast(pl.Int64)
    evidence = rows.select(day_first=(first_number > 12).any(), month_first=(second_number > 12).any())
    day_first, month_first = evidence.row(0)
    if day_first == month_first:
        remedy = "Choose with the setting dates: day_first or month_first."
        problem = f"{header} is {{}}, and the file does not show which number is the month. {remedy}"
        refuse_rows(rows, first_number != second_number, problem, CELL)
    return bool(day_first)


def _parse_with_dateutil(text: str) -> datetime | None:
    """Return the time in UTC, or None if the text is no date, lacks its year, month or day, or has an unknown zone."""
    try:
        with catch_warnings(action="error"):  # dateutil only warns of a zone that it does not know
            # dateutil takes a missing part from the default, so an incomplete date differs between two defaults.
            time = parser.parse(text, default=datetime(2001, 1, 1))
            with_other_default = parser.parse(text, default=datetime(2002, 2, 2))
    except (OverflowError, ValueError, Warning):
        return None
    if time != with_other_default:
        return None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
