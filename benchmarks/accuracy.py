"""How often the interval in `accuracy` covers the truth, and what a judge's verdicts add to each label.

Usage: python benchmarks/accuracy.py coverage PROJECT [DRAWS]
       python benchmarks/accuracy.py judges PROJECT EVOUNA_FILE LLMBAR_FILE [DRAWS]
For `coverage`, PROJECT is one that benchmarks/calibrators.py has run. For `judges`, it is made.
The calibrator is fitted anew for every draw.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from calibrant.calibration.rows import Rows
from calibrant.config import Dataset, Judge
from calibrant.datasets.reading import read_dataset
from calibrant.metrics.accuracy import build_accuracy_table, random_sample
from calibrant.metrics.prediction_powered import wilson_interval
from judges import verdicts
from measuring import run_project
from recorded import Traffic, experiments

TRAFFIC_ROWS = 1500
LABELS = 300
MAX_REPEATS = 50
CASES = ("random labels", "the queue", "the queue, after every escalated row", "repeated questions")


def draw_traffic(rows: Rows, case: str, seed: int) -> Traffic:
    """Draw rows with replacement, so that the file's accuracy is the truth, and label some of them."""
    random = np.random.default_rng(seed)
    indices = random.choice(len(rows), TRAFFIC_ROWS)
    if case == "repeated questions":
        indices = indices.repeat(random.zipf(2, TRAFFIC_ROWS).clip(max=MAX_REPEATS))[:TRAFFIC_ROWS]
    traffic = Traffic(rows, indices, seed)
    if case == "the queue":
        traffic.label_from_queue(100)
        traffic.label_from_queue(LABELS - 100)
    elif case == "the queue, after every escalated row":
        lowest_scores = np.argsort(traffic.rows.number("score_" + rows.methods[-1]), kind="stable")
        traffic.is_labelled[lowest_scores[:200]] = True
        traffic.label_from_queue(LABELS - 100)
    else:
        traffic.label_at_random(LABELS)
    return traffic


def estimate(traffic: Traffic) -> dict[str, float | None]:
    """Return the product's estimate, and the plain one from the same random labels."""
    rows = traffic.scored()
    line = build_accuracy_table(
        rows.with_columns(unclear=False), ["score_" + name for name in traffic.rows.methods]
    ).row(0, named=True)
    labels = rows.filter(random_sample(rows)[1])["correct"]
    low, high = wilson_interval(labels.mean(), len(labels))
    ours = {name: line[name] for name in ("estimate", "low", "high", "label_worth")}
    return ours | {"plain": labels.mean(), "plain_low": low, "plain_high": high}


def coverage(project: str, draws: str = "500") -> None:
    files = [rows for _, rows in experiments(project)]
    truth = pl.Series([files[seed % len(files)].correct.mean() for seed in range(int(draws))])
    width = (pl.col("high") - pl.col("low")) / (pl.col("plain_high") - pl.col("plain_low"))
    for case in CASES:
        lines = [estimate(draw_traffic(files[seed % len(files)], case, seed)) for seed in range(int(draws))]
        summary = pl.DataFrame(lines).with_columns(truth=truth).select(
            # A draw that gives no estimate counts as a miss.
            covered=pl.col("truth").is_between("low", "high").fill_null(False).mean(),
            no_estimate=pl.col("estimate").null_count(),
            plain_covered=pl.col("truth").is_between("plain_low", "plain_high").mean(),
            bias=(pl.col("estimate") - pl.col("truth")).mean(),
            mean_width=width.mean(),
            max_width=width.max(),
        )  # fmt: skip
        print(case, {name: round(value, 3) for name, value in summary.row(0, named=True).items()}, flush=True)


def judged_by_match(path: str) -> pl.DataFrame:
    """EVOUNA's test rows alone, since `match` was tuned on the others."""
    people = pl.read_parquet(path).filter(split="test").drop_nulls("correct")
    examples = read_dataset(Path(), Dataset(path=path, columns={"correct": ""}), 0).examples
    judged = verdicts(examples.filter(split="test"), Judge(), None)
    rows = people.join(judged, left_on="id", right_on="example_id", maintain_order="left")
    return rows.select("id", "group", "question", "answer", "correct", score_judge=pl.col("verdict").cast(pl.Float64))


def judged_by_gpt4(path: str) -> pl.DataFrame:
    """An answer is right if people prefer it to its rival. GPT-4 was asked the same, with the plain prompt."""
    rows = pl.read_parquet(path).filter(model="GPT-4", prompt="Vanilla")
    passed = (pl.col("answer") == "1").cast(pl.Float64)
    return rows.select("id", "question", answer="response_a", correct=pl.col("gold") == "1", score_judge=passed)


def judges(project: str, evouna: str, llmbar: str, draws: str = "500") -> None:
    Path(project).mkdir(parents=True, exist_ok=True)
    judged_by_match(evouna).write_parquet(Path(project) / "evouna.parquet")
    judged_by_gpt4(llmbar).write_parquet(Path(project) / "llmbar.parquet")
    run_project(project, datasets={name: {"path": f"{name}.parquet"} for name in ("evouna", "llmbar")})
    for name, rows in experiments(project):
        labels = min(LABELS, len(rows) // 4)
        lines = []
        for seed in range(int(draws)):
            traffic = Traffic(rows, np.arange(len(rows)), seed)
            traffic.label_at_random(labels)
            lines.append(estimate(traffic))
        table, truth = pl.DataFrame(lines), rows.correct.mean()
        worth = ((table["plain"] - truth) ** 2).mean() / ((table["estimate"] - truth) ** 2).mean()
        print(
            f"{name}, {labels} labels of {len(rows):,} rows: by squared error, each is worth {worth:.2f} plain ones. "
            f"The table says {table['label_worth'].mean():.2f}.",
            flush=True,
        )


if __name__ == "__main__":
    {"coverage": coverage, "judges": judges}[sys.argv[1]](*sys.argv[2:])
