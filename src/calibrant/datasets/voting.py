"""Decide each row's label where it has several: by trust, then by the later file, then by majority."""

from collections.abc import Sequence
from fnmatch import fnmatch

import polars as pl

from calibrant.datasets.identity import ID
from calibrant.datasets.sheet import FILE, ROW

OWN_LABEL = -1  # the order of a label in the row's own file, which comes before every file of labels
VOTED_COLUMNS = ("gold", "claim_labels", "recorded_spans", "recorded_correct")


def apply_labels(rows: pl.DataFrame, labels: pl.DataFrame, trust: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows with their winning labels, and the labels with the `status` of each.

    `labels` are in the order of their files, and have the `example_id` of their row, or null.
    """
    places = rows["example_id"].is_in(labels["example_id"].drop_nulls().implode()).arg_true()
    before = rows[places]
    after, labels = _apply_labels(before, labels, trust)
    # Most rows have no late label, and most columns do not change, so neither is copied.
    sources = pl.int_range(rows.height, eager=True).scatter(places, range(rows.height, rows.height + len(places)))
    changed = (column for column in after if not column.equals(before[column.name]))
    return rows.with_columns(pl.concat([rows[column.name], column]).gather(sources) for column in changed), labels


def _apply_labels(rows: pl.DataFrame, labels: pl.DataFrame, trust: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    labels = labels.with_columns(order=pl.col(FILE).rle_id().cast(pl.Int64))
    # Where a model's answer has changed, only the labels of the one that was labelled last have a vote.
    answer = pl.col("answer_hash")
    matched = labels.drop_nulls("example_id").filter(answer.is_null() | (answer == answer.drop_nulls().last().over(ID)))
    sampling = _how_drawn(rows, matched)
    outcomes = []
    for column in VOTED_COLUMNS:
        if column != "gold" and not matched[column].count():
            continue
        votes = _count_votes(rows, matched, column, trust)
        outcomes.append(votes.filter(pl.col("order") != OWN_LABEL).select(FILE, ROW, "status"))
        rows = _apply_votes(rows, votes, column)
    rows = rows.update(sampling, on="example_id")

    statuses = pl.concat(outcomes).unique([FILE, ROW], keep="last")
    labels = labels.join(statuses, on=[FILE, ROW], how="left", maintain_order="left")
    is_empty = pl.all_horizontal(pl.col(VOTED_COLUMNS).is_null())
    status = (
        pl.when(is_empty)
        .then(pl.lit("empty"))
        .when(ID.is_not_null())
        .then(pl.col("status").fill_null("overruled"))
        .when(pl.col("question_hash").is_null())
        .then(pl.lit("waiting"))
        .otherwise(pl.lit("outlived"))
    )
    return rows, labels.with_columns(status=status)


def _how_drawn(rows: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Return the `weight`, `audited` and `answer_hash` of each row with a late label.

    A row that was ever drawn at random, or may have been, stays a part of that sample, whoever labels it again.
    """
    has_label = pl.any_horizontal(pl.col(VOTED_COLUMNS).is_not_null())
    own = rows.filter(has_label | pl.col("audited")).join(labels, on="example_id", how="semi")
    votes = pl.concat(frame.select(ID, "weight", "audited", "answer_hash") for frame in (own, labels))
    audited = pl.col("audited").any(ignore_nulls=False)  # true beats unknown, and unknown beats false
    return votes.group_by(ID).agg(pl.col("weight", "answer_hash").drop_nulls().last(), audited)


def _count_votes(rows: pl.DataFrame, labels: pl.DataFrame, column: str, trust: Sequence[str]) -> pl.DataFrame:
    """Return every label in `column` of the rows that have a late one, as `used`, `overruled` or `disputed`."""
    values = [column, "recorded_grade"]
    late = labels.drop_nulls(column).select(ID, FILE, ROW, "order", "reviewer", *values)
    own = rows.drop_nulls(column).join(late, on="example_id", how="semi")
    own = own.select(ID, pl.col("label_file").alias(FILE), ROW, *values, order=pl.lit(OWN_LABEL, pl.Int64))
    votes = pl.concat([own, late], how="diagonal_relaxed")
    votes = votes.with_columns(rank=_trust_ranks(votes, trust), reviewer=pl.col("reviewer").str.to_lowercase())

    trusted = votes.filter(pl.col("rank") == pl.col("rank").min().over(ID))
    # A file that names no reviewer corrects all earlier ones. A named reviewer corrects only their own earlier label.
    is_anonymous = pl.col("reviewer").is_null()
    last_anonymous_file = pl.col("order").filter(is_anonymous).max().over(ID).fill_null(OWN_LABEL)
    is_in_last_file = pl.col("order") == pl.col("order").max().over(ID)
    is_reviewers_last = (pl.col("order") >= last_anonymous_file) & pl.struct(ID, "reviewer").is_last_distinct()
    is_current = pl.when(is_anonymous).then(is_in_last_file).otherwise(is_reviewers_last)
    counted = trusted.filter(is_current).with_columns(value=pl.struct(column).struct.json_encode())
    counted = counted.with_columns(count=pl.len().over(ID, "value"))
    leading = counted.filter(pl.col("count") == pl.col("count").max().over(ID))
    is_tied = pl.col("value").n_unique().over(ID) > 1
    leading = leading.select(ID, FILE, ROW, status=pl.when(is_tied).then(pl.lit("disputed")).otherwise(pl.lit("used")))
    votes = votes.join(leading, on=["example_id", FILE, ROW], how="left", maintain_order="left")
    return votes.with_columns(pl.col("status").fill_null("overruled"))


def _apply_votes(rows: pl.DataFrame, votes: pl.DataFrame, column: str) -> pl.DataFrame:
    """Put each winning label on its row. A row whose reviewers are tied is left without a label."""
    winners = votes.filter(pl.col("status") != "overruled", pl.col("order") != OWN_LABEL)
    winners = winners.unique("example_id", keep="last", maintain_order=True)
    columns = [column, "recorded_grade"] if column == "recorded_correct" else [column]
    updates = [ID, pl.when(status="used").then(pl.col(columns)), pl.col(FILE).alias("label_file")]
    if column == "gold":
        # Gold is checked against the task later, and an error must then point to the file of labels.
        updates += [pl.col(FILE), pl.col(ROW)]
    return rows.update(winners.select(updates), on="example_id", include_nulls=True)


def _trust_ranks(votes: pl.DataFrame, trust: Sequence[str]) -> pl.Series:
    """Return, for each vote, the position of the first entry of `trust` that matches its reviewer or its file."""

    def rank(reviewer: str | None, file: str | None) -> int:
        names = [name.lower() for name in (reviewer, file) if name]
        for position, pattern in enumerate(trust):
            if any(fnmatch(name, pattern.lower()) for name in names):
                return position
        return len(trust)

    sources = votes.select("reviewer", FILE).rows()
    ranks = {source: rank(*source) for source in set(sources)}
    return pl.Series([ranks[source] for source in sources], dtype=pl.Int64)
