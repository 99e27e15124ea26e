"""Claims and fields, on the labelled long answers and records of a folder.

Usage: python benchmarks/claims.py DATA_FOLDER PROJECT grounded|sampled|filter|fields|edits [PEER_PYTHON]

PROJECT is made if need be, and its cache is shared by all five. `sampled` times uqlm too if it is given PEER_PYTHON,
which benchmarks/peer.py says how to make. `edits` takes `train` there to use the training rows.
"""

import re
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import f1_score, roc_auc_score

import calibrant
from calibrant import tables
from calibrant.claims.certifying import certify_filter
from calibrant.claims.tables import CLAIM_KEY, CLAIM_SIGNALS, CLAIMS
from calibrant.metrics.formulas import values
from calibrant.metrics.intervals import measure
from calibrant.store.warehouse import Warehouse
from measuring import CALIBRANT, ask_peer, cost, write_project

DATA, PROJECT = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
PEER_PASSAGES, SPLITS, EDITS = 10, 200, 200
AUXILIARY = re.compile(r"\b(is|are|was|were|can|will|should)\b")
NEGATION = re.compile(r"(?i)\b(?:not|no|never|cannot)\b|n't")
NUMBER = re.compile(r"(?<=\w )(?<!assage )\d+\b")  # not a list's number, or a passage's


def data(name: str) -> pl.DataFrame:
    return pl.read_parquet(DATA / f"{name}.parquet")


def with_claims(rows: pl.DataFrame, **fields: str) -> pl.DataFrame:
    """Keep only these fields of each claim, under these names."""
    claim = pl.struct(**{name: pl.element().struct.field(old) for name, old in fields.items()})
    return rows.with_columns(pl.col("claims").list.eval(claim))


def run(*names: str) -> None:
    """Write the project, and run some of its datasets. None is told which model wrote an answer."""
    PROJECT.mkdir(parents=True, exist_ok=True)
    ragtruth, all_train = data("ragtruth"), pl.lit("train").alias("split")
    scored = with_claims(
        data("scored_claims"), text="text", correct="correct", score_stated="stated", score_frequency="frequency"
    )
    datasets = {
        "ragtruth": (ragtruth, {}),
        "without_nli": (ragtruth, {"methods": ["grounding"]}),
        "answer_labels": (with_claims(ragtruth, text="text").drop("spans"), {}),
        "wikibio": (data("wikibio").drop_nulls("samples").with_columns(all_train), {}),
        "wikibio_without_nli": (
            data("wikibio").drop_nulls("samples").with_columns(all_train),
            {"methods": ["sample_support"]},
        ),
        "scored": (scored.with_columns(all_train), {}),
        "trials": (data("extraction_trials").drop("correct"), {}),
    }
    for name, (rows, _) in datasets.items():
        rows.write_parquet(PROJECT / f"{name}.parquet")
    write_project(PROJECT, datasets={name: {"path": f"{name}.parquet", **keys} for name, (_, keys) in datasets.items()})
    cost([CALIBRANT, "run", *names], PROJECT)


def read(table: tables.Table, name: str) -> pl.DataFrame:
    return Warehouse(PROJECT / "warehouse").read(table, name)


def claims_with_truth(name: str, file: str, column: str = "claims") -> pl.DataFrame:
    """The product's claims, each with the file's own label as `truth`."""
    truth = data(file).select(
        "group", example_id="id", truth=column, claim_index=pl.int_ranges(pl.col(column).list.len())
    )
    truth = truth.explode("truth", "claim_index").with_columns(pl.col("truth").struct.field("correct").alias("truth"))
    signals = read(CLAIM_SIGNALS, name).select(*CLAIM_KEY, "signals")
    return read(CLAIMS, name).join(truth, on=CLAIM_KEY).join(signals, on=CLAIM_KEY)


def figures(probabilities: pl.Series, correct: pl.Series) -> str:
    found = values(probabilities.to_numpy(), correct.to_numpy())
    return f"AUROC {found['auroc']:.3f}, ECE {found['ece']:.3f} on {len(correct):,}"


def answer_figures(answers: pl.DataFrame) -> str:
    """The F1 of finding wrong answers is at the threshold that is best on the training rows."""
    train, test = answers.filter(split="train"), answers.filter(split="test")
    cuts = np.quantile(train["probability"], np.linspace(0.05, 0.95, 91))
    cut = max(cuts, key=lambda cut: f1_score(~train["correct"], train["probability"] < cut))
    parts = [part for part in test.partition_by("model", "category") if part["correct"].n_unique() > 1]
    within = [roc_auc_score(part["correct"], part["probability"]) for part in parts]
    pairs = [part["correct"].sum() * (~part["correct"]).sum() for part in parts]
    return (
        f"AUROC {roc_auc_score(test['correct'], test['probability']):.3f}; within {len(parts)} pairs of model and task "
        f"{np.mean(within):.3f} on average, {np.average(within, weights=pairs):.3f} pooled, "
        f"{min(within):.3f} at worst; F1 {100 * f1_score(~test['correct'], test['probability'] < cut):.1f}"
    )


def grounded() -> None:
    names = ("ragtruth", "without_nli", "answer_labels")
    run(*names)
    truth = data("ragtruth").select("split", "correct", "model", "category", example_id="id")
    for name in names:
        test = claims_with_truth(name, "ragtruth").filter(split="test")
        answers = read(tables.CONFIDENCES, name).select("example_id", "probability").join(truth, on="example_id")
        print(
            f"{name}\n  sentences: {figures(test['probability'], test['truth'])}\n  answers: {answer_figures(answers)}"
        )
    claims = claims_with_truth("ragtruth", "ragtruth")
    for signal in ("entailed", "words_found"):
        raw = claims.with_columns(probability=pl.col("signals").map.get(signal))
        test = raw.filter(split="test")
        weakest = raw.group_by("example_id").agg(pl.col("probability").min()).join(truth, on="example_id")
        print(f"{signal} alone\n  sentences: {figures(test['probability'], test['truth'])}")
        print(f"  answers: {answer_figures(weakest)}")


def sampled() -> None:
    run("wikibio", "wikibio_without_nli")
    for name in ("wikibio_without_nli", "wikibio"):
        claims = claims_with_truth(name, "wikibio")
        print(f"{name}, out of fold: {figures(claims['probability'], claims['truth'])}", flush=True)
    if not sys.argv[4:]:
        return
    rows = data("wikibio").drop_nulls("samples").sort("id").head(PEER_PASSAGES)
    ours = claims.filter(pl.col("example_id").is_in(rows["id"].implode())).sort(CLAIM_KEY)
    calibrator = calibrant.load(PROJECT, "wikibio")  # which has no cache
    calibrator.predict(rows.head(1))
    start = time.perf_counter()
    calibrator.predict(rows)
    print(f"ours: {figures(ours['probability'], ours['truth'])}, in {time.perf_counter() - start:.0f} s", flush=True)
    peer = ask_peer(sys.argv[4], "long_text", with_claims(rows, text="text").select("claims", "samples"))
    seconds = peer.pop("seconds")
    print(f"uqlm in {seconds:.0f} s:", {name: round(roc_auc_score(ours["truth"], peer[name]), 3) for name in peer})


def filter_error(claims: pl.DataFrame, threshold: float) -> float:
    """The share of the answers with a claim left in which one of those is wrong."""
    kept = claims.filter(pl.col("probability") >= threshold)
    return kept.group_by("example_id").agg(~pl.col("correct").all())["correct"].mean() or 0


def certified_filter() -> None:
    """Each split certifies on half of the groups, with one answer of each, as the product does."""
    run("ragtruth", "scored")
    for name, file in (("scored", "scored_claims"), ("ragtruth", "ragtruth")):
        claims = claims_with_truth(name, file).select("example_id", "group", "probability", "correct")
        claims = claims.with_columns(status=pl.lit("ok"), answer_correct=pl.col("correct").all().over("example_id"))
        answers = claims.select("example_id", "group").unique().sort("example_id")
        for target in (0.05, 0.1, 0.2, 0.3):
            outcomes = []
            for seed in range(SPLITS):
                one_each = answers.sample(fraction=1, shuffle=True, seed=seed).unique("group", keep="first")
                drawn = one_each.sort("group").sample(fraction=0.5, seed=seed)
                certifying = claims.join(drawn, on="example_id", how="semi")
                threshold = certify_filter(certifying, certifying, target, 0.95, drawn.height).threshold
                if threshold is not None:
                    rest = claims.join(drawn, on="group", how="anti")
                    kept = (rest["probability"] >= threshold).mean()
                    outcomes.append((filter_error(rest, threshold), filter_error(claims, threshold), kept))
            summary = f"{name} at {target:.0%}: certified in {len(outcomes)} of {SPLITS}"
            if outcomes:
                on_rest, on_all, kept = np.array(outcomes).T
                summary += (
                    f"; met on the other half in {np.mean(on_rest <= target):.1%}, on the whole file in "
                    f"{np.mean(on_all <= target):.1%}; mean error {on_rest.mean():.1%}; kept {kept.mean():.0%}"
                )
            print(summary, flush=True)


def fields() -> None:
    run("trials")
    claims = claims_with_truth("trials", "extraction_trials", "fields")
    print(f"Verdicts agree on {claims['correct'].eq_missing(claims['truth']).mean():.2%} of {claims.height:,} fields")
    for split, rows in sorted(claims.partition_by("split", as_dict=True).items()):
        print(f"{split[0]} fields: {figures(rows['probability'], rows['truth'])}; {floor(rows, 'truth')}")
    answers = read(tables.CONFIDENCES, "trials").join(read(tables.ANSWERS, "trials"), on="example_id")
    answers = answers.join(data("extraction_trials").select("group", example_id="id"), on="example_id")
    for split, rows in sorted(answers.partition_by("split", as_dict=True).items()):
        print(f"{split[0]} records: {figures(rows['probability'], rows['correct'])}; {floor(rows, 'correct')}")


def floor(rows: pl.DataFrame, label: str) -> str:
    """The ECE that a calibrated probability would show by chance on so many documents."""
    found = measure(*(rows[name].to_numpy() for name in ("probability", label, "group")), True, 0)["ece_floor"]
    return f"floor {found.value:.3f}, up to {found.high:.3f}, on {rows['group'].n_unique()} documents"


def negated(claim: str, _evidence: str) -> str:
    return claim if NEGATION.search(claim) else AUXILIARY.sub(r"\1 not", claim, count=1)


def with_other_number(claim: str, evidence: str) -> str:
    """Change the first number that the evidence has."""
    number = next((found for found in NUMBER.finditer(claim) if re.search(rf"\b{found[0]}\b", evidence)), None)
    return f"{claim[: number.start()]}{int(number[0]) + 3}{claim[number.end() :]}" if number else claim


def claim_probabilities(calibrator: calibrant.Calibrator, rows: pl.DataFrame, text: str) -> pl.Series:
    new = rows.select("question", "context", "category", answer=text, claims=pl.concat_list(text))
    return calibrator.predict(new)["claims"].list.first().struct.field("probability")


def edits() -> None:
    """Edit one sentence that people found right in each of some answers, and predict each sentence alone."""
    run("ragtruth", "without_nli")
    right = claims_with_truth("ragtruth", "ragtruth").filter("truth", split=sys.argv[4] if sys.argv[4:] else "test")
    right = right.drop_nulls("evidence").sort(CLAIM_KEY).sample(fraction=1, shuffle=True, seed=0)
    rows = right.join(data("ragtruth"), left_on="example_id", right_on="id", maintain_order="left")
    for edit in (negated, with_other_number):
        edited = rows.with_columns(edited=pl.Series(map(edit, rows["text"], rows["evidence"])))
        edited = edited.filter(pl.col("edited") != pl.col("text")).head(EDITS)
        for name in ("ragtruth", "without_nli"):
            calibrator = calibrant.load(PROJECT, name)
            before, after = (claim_probabilities(calibrator, edited, text) for text in ("text", "edited"))
            print(
                f"{edit.__name__}, {name}: lower in {(after < before).mean():.1%} of {edited.height}; "
                f"the median goes from {before.median():.2f} to {after.median():.2f}; "
                f"{(after < 0.5).mean():.0%} fall below 0.5",
                flush=True,
            )


if __name__ == "__main__":
    {"grounded": grounded, "sampled": sampled, "filter": certified_filter, "fields": fields, "edits": edits}[
        sys.argv[3]
    ]()
