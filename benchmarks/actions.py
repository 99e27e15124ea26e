"""Confidence in tool calls, agents' runs, SQL, classes and pairwise verdicts, with the default settings.

Usage: actions.py DATA PROJECT [--validate] [--models N] [FILE ...]

DATA has the folders `actions` and `judged`. Each model's answers are an experiment, with the other models' answers to
the same questions as its opinions. `--models` takes only the first N of each file, by name. With `--validate`, the
test rows are left out and the figures are those of the training rows, out of fold: make any choice on those.
"""

import argparse
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from calibrant import tables
from calibrant._internal.column_hashes import uniform
from calibrant.config.project import Project, validate
from calibrant.engines.model_pool import ModelPool
from calibrant.metrics.intervals import measure
from calibrant.steps.building import Builder
from calibrant.steps.experiments import list_experiments
from calibrant.steps.graph import upstream_of
from calibrant.store.warehouse import Warehouse

# The best simple baseline's test AUROC, with the other models' answers where it uses them, and without.
BASELINES = {
    "agent_tau_gpt4o": (0.86, None),
    "agent_intercode_sql": (0.77, None),
    "tools_bfcl_a": (0.88, 0.73),
    "sql_spider": (0.89, 0.70),
    "class_politeness": (0.81, None),
    "class_claims": (0.86, 0.80),
    "code_cruxeval": (0.70, None),
    "llmbar": (None, None),  # measured here: whether the two orders agree
}
AGENT_FOLDS, PAIRWISE_LABELS = 5, 80


def with_opinions(own: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    key = ["group", "question", "category"]
    for number, (_, other) in enumerate(
        sorted(rows.remove(model=own["model"][0]).partition_by("model", as_dict=True).items())
    ):
        names = {"answer": f"opinion_m{number}", "result": f"opinion_m{number}_result"}
        columns = (pl.col(column).alias(name) for column, name in names.items() if column in rows)
        own = own.join(
            other.unique(key, keep="first").select(*key, *columns), on=key, how="left", maintain_order="left"
        )
    return own


def experiments(name: str, rows: pl.DataFrame, most: int) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield each fit's rows, with the name of the figure that it counts towards."""
    for model in sorted(rows["model"].unique())[:most]:
        own = rows.filter(model=model)
        if name == "llmbar":
            own = own.filter(prompt="Vanilla").with_columns(pl.col("answer").fill_null(""))
            place = own.with_columns(draw=uniform(own["id"], "labels")).select(pl.col("draw").rank().over("split"))
            is_labelled = (pl.col("split") == "test") | (place.to_series() <= PAIRWISE_LABELS)
            yield model, own.with_columns(pl.when(is_labelled).then(pl.col("gold", "correct")))
        else:
            yield model, with_opinions(own, rows) if rows["model"].n_unique() > 1 else own


def folds_by_task(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    fold = (uniform(rows["group"], "fold").rank("dense") % AGENT_FOLDS).alias("fold")
    for number in range(AGENT_FOLDS):
        yield rows.with_columns(split=pl.when(fold == number).then(pl.lit("test")).otherwise(pl.lit("train")))


def by_tfidf(rows: pl.DataFrame) -> pl.Series:
    """The agents' baseline, for the test rows: a logistic regression on the words of the whole run."""
    train, test = (rows.filter(split=split) for split in ("train", "test"))
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True), LogisticRegression())
    return pl.Series("tfidf", model.fit(train["messages"], train["correct"]).predict_proba(test["messages"])[:, 1])


def scored(folder: Path, name: str, rows: pl.DataFrame, split: str) -> pl.DataFrame:
    """Return the labelled rows of a split with their probabilities, from the pipeline's own steps."""
    rows.drop("model").write_parquet(folder / f"{name}.parquet")
    project = Project(folder, validate({"datasets": {name: {"path": f"{name}.parquet"}}}))
    warehouse = Warehouse(project.warehouse_path)
    with closing(ModelPool(project)) as model_pool:
        builder = Builder(list_experiments(project).find(name), warehouse, model_pool, "benchmark")
        for step in upstream_of([tables.CONFIDENCES]):
            if not builder.is_fresh(step):
                builder.build(step)
    confidences = warehouse.read(tables.CONFIDENCES, name).select("probability", "probability_alone", id="example_id")
    baseline = [by_tfidf(rows)] if "messages" in rows and split == "test" else []
    return rows.filter(split=split).hstack(baseline).drop_nulls("correct").join(confidences, on="id", how="left")


def figures(rows: pl.DataFrame) -> dict[str, float | None]:
    """A row with no probability is escalated, so it ranks last. It has no part in the ECE."""

    def of(scores: pl.Series, part: pl.DataFrame):
        groups = part["group"].rank("dense").to_numpy()
        return measure(scores.to_numpy(), part["correct"].to_numpy(), groups, True, 0, np.ones(part.height))

    known = rows.drop_nulls("probability")
    auroc, calibration = of(rows["probability"].fill_null(0), rows)["auroc"], of(known["probability"], known)
    found = {"auroc": auroc.value, "low": auroc.low, "high": auroc.high, "unscored": 1 - known.height / rows.height}
    found |= {"ece": calibration["ece"].value, "floor": calibration["ece_floor"].value}
    if rows["probability_alone"].count():
        found["without_opinions"] = of(rows["probability_alone"].fill_null(0), rows)["auroc"].value
    if "tfidf" in rows:
        found["tfidf"] = of(rows["tfidf"], rows)["auroc"].value
    if "answer_swapped" in rows:
        agree = rows["answer"].eq_missing(rows["answer_swapped"]).cast(pl.Float64)
        found["orders_agree"] = of(agree, rows)["auroc"].value
    return found


def report(title: str, found: dict[str, float | None]) -> None:
    print(title, *(f"{name} {value:.3f}" for name, value in found.items() if value is not None), sep="  ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("project", type=Path)
    parser.add_argument("files", nargs="*", default=list(BASELINES))
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--models", type=int)
    options = parser.parse_intermixed_args()
    options.project.mkdir(parents=True, exist_ok=True)
    split = "train" if options.validate else "test"
    for name in options.files:
        rows = pl.read_parquet(options.data / ("judged" if name == "llmbar" else "actions") / f"{name}.parquet")
        rows = rows.filter(split="train") if options.validate else rows
        by_model = []
        for number, (model, own) in enumerate(experiments(name, rows, options.models)):
            by_model.append(figures(scored(options.project, f"{name}_{split}_{number}", own, split)))
            report(f"  {model}", by_model[-1])
        mean = pl.DataFrame(by_model).drop("low", "high").mean().row(0, named=True)
        report(name, mean | dict(zip(("baseline", "baseline_without"), BASELINES[name], strict=True)))
        if name.startswith("agent") and not options.validate:
            parts = [
                scored(options.project, f"{name}_fold_{n}", own, split) for n, own in enumerate(folds_by_task(rows))
            ]
            report(f"{name}, cross-validated by task", figures(pl.concat(parts)))


if __name__ == "__main__":
    main()
