"""Reads the user's own files of hedges, which may also have frames and their own readers' ratings."""

from pathlib import Path

import polars as pl

from calibrant.config import Score
from calibrant.datasets.cells import Cells
from calibrant.datasets.files import read_sheet
from calibrant.datasets.sheet import FILE, ROW, plain, refuse_rows
from calibrant.datasets.sources import DataFile, find_files
from calibrant.errors import CalibrantError
from calibrant.hedging.lexicon import CLAIM, shipped_lexicon
from calibrant.tables import NUMBER, TEXT

SCHEMA = {"hedge": TEXT, "frame": TEXT, "rating": NUMBER}
MAX_HEDGE_CHARS = 200
MAX_HEDGES = 2000  # in the whole lexicon, with the shipped ones


def read_own_hedges(root: Path, pattern: str | None) -> pl.DataFrame:
    """Return the `hedge`, `frame` and `rating` of every row of the files that match the pattern, if there is one."""
    sources = find_files(root, pattern) if pattern else []
    rows = pl.concat([pl.DataFrame(schema=SCHEMA), *map(_read_file, sources)])
    # Hedges that differ only in case are one hedge. It keeps the shipped spelling, or else the user's first.
    spellings = {hedge.lower(): hedge for hedge in shipped_lexicon()["hedge"]}
    for hedge in rows["hedge"]:
        spellings.setdefault(hedge.lower(), hedge)
    if len(spellings) > MAX_HEDGES:
        raise CalibrantError(f"{pattern} brings the lexicon past its limit of {MAX_HEDGES:,} hedges. Remove some.")
    return rows.with_columns(pl.col("hedge").str.to_lowercase().replace(spellings))


def _read_file(source: DataFile) -> pl.DataFrame:
    """Return one file's rows, with null for a column that it does not have."""
    sheet = read_sheet(source, SCHEMA)
    cells = {plain(header): Cells(sheet.rows, header) for header in sheet.headers}
    if "hedge" not in cells:
        raise CalibrantError(f"{sheet.name} has no hedge column. It has {', '.join(sheet.headers)}.")
    columns: dict[str, pl.Series] = {name: cells[name].text() for name in ("hedge", "frame") if name in cells}
    if "rating" in cells:
        columns["rating"] = _read_ratings(cells["rating"])
    rows = pl.concat([pl.DataFrame(schema=SCHEMA), pl.DataFrame(columns)], how="diagonal")
    rows = rows.with_columns(pl.col("hedge", "frame").str.replace_all(r"\s+", " "))
    _check_rows(rows.hstack(sheet.rows.select(FILE, ROW)))
    return rows


def _check_rows(rows: pl.DataFrame) -> None:
    """Raise an error that names the file and the row if a hedge or a frame cannot be used."""
    hedge = pl.col("hedge")
    is_usable = hedge.str.contains(r"\w") & (hedge.str.len_chars() <= MAX_HEDGE_CHARS)
    refuse_rows(rows, ~is_usable.fill_null(False), f"the hedge must be words, of at most {MAX_HEDGE_CHARS} characters.")

    frame = pl.col("frame")
    has_claim = frame.str.contains(CLAIM, literal=True)
    has_hedge = frame.str.to_lowercase().str.contains(hedge.str.to_lowercase(), literal=True)
    problem = f"a frame must hold its hedge and {CLAIM}, as in: I reckon that {CLAIM}."
    refuse_rows(rows, ~(has_claim & has_hedge), problem)


def _read_ratings(cells: Cells) -> pl.Series:
    """Return the ratings from 0 to 1. If any number without a % sign is above 10, all are read as percentages."""
    bare_numbers = cells.text().str.replace(",", ".").cast(NUMBER, strict=False)
    are_percentages = (bare_numbers.is_finite() & (bare_numbers > 10)).any()
    if not are_percentages:
        return cells.score(Score())
    problem = "the rating is below 1 and others are percentages. Write all of them from 0 to 1, or add a % sign."
    refuse_rows(cells.rows, bare_numbers.is_between(0, 1, closed="none"), problem)
    return cells.score(Score(scale=100))
