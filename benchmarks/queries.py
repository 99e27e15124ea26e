"""The default judge on SQL, beside whether each query gave the reference's result, on Spider.

Usage: python benchmarks/queries.py FILE [SPLIT]
SPLIT is `test` by default. Change the judge only by what you see on `train`.
"""

import sys

import polars as pl

from calibrant.judging.matching import match

if __name__ == "__main__":
    rows = pl.read_parquet(sys.argv[1]).filter(split=sys.argv[2] if sys.argv[2:] else "test").drop_nulls("answer")
    asked = rows.select("answer", "gold", "question").iter_rows()
    rows = rows.with_columns(
        verdict=pl.Series([match(answer, [gold], question).correct for answer, gold, question in asked])
    )
    shares = {
        f"judged {name}": pl.col("verdict").eq_missing(verdict).mean()
        for name, verdict in (("right", True), ("wrong", False), ("unclear", None))
    }
    with pl.Config(float_precision=3):
        print(rows.group_by("correct").agg(pl.len(), **shares).sort("correct"))
