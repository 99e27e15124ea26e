"""Refitting on many rows with the embeddings cached.

Usage: python benchmarks/scale.py FILE PROJECT [--copies N] [--baseline COMMAND]
FILE has recorded answers, and all its rows are made training rows. PROJECT is made, and keeps the embeddings. For the
large fit, the file is repeated N times, with new questions, jittered embeddings, and labels drawn from the small fit's
probabilities, so that a copy does not give its neighbours' labels away. --baseline is another release's `calibrant`.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import polars as pl

from calibrant import tables
from calibrant.calibration.rows import as_matrix
from calibrant.store.warehouse import Warehouse
from measuring import CALIBRANT, cost, fetch, run_project, write_project


def multiply(rows: pl.DataFrame, project: Path, copies: int) -> Path:
    warehouse = Warehouse(project / "warehouse")
    stored = warehouse.read(tables.EMBEDDINGS, "whole").join(warehouse.read(tables.CONFIDENCES, "whole"), "example_id")
    # A blank answer has no probability. Releases differ in whether they fit on it, so it is left out.
    rows = rows.join(stored.drop_nulls("probability"), left_on="id", right_on="example_id", how="semi")
    stored = rows.select(example_id="id").join(stored, "example_id", maintain_order="left")
    vectors, chances = as_matrix(stored["vector"]), stored["probability"].to_numpy()
    random, path = np.random.default_rng(0), project / f"{copies}.parquet"
    pl.concat(
        rows.with_columns(
            pl.col("id", "question") + f" {copy}",
            embedding=vectors + 0.02 * random.standard_normal(vectors.shape, np.float32),
            correct=random.random(rows.height) < chances,
        )
        for copy in range(copies)
    ).write_parquet(path)
    return path


def large_fit(path: Path, title: str, command: str) -> None:
    folder = path.with_name("many")
    shutil.rmtree(folder, ignore_errors=True)
    write_project(folder, datasets={"many": {"path": path}})
    spent = cost([command, "run"], folder)
    auroc = fetch(folder, "SELECT cv_metrics['auroc'] FROM calibrators").item()
    print(f"{title}: {spent}, out-of-fold AUROC {auroc:.4f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("file")
    parser.add_argument("project", type=lambda name: Path(name).resolve())
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--baseline")
    arguments = parser.parse_args()
    rows, project = pl.read_parquet(arguments.file).with_columns(split=pl.lit("train")), arguments.project
    project.mkdir(parents=True, exist_ok=True)
    whole = {"whole": {"path": "whole.parquet"}}
    rows.write_parquet(project / "whole.parquet")
    if not (project / "warehouse/cache.sqlite").exists():
        run_project(project, datasets=whole)
    shutil.rmtree(project / "warehouse/tables", ignore_errors=True)
    small = run_project(project, datasets=whole)
    print(f"{rows.height:,} rows, every table rebuilt: {small}", flush=True)
    if arguments.copies:
        path = multiply(rows, project, arguments.copies)
        large_fit(path, f"{pl.read_parquet(path, columns=[0]).height:,} rows", CALIBRANT)
        if arguments.baseline:
            large_fit(path, "The baseline", arguments.baseline)
