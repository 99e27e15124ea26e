"""What the checks share."""

import polars as pl

NULL_SHARE = 0.2
REASONS_NAMED = 3
Finding = str | None  # what a person should be told, if anything


def null_scores(scores: pl.LazyFrame) -> Finding:
    null = pl.col("score").is_null()
    rows = scores.select("method", "score", "reason").filter(null.mean().over("method") > NULL_SHARE, null).collect()
    methods = sorted(rows.partition_by("method", as_dict=True).items())
    return (
        "\n".join(f"{name} has no score for {part.height:,} answers: {commonest(part)}." for (name,), part in methods)
        or None
    )


def commonest(rows: pl.DataFrame) -> str:
    return str(rows["reason"].mode().sort()[0]).rstrip(".")


def reasons(rows: pl.DataFrame) -> str:
    """The rows' one reason, or the commonest few with their counts."""
    counts = rows["reason"].str.strip_chars_end(".").value_counts().sort("count", "reason", descending=[True, False])
    if counts.height == 1:
        return str(counts["reason"][0])
    listed = [f"{reason} ({count:,})" for reason, count in counts.head(REASONS_NAMED).rows()]
    others = counts["count"][REASONS_NAMED:].sum()
    return "; ".join([*listed, f"other reasons ({others:,})"] if others else listed)
