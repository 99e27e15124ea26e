"""Certified thresholds on real answers, and how the calibrator gains with its labels.

Usage: python benchmarks/decisions.py PROJECT [thresholds|labels]
PROJECT is one that benchmarks/calibrators.py has run. Its tables are read, and nothing is written.
"""

import sys

import numpy as np
import polars as pl
from scipy.stats import binom

from calibrant.calibration.folds import sample
from calibrant.calibration.rows import HOLDOUT, TRAINING, Rows
from calibrant.calibration.thresholds import certify_targets
from calibrant.config import Decisions
from calibrant.datasets.identity import assign_holdout
from calibrant.metrics.formulas import values
from recorded import experiments, fit, is_split, probabilities

SIZES = (50, 100, 200, 500, 1000, 2000, 4000, 8000)
DECISIONS = Decisions(target_error=0.05)


def best_in_hindsight(chances: np.ndarray, correct: np.ndarray, target: float) -> float:
    """The largest share of these rows that any threshold answers within the target."""
    answered = np.arange(1, len(chances) + 1)
    risk = np.cumsum(~correct[np.argsort(-chances)]) / answered
    return answered[risk <= target].max(initial=0) / len(chances)


def luckiest_threshold(chances: np.ndarray, correct: np.ndarray, target: float) -> float:
    """The loosest threshold that passes a test on its own. To pick it like this is not valid, so it is a ceiling."""
    order = np.argsort(-chances)
    p_values = binom.cdf(np.cumsum(~correct[order]), np.arange(1, len(order) + 1), target)
    return chances[order][p_values <= 1 - DECISIONS.confidence].min(initial=np.inf)


def certified_coverage(name: str, rows: Rows) -> list[dict[str, object]]:
    rows = Rows(assign_holdout(rows.frame, DECISIONS.holdout_share), rows.vectors)
    training, holdout, test = rows.where(TRAINING), rows.where(HOLDOUT), rows.where(is_split(rows, "test"))
    fitted = fit(training)
    chances = probabilities(fitted, test)
    lines = {}
    for certify_on in ("holdout", "all"):
        for certificate in certify_targets(fitted, holdout, DECISIONS, certify_on == "holdout"):
            target = certificate.target_error
            line = {"file": name, "target": target, "hindsight": best_in_hindsight(chances, test.correct, target)}
            answered = chances >= (certificate.threshold or np.inf)
            wrong = 1 - test.correct[answered].mean() if answered.any() else None
            lines.setdefault(target, line).update({certify_on: answered.mean(), f"{certify_on}_wrong": wrong})
    labelled = np.concat([fitted.out_of_fold["probability"], probabilities(fitted, holdout)])
    for target, line in lines.items():
        threshold = luckiest_threshold(labelled, np.concat([training.correct, holdout.correct]), target)
        line["ceiling"] = (chances >= threshold).mean()
    return list(lines.values())


def thresholds(project: str) -> None:
    table = pl.DataFrame([line for name, rows in experiments(project) for line in certified_coverage(name, rows)])
    gap_closed = (pl.col("all") - pl.col("holdout")) / (pl.col("hindsight") - pl.col("holdout"))
    means = table.group_by("target").agg(pl.col("holdout", "all", "ceiling", "hindsight").mean()).sort("target")
    with pl.Config(float_precision=3, tbl_rows=-1, tbl_cols=-1, tbl_width_chars=150):
        print(table, means.with_columns(gap_closed=gap_closed), sep="\n")


def labels(project: str) -> None:
    curves = {size: [] for size in SIZES}
    for name, rows in experiments(project):
        training, test = rows.where(TRAINING), rows.where(is_split(rows, "test"))
        for size in (size for size in SIZES if size <= len(training)):
            figures = values(probabilities(fit(training.where(sample(training, size))), test), test.correct)
            curves[size].append([figures[metric] for metric in ("auroc", "ece", "brier")])
            print(name, size, np.round(curves[size][-1], 3), flush=True)
    for size, figures in curves.items():
        if figures:
            print(f"{size} labels, mean of {len(figures)} files: AUROC, ECE, Brier {np.mean(figures, 0).round(3)}")


if __name__ == "__main__":
    for part in (thresholds, labels):
        if sys.argv[2:] in ([], [part.__name__]):
            part(sys.argv[1])
