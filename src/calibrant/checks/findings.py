"""What the checks share."""

import polars as pl

NULL_SHARE = 0.2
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
