"""How often a certified threshold breaks its promise, where the true error is known.

Usage: python benchmarks/guarantee.py [PROJECT]
It simulates scores. With a PROJECT that benchmarks/calibrators.py has run, it also refits the calibrator on many draws
from the largest files, whose other rows then give the true error.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from calibrant.calibration.rows import Rows
from calibrant.calibration.thresholds import certify_targets
from calibrant.config import Decisions
from recorded import experiments, fit, mask_of, probabilities

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.certifying import CHANCES_OF_ERROR, FITS, broken_promises, share_of_best_coverage

DRAWS = 60  # from each file
TRAINING_ROWS, HOLDOUT_ROWS = 440, 190  # what a file of 900 rows gives
TRUTH_ROWS = 4000
DECISIONS = Decisions(target_error=0.3)


def refit(rows: Rows, seed: int) -> list[dict[str, object]]:
    order = np.random.default_rng(seed).permutation(len(rows))
    parts = np.split(order, np.cumsum([TRAINING_ROWS, HOLDOUT_ROWS, TRUTH_ROWS]))[:3]
    training, holdout, others = (rows.where(mask_of(part, len(rows))) for part in parts)
    fitted = fit(training)
    chances = probabilities(fitted, others)
    lines = []
    for certify_on in ("holdout", "all"):
        certificates = certify_targets(fitted, holdout, DECISIONS, certify_on == "holdout")
        for certificate in (each for each in certificates if not each.slice):  # the promise is for the whole
            answered = chances >= (certificate.threshold or np.inf)
            broken = (~others.correct[answered]).sum() > certificate.target_error * answered.sum()
            outcome = {"coverage": answered.mean(), "broken": bool(broken)}
            lines.append({"target": certificate.target_error, "certify_on": certify_on, **outcome})
    return lines


if __name__ == "__main__":
    for name, chance_of_error in CHANCES_OF_ERROR.items():
        print(f"{name}: the true error passed its target in {broken_promises(chance_of_error)} of {FITS} fits")
    print(f"An easy case reaches {share_of_best_coverage():.0%} of the best coverage.")
    if sys.argv[1:]:
        files = [rows for _, rows in experiments(sys.argv[1]) if len(rows) > 2 * TRUTH_ROWS]
        table = pl.DataFrame([line for rows in files for seed in range(DRAWS) for line in refit(rows, seed)])
        summary = table.group_by("target", "certify_on").agg(pl.len(), pl.sum("broken"), pl.mean("coverage"))
        print(summary.sort("target", "certify_on"))
