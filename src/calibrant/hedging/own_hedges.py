"""A user's file of hedges, with their own readers' ratings."""

from pathlib import Path

import polars as pl

from calibrant.config import Score
from calibrant.datasets.cells import Cells
from calibrant.datasets.files import read_sheet
from calibrant.datasets.sheet import FILE, ROW, plain, refuse_rows
from calibrant.datasets.sources import Source, find_files
from calibrant.errors import CalibrantError
from calibrant.hedging.lexicon import CLAIM, shipped_lexicon
from calibrant.tables import NUMBER, TEXT

SCHEMA = {"hedge": TEXT, "frame": TEXT, "rating": NUMBER}
LONGEST_HEDGE, MOST_HEDGES = 200, 2000


def read_own_hedges(root: Path, pattern: str | None) -> pl.DataFrame:
    rows = pl.concat([pl.DataFrame(schema=SCHEMA), *map(_read, find_files(root, pattern) if pattern else [])])
    # A hedge is the same in any case, and keeps the spelling that it first had.
    spelling = {hedge.lower(): hedge for hedge in (*rows["hedge"].reverse(), *shipped_lexicon()["hedge"])}
    if len(spelling) > MOST_HEDGES:
        raise CalibrantError(f"{pattern} brings the lexicon past its limit of {MOST_HEDGES:,} hedges.")
    return rows.with_columns(pl.col("hedge").str.to_lowercase().replace(spelling))


def _read(source: Source) -> pl.DataFrame:
    sheet = read_sheet(*source, SCHEMA)
    cells = {plain(header): Cells(sheet.rows, header) for header in sheet.headers}
    if "hedge" not in cells:
        raise CalibrantError(f"{sheet.name} has no hedge column. It has {', '.join(sheet.headers)}.")
    columns: dict[str, pl.Series] = {name: cells[name].text() for name in ("hedge", "frame") if name in cells}
    if "rating" in cells:
        columns["rating"] = _ratings(cells["rating"])
    rows = pl.concat([pl.DataFrame(schema=SCHEMA), pl.DataFrame(columns)], how="diagonal").hstack(
        sheet.rows.select(FILE, ROW)
    )
    hedge, frame = pl.col("hedge"), pl.col("frame").str.to_lowercase()
    rows = rows.with_columns(pl.col("hedge", "frame").str.replace_all(r"\s+", " "))
    usable = hedge.str.contains(r"\w") & (hedge.str.len_chars() <= LONGEST_HEDGE)
    refuse_rows(rows, ~usable.fill_null(False), f"the hedge must be words, of at most {LONGEST_HEDGE} characters.")
    whole = pl.col("frame").str.contains(CLAIM, literal=True) & frame.str.contains(
        hedge.str.to_lowercase(), literal=True
    )
    refuse_rows(rows, ~whole, f"a frame must hold its hedge and {CLAIM}, as in: I reckon that {CLAIM}.")
    return rows.select(*SCHEMA)


def _ratings(cells: Cells) -> pl.Series:
    """Shares, or percentages if any bare number is above 10."""
    bare = cells.text().str.replace(",", ".").cast(NUMBER, strict=False)
    if not (bare.is_finite() & (bare > 10)).any():
        return cells.score(None, Score())
    problem = "the rating is below 1 and others are percentages. Write all as shares, or add a % sign."
    refuse_rows(cells.rows, bare.is_between(0, 1, closed="none"), problem)
    return cells.score(None, Score(scale=100))
