"""The sampling family beside uqlm's four scores, with the same NLI model and encoder.

Usage: python benchmarks/sampling.py FILE PEER_PYTHON [ROWS]
The first ROWS, by default 100, are timed from a cold cache, with the models already loaded on both sides. AUROC is
on all rows. benchmarks/peer.py says how to make PEER_PYTHON.
"""

import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from sklearn.metrics import roc_auc_score

from calibrant import tables
from calibrant.config import Dataset, Sampling, Settings
from calibrant.datasets.reading import read_dataset
from calibrant.engines.encoder import Encoder
from calibrant.engines.nli import NliModel
from calibrant.scoring.batch import Models, Spec
from calibrant.scoring.path import follow
from calibrant.scoring.registry import BUILT_IN
from calibrant.scoring.selection import select_methods
from calibrant.store.cache import SqliteCache
from measuring import ask_peer

FOUR = {
    "self_consistency": "exact_match",
    "embedding_agreement": "cosine_sim",
    "non_contradiction": "noncontradiction",
    "semantic_entropy": "semantic_negentropy",
}


def ours(examples: pl.DataFrame, names: list[str]) -> tuple[pl.DataFrame, float]:
    with tempfile.TemporaryDirectory() as folder:
        cache, start = SqliteCache(Path(folder) / "cache.sqlite"), time.perf_counter()
        models = Models(Encoder(Settings().encoder, cache), NliModel(Settings().nli, cache))
        spec = Spec(Dataset(path=""), Sampling(), select_methods(examples, names, None))
        scores = follow(examples, spec, models).read(tables.SCORES)
        return scores, time.perf_counter() - start


if __name__ == "__main__":
    path, peer, count = sys.argv[1], sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 100
    rows, examples = pl.read_parquet(path), read_dataset(Path(), Dataset(path=path), 0).examples
    ours(examples.head(1), list(FOUR))  # loads the models
    timed = ask_peer(peer, "sampling", rows[:count])
    four = ours(examples[:count], list(FOUR))[1]
    scores, family = ours(examples[:count], list(BUILT_IN))
    theirs = timed["seconds"]
    print(f"{count} rows: uqlm {theirs:.1f} s; the same four {four:.1f} s; our whole family {family:.1f} s")
    print(f"The four are {theirs / four:.2f} times as fast, and the family {theirs / family:.2f}.", flush=True)
    rest = ask_peer(peer, "sampling", rows[count:])
    scores = scores.vstack(ours(examples[count:], list(BUILT_IN))[0])
    scores = scores.join(examples.select("example_id", "recorded_correct"), on="example_id")
    for (method,), part in scores.partition_by("method", as_dict=True).items():
        beside = (
            f", uqlm {roc_auc_score(rows['correct'], timed[FOUR[method]] + rest[FOUR[method]]):.3f}"
            if method in FOUR
            else ""
        )
        print(f"{method}: AUROC {roc_auc_score(part['recorded_correct'], part['score']):.3f}{beside}")
