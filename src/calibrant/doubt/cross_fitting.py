"""Cross-fitting: further adapters, each trained without one fold of the groups.

An adapter remembers the labels that it was trained on, so its confidence in those answers says nothing of how it does
on new ones. Each of them is therefore scored by the adapter that left its fold out.
"""

from pathlib import Path

import polars as pl

from calibrant._internal.column_hashes import integer_hashes, uniform
from calibrant.doubt.job import FOLD_JOBS, FOLDS

EXAMPLE_HASH = "example_hash"  # not the id, so that the file may stay when a row is forgotten


def deal_folds(rows: pl.DataFrame, n_folds: int) -> pl.DataFrame:
    """Return the content of the file `FOLDS`: a fold for each of a job's rows, which its whole group shares."""
    fold = (uniform(rows["group_id"], "adapter fold") * n_folds).cast(pl.Int64)
    return pl.DataFrame({EXAMPLE_HASH: integer_hashes(rows["example_id"]), "fold": fold})


def fold_jobs(job: Path) -> list[Path]:
    """Return the folders of a job's folds, in order. There are none unless it is cross-fitted."""
    return sorted((job / FOLD_JOBS).glob("[0-9]"))


def folds_seen(job: Path, examples: pl.DataFrame) -> pl.DataFrame:
    """Return each `example_id` with `folds`: those in which the job had any example of its group.

    That is at most one, unless groups have been joined since.
    """
    dealt = pl.read_parquet(job / FOLDS, glob=False).unique()
    hashed = examples.with_columns(integer_hashes(examples["example_id"]).alias(EXAMPLE_HASH))
    by_group = hashed.join(dealt, on=EXAMPLE_HASH).group_by("group_id").agg(folds=pl.col("fold").unique())
    return examples.join(by_group, on="group_id", how="left").select("example_id", pl.col("folds").fill_null([]))
