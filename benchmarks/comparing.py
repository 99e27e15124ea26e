"""Whether `compare`'s interval covers the truth, and what 150 labels are worth beside random paired ones.

Usage: python benchmarks/comparing.py PROJECT
benchmarks/calibrators.py has run PROJECT. Its experiments on one dataset are compared.
"""

import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from calibrant.comparing.difference import DIFFERS, IS_LABELLED, compare, in_review_order
from calibrant.comparing.pairs import read_pairs
from calibrant.store.warehouse import Warehouse

DRAWS, QUESTIONS, LABELS = 300, 3000, 150
GAIN = pl.col("correct_b").cast(pl.Int8) - pl.col("correct_a").cast(pl.Int8)


def reviewed(pairs: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Draw questions, and leave them only the labels that the review page would have asked for."""
    keys = pl.Series([f"{seed}-{number}" for number in range(QUESTIONS)])
    drawn = pairs.sample(QUESTIONS, with_replacement=True, seed=seed).with_columns(key=keys)
    is_asked = pl.col("key").is_in(in_review_order(drawn)["key"].head(LABELS).implode())
    return drawn.with_columns(
        pl.when(is_asked).then(pl.col("correct_a", "correct_b")),
        category=pl.lit(None, pl.String),
        is_random_a=False,
        is_random_b=False,
    )


def measure(pairs: pl.DataFrame) -> dict[str, float]:
    truth, variance = pairs.select(mean=GAIN.mean(), variance=GAIN.var()).row(0)
    found = [compare(reviewed(pairs, seed)).whole for seed in range(DRAWS)]
    return {
        "differ": pairs.select(DIFFERS.mean()).item(),
        "covered": np.mean([each.low <= truth <= each.high for each in found]),
        "half width": np.mean([(each.high - each.low) / 2 for each in found]),
        "plain half width": 1.96 * np.sqrt(variance / LABELS),
        "worth": variance / np.mean([(each.difference - truth) ** 2 for each in found]),
    }


if __name__ == "__main__":
    warehouse, lines = Warehouse(Path(sys.argv[1]) / "warehouse"), []
    for names in combinations(warehouse.experiments(), 2):
        if len({name.partition("__")[0] for name in names}) == 1:
            pairs = read_pairs(warehouse, names).filter(IS_LABELLED, status_a="ok", status_b="ok")
            without = pairs.with_columns(pl.col("probability_a", "probability_b") * None)
            lines += [{"pair": names[0], "calibrators": each is pairs, **measure(each)} for each in (without, pairs)]
    with pl.Config(float_precision=3, tbl_width_chars=200):
        print(pl.DataFrame(lines))
