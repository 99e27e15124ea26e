"""The report's time and size on 100,000 real answers, beside one query of the same rows.

Usage: python benchmarks/report.py FILE PROJECT
FILE has recorded answers, and is repeated under new ids. One copy is for training, so that the fit is quick, and all
the others are test rows, which the report draws on. The embeddings are random, so that no encoder runs.
"""

import sys
from math import ceil
from pathlib import Path

import numpy as np
import polars as pl

from measuring import CALIBRANT, cost, run_project

ROWS = 100_000

if __name__ == "__main__":
    rows, project = pl.read_parquet(sys.argv[1]), Path(sys.argv[2])
    copies = (
        rows.with_columns(pl.col("id", "question") + f" {copy}", split=pl.lit("test" if copy else "train"))
        for copy in range(ceil(ROWS / rows.height))
    )
    vectors = np.random.default_rng(0).standard_normal((ROWS, 8), np.float32)
    project.mkdir(parents=True, exist_ok=True)
    pl.concat(copies).head(ROWS).with_columns(embedding=vectors).write_parquet(project / "many.parquet")
    print("The run:", run_project(project, datasets={"many": {"path": "many.parquet"}}), flush=True)
    taken, page = cost([CALIBRANT, "report"], project), project / "warehouse/report.html"
    print(f"The report: {taken}, {page.stat().st_size / 1e6:.2f} MB")
    print("The leaderboard alone:", cost([CALIBRANT, "sql", "FROM leaderboard"], project))
