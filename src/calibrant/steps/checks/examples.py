"""Checks on what was read from a dataset's files."""

import polars as pl

from calibrant.steps.checks.findings import Finding

MAX_FILES_NAMED = 5


def groups_keep_to_one_split(examples: pl.LazyFrame) -> Finding:
    """No group has rows in both train and test."""
    pairs = examples.select("group_id", "split").collect()
    groups = pairs.filter(pairs.hash_rows().is_first_distinct())["group_id"].hash()
    count = groups.filter(groups.is_duplicated()).n_unique()
    return f"{count:,} groups have rows in more than one split, which flatters the figures." if count else None


def rows_taken_in(rejected_rows: pl.LazyFrame) -> Finding:
    """No row or file is set aside."""
    return "\n".join(describe_rejections(rejected_rows.collect())) or None


def describe_rejections(rejected_rows: pl.DataFrame) -> list[str]:
    """Return a sentence for each of the first few files that have something set aside, the latest first."""
    by_file = rejected_rows.sort("found_at", "file", "row", descending=[True, False, False]).partition_by("file")
    lines = []
    for rows in by_file[:MAX_FILES_NAMED]:
        file, row, reason = rows.select("file", "row", "reason").row(0)
        if row is None:
            lines.append(f"The file {file} is set aside: {reason}")
        elif rows.height == 1:
            lines.append(f"Row {row} of {file} is set aside: {reason}")
        else:
            lines.append(f"{rows.height:,} rows of {file} are set aside (see rejected_rows). Row {row}: {reason}")
    if len(by_file) > MAX_FILES_NAMED:
        lines.append(f"The table rejected_rows lists {len(by_file) - MAX_FILES_NAMED:,} more files.")
    return lines


def labels_have_rows(late_labels: pl.LazyFrame) -> Finding:
    """Every late label has found its row."""
    statuses = late_labels.select("status").collect()["status"]
    sentences = []
    if waiting := (statuses == "waiting").sum():
        sentences.append(f"{waiting:,} labels are waiting for their rows.")
    if outlived := (statuses == "outlived").sum():
        sentences.append(f"{outlived:,} labels have outlived their rows, which are no longer in the logs.")
    return " ".join([*sentences, "See late_labels."]) if sentences else None


def reviewers_agree(late_labels: pl.LazyFrame) -> Finding:
    """No row is left unlabelled by a tie between its reviewers."""
    count = late_labels.filter(status="disputed").select(pl.col("example_id").n_unique()).collect().item()
    if not count:
        return None
    return f"{count:,} rows have no label, because their reviewers disagree. Label them again, or rank them in trust."
