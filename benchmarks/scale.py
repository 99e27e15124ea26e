"""Refitting on many rows with the embeddings cached, and answering one row.

Usage: python benchmarks/scale.py FILE PROJECT [COPIES]
FILE has recorded answers, and all its rows are made training rows. PROJECT is made, and keeps the embeddings. For the
large fit, the file is repeated COPIES times, by default 10, with new questions and jittered embeddings.
"""

import shutil
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

import calibrant
from calibrant import tables
from calibrant.calibration.rows import as_matrix
from calibrant.config import Settings
from calibrant.engines.encoder import Encoder
from calibrant.store.warehouse import Warehouse
from measuring import in_process, run_project

ALL_PAIRS = """
import polars as pl
from sklearn.neighbors import NearestNeighbors
vectors = pl.read_parquet({path!r}, columns=["embedding"])["embedding"].to_numpy()
NearestNeighbors(n_neighbors=20, algorithm="brute").fit(vectors).kneighbors()
"""


def milliseconds(work, inputs) -> str:
    times = []
    for each in inputs:
        start = time.perf_counter()
        work([each])
        times.append(1000 * (time.perf_counter() - start))
    return f"median {median(times[1:]):.1f} ms, 95th percentile {np.quantile(times[1:], 0.95):.1f} ms"


def multiply(rows: pl.DataFrame, project: Path, copies: int) -> Path:
    stored = Warehouse(project / "warehouse").read(tables.EMBEDDINGS, "whole")
    vectors = as_matrix(rows.join(stored, left_on="id", right_on="example_id", maintain_order="left")["vector"])
    random, path = np.random.default_rng(0), project / "many.parquet"
    pl.concat(
        rows.with_columns(
            pl.col("id", "question") + f" {copy}",
            embedding=vectors + 0.02 * random.standard_normal(vectors.shape, np.float32),
        )
        for copy in range(copies)
    ).write_parquet(path)
    return path


if __name__ == "__main__":
    rows = pl.read_parquet(sys.argv[1]).with_columns(split=pl.lit("train"))
    project, copies = Path(sys.argv[2]).resolve(), int(sys.argv[3]) if sys.argv[3:] else 10
    project.mkdir(parents=True, exist_ok=True)
    whole = {"whole": {"path": "whole.parquet"}}
    rows.write_parquet(project / "whole.parquet")
    if not (project / "warehouse/cache.sqlite").exists():
        run_project(project, datasets=whole)
    shutil.rmtree(project / "warehouse/tables", ignore_errors=True)
    shutil.rmtree(project / "many", ignore_errors=True)
    print(f"{rows.height:,} rows, every table rebuilt: {run_project(project, datasets=whole)}", flush=True)
    calibrator, drawn = calibrant.load(project, "whole"), rows.sample(200, seed=0)
    print(f"One row: {milliseconds(calibrator.predict, drawn.to_dicts())}")
    print(f"Its embedding alone: {milliseconds(Encoder(Settings().encoder).encode, drawn['question'])}", flush=True)
    if copies:
        path = multiply(rows, project, copies)
        print(f"{copies * rows.height:,} rows: {run_project(project / 'many', datasets={'many': {'path': path}})}")
        print(f"One search of them by scikit-learn: {in_process(ALL_PAIRS.format(path=str(path)))}")
