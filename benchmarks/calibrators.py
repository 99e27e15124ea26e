"""Recorded answers through the product with default settings, beside the published recipe and uqlm.

Usage: python benchmarks/calibrators.py PROJECT PEER_PYTHON FILE...
PROJECT is made, and keeps the embeddings for a second run. benchmarks/peer.py says how to make PEER_PYTHON.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from calibrant.metrics.formulas import values
from measuring import ask_peer, fetch, run_project

RESAMPLES = 500


def lead(ours: np.ndarray, theirs: np.ndarray, correct: np.ndarray, groups: np.ndarray) -> str:
    """Our AUROC less theirs, with a 95% interval from a paired bootstrap over groups."""

    def gap(rows: np.ndarray) -> float:
        return values(ours[rows], correct[rows])["auroc"] - values(theirs[rows], correct[rows])["auroc"]

    every, group = np.arange(len(ours)), np.unique(groups, return_inverse=True)[1]
    draws = np.random.default_rng(0).multinomial(
        group.max() + 1, np.full(group.max() + 1, 1 / (group.max() + 1)), RESAMPLES
    )
    low, high = np.quantile([gap(every.repeat(counts[group])) for counts in draws], [0.025, 0.975])
    return f"{gap(every):+.3f} ({low:+.3f} to {high:+.3f})"


def compare(project: str, peer: str, path: Path) -> dict[str, object]:
    source = pl.read_parquet(path)
    rows = source.with_columns(pl.DataFrame(ask_peer(peer, "ensemble", source))).filter(split="test")
    query = f"""SELECT example_id AS id, group_id, probability, published_probability
        FROM confidences JOIN examples USING (experiment, example_id) WHERE experiment = '{path.stem}'"""
    rows = rows.join(fetch(project, query), on="id")
    rows = rows.drop_nulls("probability")  # a blank answer is escalated with none, so neither side is measured on it
    correct = rows["correct"].to_numpy()
    figures = {
        name: values(rows[name].to_numpy(), correct)
        for name in ("probability", "published_probability", "tuned", "isotonic")
    }
    better = max(("tuned", "isotonic"), key=lambda stage: figures[stage]["auroc"])
    return {
        "file": path.stem,
        "rows": rows.height,
        "published": figures["published_probability"]["auroc"],
        "uqlm": figures[better]["auroc"],
        "ours": figures["probability"]["auroc"],
        "our_ece": figures["probability"]["ece"],
        "lead_over_uqlm": lead(
            rows["probability"].to_numpy(), rows[better].to_numpy(), correct, rows["group_id"].to_numpy()
        ),
    }


if __name__ == "__main__":
    project, peer, paths = sys.argv[1], sys.argv[2], [Path(name).resolve() for name in sys.argv[3:]]
    print(run_project(project, datasets={path.stem: {"path": path} for path in paths}))
    table = pl.DataFrame([compare(project, peer, path) for path in paths])
    with pl.Config(float_precision=4, tbl_rows=-1, tbl_width_chars=200, fmt_str_lengths=50):
        print(pl.concat([table, table.mean()], how="vertical_relaxed"))
