"""Certified thresholds on real answers, and how the calibrator gains with its labels.

Usage: python benchmarks/decisions.py PROJECT
PROJECT is one that benchmarks/calibrators.py has run. Its tables are read, and nothing is written.
"""

import sys
from pathlib import Path

import numpy as np

from calibrant import tables
from calibrant.calibration.fitting import fit_blend
from calibrant.calibration.folds import assign_folds, sample
from calibrant.calibration.rows import HOLDOUT, TRAINING, Rows
from calibrant.calibration.thresholds import certify_targets
from calibrant.config import Calibration, Decisions
from calibrant.config.project import load_project
from calibrant.datasets.identity import assign_holdout
from calibrant.metrics.formulas import values
from calibrant.steps.experiments import list_experiments
from calibrant.store.warehouse import Warehouse

SIZES = (50, 100, 200, 500, 1000, 2000, 4000, 8000)


def parts(warehouse: Warehouse, name: str, holdout_share: float) -> tuple[Rows, Rows, Rows]:
    read = (tables.EXAMPLES, tables.ANSWERS, tables.EMBEDDINGS, tables.SCORES, tables.GENERATIONS)
    examples, *others = (warehouse.read(table, name) for table in read)
    rows = Rows.from_tables(assign_holdout(examples, holdout_share), *others)
    return rows.where(TRAINING), rows.where(HOLDOUT), rows.where(~TRAINING & ~HOLDOUT)


def fit(training: Rows):
    return fit_blend(training, assign_folds(training, Calibration().folds, 0), {}, 0)[0]


if __name__ == "__main__":
    project, decisions = load_project(Path(sys.argv[1])), Decisions(target_error=0.05)
    warehouse, curves = Warehouse(project.warehouse_path), {size: [] for size in SIZES}
    for name in list_experiments(project).experiments:
        training, holdout, test = parts(warehouse, name, decisions.holdout_share)
        fitted = fit(training)
        chances = fitted.probability_model.apply(test)["probability"].to_numpy()
        for each in certify_targets(fitted, training, holdout, decisions):
            outcome = each.reason
            if each.threshold is not None:
                taken = chances >= each.threshold
                outcome = f"on test, covers {taken.mean():.1%} with {1 - test.correct[taken].mean():.1%} wrong"
            print(f"{name} at {each.target_error:.0%}, {each.n} holdout rows: {outcome}", flush=True)
        training, _, test = parts(warehouse, name, 0)
        for size in (size for size in SIZES if size <= len(training)):
            chances = (
                fit(training.where(sample(training, size))).probability_model.apply(test)["probability"].to_numpy()
            )
            curves[size].append([values(chances, test.correct)[metric] for metric in ("auroc", "ece", "brier")])
            print(name, size, np.round(curves[size][-1], 3), flush=True)
    for size, figures in curves.items():
        if figures:
            print(f"{size} labels, mean of {len(figures)} files: AUROC, ECE, Brier {np.mean(figures, 0).round(3)}")
