"""Ids, groups and splits. All come from hashes, so a row keeps them as the data grows."""

import polars as pl

from calibrant._internal.hashing import digest_texts, uniform
from calibrant.datasets.sheet import ROW, refuse_rows

ID = pl.col("example_id")


def assign_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Ids for one file's rows: their own, which may not repeat, or else a hash of the content."""
    if rows["example_id"].has_nulls():
        parts = ["task", "question", "context", pl.col("options").list.join("\x1e"), "recorded_answer"]
        content = pl.concat_str(parts, separator="\x1f", ignore_nulls=True)
        rows = rows.with_columns(example_id=digest_texts(rows.select(content).to_series()))
        # A log may hold the same question and answer many times, and each is a row.
        turn = pl.int_range(1, pl.len() + 1).over(ID)
        return rows.with_columns(example_id=pl.when(turn > 1).then(pl.format("{}-{}", ID, turn)).otherwise(ID))
    refuse_repeated_ids(rows)
    return rows


def refuse_repeated_ids(rows: pl.DataFrame) -> None:
    repeated = rows.filter(ID.is_duplicated())
    if not repeated.is_empty():
        problem = (
            f"the id {{}} is also on row {repeated[ROW][0]}. Give each row its own; a correction goes in a later file."
        )
        refuse_rows(repeated.filter(repeated["example_id"][0] == ID).slice(1, 1), pl.lit(True), problem, ID)


def assign_groups(rows: pl.DataFrame) -> pl.DataFrame:
    """A row's group is its own, or else its question with its context, ignoring case, spacing and a closing mark."""
    text = pl.concat_str(pl.col("question").str.strip_chars_end("?.! "), "context", separator="\x1f", ignore_nulls=True)
    alike = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
    return rows.with_columns(pl.col("group_id").fill_null(digest_texts(rows.select(alike).to_series())))


def assign_splits(rows: pl.DataFrame, test_share: float) -> pl.DataFrame:
    """A row's split is its own, or else its group's, or else drawn from its group's hash."""
    if not rows["split"].has_nulls():
        return rows
    drawn = pl.when(uniform(rows["group_id"], "split") < test_share).then(pl.lit("test")).otherwise(pl.lit("train"))
    of_group = pl.col("split").min().over("group_id") if rows["split"].count() else pl.col("split")
    return rows.with_columns(split=pl.coalesce("split", of_group, drawn))


def assign_holdout(rows: pl.DataFrame, share: float) -> pl.DataFrame:
    """A share of the training groups, unless the file names its own. Of audited rows alone, if any are marked."""
    if not share or "holdout" in rows["split"]:
        return rows
    can_certify = pl.col("audited").any().over("group_id") | ~pl.col("audited").any()
    drawn = (pl.col("split") == "train") & can_certify & (uniform(rows["group_id"], "holdout") < share)
    return rows.with_columns(split=pl.when(drawn).then(pl.lit("holdout")).otherwise("split"))


def first_look(rows: pl.DataFrame, limit: int | None) -> pl.DataFrame:
    """So many rows, group by group in the order of their hashes. A larger limit keeps those of a smaller one."""
    if limit is None or rows.height <= limit:
        return rows
    return rows.filter(uniform(rows["group_id"], "limit").rank("ordinal") <= limit)
