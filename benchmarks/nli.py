"""What natural language inference (NLI) costs on a CPU.

Usage: python benchmarks/nli.py sampling FILE ROWS                   the default sampling methods
       python benchmarks/nli.py claims RAGTRUTH_FILE                 claims a second, by the length of the context
       python benchmarks/nli.py models RAGTRUTH_FILE MODEL...        NLI models on 1,000 training sentences
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import QuantileTransformer

from calibrant import tables
from calibrant.claims.signals import read_claims
from calibrant.config import Dataset, Sampling, Settings
from calibrant.datasets.reading import read_dataset
from calibrant.engines.encoder import Encoder
from calibrant.engines.nli import NliModel
from calibrant.scoring.batch import Batch, Models, Spec
from calibrant.scoring.path import path_steps
from calibrant.scoring.selection import select_methods
from measuring import CALIBRANT, write_project

SENTENCES = 1000


def sampling(file: str, rows: str) -> None:
    """Time the step `scores` from a cold cache, the loading of its models included."""
    with tempfile.TemporaryDirectory() as folder:
        write_project(folder, datasets={"rows": {"path": Path(file).resolve(), "limit": int(rows)}})
        subprocess.run([CALIBRANT, "run"], cwd=folder, check=True, capture_output=True)
        lineage, scores = (
            pl.read_parquet(f"{folder}/warehouse/tables/{table}/rows.parquet") for table in ("lineage", "scores")
        )
    seconds = lineage.select("table_name", pl.col("written_at").diff().dt.total_seconds()).filter(table_name="scores")
    aurocs = {
        method: round(roc_auc_score(part["prediction_correct"], part["score"]), 3)
        for (method,), part in sorted(scores.drop_nulls("score").partition_by("method", as_dict=True).items())
    }
    print(f"{seconds['written_at'].item()} s, AUROC {aurocs}")


def signals(examples: pl.DataFrame, methods: list[str], model: str) -> tuple[pl.DataFrame, float]:
    """Return the claims' signals, and how many claims a second they were computed for."""
    nli_model = NliModel(model)
    nli_model.relate([("It loads.", "It loads.")])
    spec = Spec(Dataset(path=""), Sampling(), select_methods(examples, methods, None))
    frames = {tables.EXAMPLES.name: examples, tables.GENERATIONS.name: tables.GENERATIONS.empty()}
    batch = Batch(spec, Models(Encoder(""), nli_model), lambda table: frames[table.name])
    frames[tables.ANSWERS.name] = path_steps()[tables.ANSWERS.name].compute(batch)
    start = time.perf_counter()
    found = read_claims(batch)
    return found, found.height / (time.perf_counter() - start)


def claims(file: str) -> None:
    """Give all answers one context, made of their own and more and more others."""
    examples = read_dataset(Path(), Dataset(path=file), 0).examples.filter(pl.col("category") != "data2txt")
    contexts = examples["context"].unique(maintain_order=True)
    own = examples.filter(pl.col("context").is_in(contexts.head(3).implode()))
    many = pl.concat(own.with_columns(pl.col("example_id") + f"-{copy}") for copy in range(50))
    for count in (3, 30, 300):
        context = "\n".join(contexts.head(count))
        _, free = signals(many.with_columns(context=pl.lit(context)), ["grounding"], Settings().nli)
        _, with_nli = signals(own.with_columns(context=pl.lit(context)), ["grounding", "grounding_nli"], Settings().nli)
        print(f"{len(context):,} characters: {free:,.0f} claims a second, and {with_nli:.1f} with NLI", flush=True)


def models(file: str, *names: str) -> None:
    """AUROC of a logistic regression on the free signals and each model's, cross-validated by context."""
    examples = (
        read_dataset(Path(), Dataset(path=file), 0)
        .examples.filter(split="train")
        .sample(fraction=1, shuffle=True, seed=0)
    )
    examples = examples.filter(pl.col("recorded_claims").list.len().cum_sum() <= SENTENCES)
    for name in names:
        found, rate = signals(examples, ["grounding", "grounding_nli"], name)
        groups = found.join(examples, on="example_id", maintain_order="left")["group_id"]
        values = pl.DataFrame(found["signals"].to_list())
        ranks = QuantileTransformer(n_quantiles=100).fit_transform(values.to_numpy())
        fitted = cross_val_predict(
            LogisticRegression(), ranks, found["correct"], groups=groups, cv=GroupKFold(), method="decision_function"
        )
        alone, together = (roc_auc_score(found["correct"], scores) for scores in (values["entailed"], fitted))
        print(
            f"{name}: {rate:.1f} claims a second; AUROC {alone:.3f} alone, {together:.3f} with the free signals",
            flush=True,
        )


if __name__ == "__main__":
    {"sampling": sampling, "claims": claims, "models": models}[sys.argv[1]](*sys.argv[2:])
