"""Labels from the review queue beside random ones.

Usage: python benchmarks/labelling.py PROJECT [DRAWS]
PROJECT is one that benchmarks/calibrators.py has run. Every label is of a training row, and the loss is on test rows.
"""

import sys

import numpy as np
import polars as pl

from calibrant.calibration.rows import Rows
from calibrant.metrics.formulas import values
from recorded import Traffic, experiments, is_split, probabilities

POOL = 2000  # unlabelled rows to choose from
ROUND = 100  # labels between two fits


def log_losses(rows: Rows, seed: int) -> dict[str, float]:
    """Both sides start from the same 100 labels, since a queue with no calibrator is random."""
    test = rows.where(is_split(rows, "test"))
    pool = np.random.default_rng(seed).choice(np.flatnonzero(is_split(rows, "train")), POOL, replace=False)
    queued, random = Traffic(rows, pool, seed), Traffic(rows, pool, seed)

    def loss(traffic: Traffic) -> float:
        return values(probabilities(traffic.fit(), test), test.correct)["log_loss"]

    queued.label_from_queue(ROUND)
    random.is_labelled |= queued.is_labelled
    for _ in range(2):
        queued.label_from_queue(ROUND)
    losses = {"queue_300": loss(queued)}
    for total in (300, 500):
        random.label_at_random(2 * ROUND)
        losses[f"random_{total}"] = loss(random)
    return losses


if __name__ == "__main__":
    draws = int(sys.argv[2]) if sys.argv[2:] else 10
    table = pl.DataFrame(
        [{"file": name, **log_losses(rows, seed)} for name, rows in experiments(sys.argv[1]) for seed in range(draws)]
    )
    change = table["queue_300"] - table["random_300"]
    with pl.Config(float_precision=4):
        print(table.group_by("file", maintain_order=True).mean(), table.drop("file").mean(), sep="\n")
    print(f"The queue changes the log loss by {change.mean():+.4f} ± {1.96 * change.std() / len(change) ** 0.5:.4f}.")
