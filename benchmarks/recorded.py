"""What the benchmarks on a project of recorded answers share: its rows, and the product's own fit."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from calibrant import tables
from calibrant.calibration.calibrator import CrossValidatedModel
from calibrant.calibration.fitting import fit_blend
from calibrant.calibration.folds import assign_folds
from calibrant.calibration.rows import LABELLED, Rows
from calibrant.config import Calibration
from calibrant.store.warehouse import Warehouse

READ = (tables.EXAMPLES, tables.ANSWERS, tables.EMBEDDINGS, tables.SCORES, tables.GENERATIONS)


def experiments(project: str) -> Iterator[tuple[str, Rows]]:
    """Yield the name and the labelled rows of each experiment of a project that has been run."""
    warehouse = Warehouse(Path(project) / "warehouse")
    for name in warehouse.experiments():
        yield name, Rows.from_tables(*(warehouse.read(table, name) for table in READ)).where(LABELLED)


def fit(training: Rows) -> CrossValidatedModel:
    return fit_blend(training, assign_folds(training, Calibration().folds, 0), {}, 0)[0]


def probabilities(fitted: CrossValidatedModel, rows: Rows) -> np.ndarray:
    return fitted.probability_model.apply(rows)["probability"].to_numpy()


def with_columns(rows: Rows, **columns: object) -> Rows:
    return replace(rows, frame=rows.frame.with_columns(**columns))


def mask_of(indices: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, bool)
    mask[indices] = True
    return mask


def is_split(rows: Rows, split: str) -> np.ndarray:
    return rows.frame.select(pl.col("split") == split).to_series().to_numpy()
