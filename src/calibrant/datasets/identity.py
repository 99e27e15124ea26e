"""Giving each row an id, a group and a split. They come from hashes, so a row keeps them as the dataset grows.

A group is a set of rows that must stay on the same side of every split and fold, such as the repeats of a question.
"""

import polars as pl

from calibrant._internal.hashing import digest_texts, uniform
from calibrant.datasets.sheet import ROW, refuse_rows

ID = pl.col("example_id")
# ASCII's control characters for separating values. Unlike a space or a comma, they do not occur in ordinary text.
FIELD_SEPARATOR = "\x1f"
OPTION_SEPARATOR = "\x1e"


def assign_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Give one file's rows ids that are hashes of their content. If they have their own, check that none repeats."""
    if not rows["example_id"].has_nulls():
        refuse_repeated_ids(rows)
        return rows
    parts = ["task", "question", "context", pl.col("options").list.join(OPTION_SEPARATOR), "recorded_answer"]
    content = pl.concat_str(parts, separator=FIELD_SEPARATOR, ignore_nulls=True)
    rows = rows.with_columns(example_id=digest_texts(rows.select(content).to_series()))
    # A log may hold the same question and answer many times. Each is kept, and the repeats get -2, -3 and so on.
    occurrence = pl.int_range(1, pl.len() + 1).over(ID)
    return rows.with_columns(example_id=pl.when(occurrence > 1).then(pl.format("{}-{}", ID, occurrence)).otherwise(ID))


def refuse_repeated_ids(rows: pl.DataFrame) -> None:
    """Raise if two of one file's rows have the same id, naming both rows."""
    repeated = rows.filter(ID.is_duplicated())
    if repeated.is_empty():
        return
    with_same_id = repeated.filter(example_id=repeated["example_id"][0])
    first_row = with_same_id[ROW][0]
    problem = f"the id {{}} is also on row {first_row}. Give each row its own; a correction goes in a later file."
    refuse_rows(with_same_id.slice(1, 1), pl.lit(True), problem, ID)


def assign_groups(rows: pl.DataFrame) -> pl.DataFrame:
    """Give each row without a group a hash of its question and context, ignoring case, spacing and a final ? . or !"""
    question = pl.col("question").str.strip_chars_end("?.! ")
    text = pl.concat_str(question, "context", separator=FIELD_SEPARATOR, ignore_nulls=True)
    normalised = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
    hashes = digest_texts(rows.select(normalised).to_series())
    return rows.with_columns(pl.col("group_id").fill_null(hashes))


def assign_splits(rows: pl.DataFrame, test_share: float) -> pl.DataFrame:
    """Give each row without a split that of another row in its group, or else one drawn from the group's hash."""
    if not rows["split"].has_nulls():
        return rows
    is_test = uniform(rows["group_id"], "split") < test_share
    drawn_split = pl.when(is_test).then(pl.lit("test")).otherwise(pl.lit("train"))
    if not rows["split"].count():
        return rows.with_columns(split=drawn_split)
    group_split = pl.col("split").min().over("group_id")  # holdout before test, and test before train
    return rows.with_columns(split=pl.coalesce("split", group_split, drawn_split))


def assign_holdout(rows: pl.DataFrame, share: float) -> pl.DataFrame:
    """Move a share of the training groups to the `holdout` split, which certifies the threshold for answering.

    Nothing moves if the file has holdout rows of its own. If any rows are audited, only their groups are drawn from.
    """
    if not share or "holdout" in rows["split"]:
        return rows
    is_eligible = pl.col("audited").any().over("group_id") | ~pl.col("audited").any()
    is_drawn = uniform(rows["group_id"], "holdout") < share
    is_holdout = (pl.col("split") == "train") & is_eligible & is_drawn
    return rows.with_columns(split=pl.when(is_holdout).then(pl.lit("holdout")).otherwise("split"))


def limit_rows(rows: pl.DataFrame, limit: int) -> pl.DataFrame:
    """Keep `limit` rows, taking group after group in the order of their hashes.

    A larger limit therefore keeps every row of a smaller one.
    """
    return rows.filter(uniform(rows["group_id"], "limit").rank("ordinal") <= limit)
